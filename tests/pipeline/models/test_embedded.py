"""Compares the int8 ONNX graphs with the models' reference implementations."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from pipeline.judge.reader import ADAPTER_BASES, SCREENER_FILE, WEIGHTS_DIRECTORY, EditClassifier
from pipeline.judge.reader_encoding import encode_reader_input
from pipeline.judge.reader_inputs import ReaderInput
from pipeline.models.embedded.convert import download_model
from pipeline.models.embedded.embedder import get_embedder
from pipeline.models.embedded.entailment import EntailmentModel
from pipeline.models.embedded.registry import EMBEDDER, READER
from pipeline.models.embedded.tokenizer import load_tokenizer
from train.judge.adapter import TrainableClassifier

TEXTS = [
    "Backups are kept for thirty days.",
    "Les sauvegardes chiffrées sont conservées ailleurs, hors site.",
    "数据库",
]


@torch.no_grad()
def test_embedder_matches_reference():
    tokenizer = AutoTokenizer.from_pretrained(EMBEDDER.repository, revision=EMBEDDER.revision)
    model = AutoModel.from_pretrained(download_model(EMBEDDER), dtype=torch.float32)
    expected = torch.nn.functional.normalize(model(**tokenizer(TEXTS, padding=True, return_tensors="pt"))[0][:, 0])
    assert (get_embedder().embed_texts(TEXTS, 64) * expected.numpy()).sum(axis=1).min() > 0.995


@pytest.mark.parametrize("file_name", ADAPTER_BASES)
@torch.no_grad()
def test_classifier_matches_training_model(file_name):
    model_directory = download_model(ADAPTER_BASES[file_name])
    adapter_tensors = load_file(WEIGHTS_DIRECTORY / file_name)
    rank = next(len(tensor) for name, tensor in adapter_tensors.items() if name.endswith(".down"))
    model = TrainableClassifier(model_directory, rank)
    for name, tensor in model.get_trained_tensors().items():
        tensor.copy_(adapter_tensors[name])
    old_sentence = (TEXTS[0], ((21, 27),))
    long_text = " ".join(TEXTS * 12)
    reader_inputs = [
        ReaderInput("A backup lives 30 days.", old_sentence, ("Backups are kept for ninety days.", ((21, 27),))),
        ReaderInput("", old_sentence, ("Backups are kept for 30 days.", ((21, 23),))),
        ReaderInput(long_text, (long_text, ((0, 7),)), (f"Copies{long_text[7:]}", ((0, 6),))),
    ]
    tokenizer = load_tokenizer(str(model_directory / ADAPTER_BASES[file_name].tokenizer_file_name))
    encoded_inputs = [
        encode_reader_input(tokenizer, reader_input, file_name == SCREENER_FILE) for reader_input in reader_inputs
    ]
    expected = torch.cat([model(*(np.array([part]) for part in encoded)) for encoded in encoded_inputs])
    actual = EditClassifier(WEIGHTS_DIRECTORY / file_name, use_cache=False).classify_inputs(reader_inputs)
    np.testing.assert_allclose(np.exp(actual), expected.exp(), atol=0.1)


@torch.no_grad()
def test_entailment_model_matches_reference():
    tokenizer = AutoTokenizer.from_pretrained(READER.repository, revision=READER.revision)
    model = AutoModelForSequenceClassification.from_pretrained(download_model(READER), dtype=torch.float32)
    pairs = [(TEXTS[0], hypothesis) for hypothesis in ("Backups last a month.", "Nothing is kept.", *TEXTS[1:])]
    expected = model(**tokenizer(*map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(np.exp(EntailmentModel().score_pairs(pairs)), expected.softmax(1), atol=0.1)


def test_token_offsets_match_reference_tokenizer():
    tokenizer = load_tokenizer(str(download_model(READER) / READER.tokenizer_file_name))
    # transformers pins tokenizers below 1.0, and those versions report offsets.
    reference = tokenizers.Tokenizer.from_file(str(download_model(READER) / READER.tokenizer_file_name))
    for text in [*TEXTS, "  burst:   50 ", "今天，学习（数据库）"]:
        expected = reference.encode(text, add_special_tokens=False)
        assert tokenizer.encode_with_offsets(text) == (expected.ids, expected.offsets)


def test_tokenizers_v0_and_v1_produce_same_tokens(tmp_path):
    install_arguments = ["pip", "install", "--quiet", "--no-deps", "--target", tmp_path, "tokenizers>=1"]
    subprocess.run([sys.executable, "-m", *install_arguments], check=True)
    script = """
import sys, tokenizers
from pipeline.models.embedded.tokenizer import load_tokenizer
tokenizer, texts = load_tokenizer(sys.argv[1]), sys.argv[2:]
print(tokenizers.__version__[0], [tokenizer.encode_with_offsets(text) for text in texts])
"""
    command = [sys.executable, "-c", script, download_model(READER) / READER.tokenizer_file_name, *TEXTS, "a [MASK] b"]
    v0_output, v1_output = (
        subprocess.check_output(command, env=os.environ | {"PYTHONPATH": python_path}, text=True)
        for python_path in ("", str(tmp_path))
    )
    assert (v0_output[0], v1_output[0], v0_output[1:]) == ("0", "1", v1_output[1:])
    assert "250101" not in v1_output, "[MASK] in a page was encoded as the special token"
