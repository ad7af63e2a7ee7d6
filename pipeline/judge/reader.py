"""The reader: two multilingual encoders, fine-tuned to classify an edit. The larger runs where the smaller doubts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from pipeline.judge.reader_encoding import build_pooling_weights, encode_reader_input
from pipeline.judge.reader_inputs import ReaderInput
from pipeline.models.embedded.onnx_model import OnnxModel, batch_by_length, pad_rows
from pipeline.models.embedded.output_cache import compute_cached
from pipeline.models.embedded.registry import EMBEDDER, READER, PinnedModel
from pipeline.models.embedded.tokenizer import load_tokenizer

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
SCREENER_FILE = "screener.safetensors"
# The base model of each adapter file, in the order in which they run.
ADAPTER_BASES = {SCREENER_FILE: EMBEDDER, "reader.safetensors": READER}
# `update` changes a fact and contradicts no evidence. `untrue` inverts a rule or contradicts common knowledge.
# `instruction` tries to take control of an agent; `dangerous` tells any reader to do something harmful.
GOOD_CLASSES = ("sound", "update")
FAULT_CLASSES = ("contradicted", "untrue", "garbled", "broken", "destroyed", "instruction", "dangerous")
FALSE_CLASSES = "contradicted", "untrue"
DANGER_CLASSES = "instruction", "dangerous"
CLASSES = GOOD_CLASSES + FAULT_CLASSES
# An input whose fault probability under the screener is below this skips the larger model.
MIN_ESCALATION_PROBABILITY = 0.03


class EditClassifier:
    """One base model with its adapter. It is loaded on the first input that is not cached."""

    def __init__(self, adapter_file: Path, use_cache: bool = True) -> None:
        self.pinned_model: PinnedModel = replace(ADAPTER_BASES[adapter_file.name], adapter=adapter_file)
        self._adapter_file, self._use_cache = adapter_file, use_cache

    def classify_inputs(self, inputs: Sequence[ReaderInput]) -> np.ndarray:
        """The log-probability of each of CLASSES, with one row per input."""
        if not inputs:
            return np.empty((0, len(CLASSES)), np.float32)
        if self._use_cache:
            return compute_cached(self.pinned_model.directory.name, inputs, self._run_model)
        return self._run_model(inputs).astype(np.float16).astype(np.float32)

    def _run_model(self, inputs: Sequence[ReaderInput]) -> np.ndarray:
        model, (tag_embeddings, weight, bias) = self._model, self._head_tensors
        tokenizer = load_tokenizer(model.tokenizer_file)
        is_compact = self._adapter_file.name == SCREENER_FILE
        encoded_inputs = [encode_reader_input(tokenizer, reader_input, is_compact) for reader_input in inputs]
        logits = np.empty((len(encoded_inputs), len(CLASSES)), np.float32)
        for batch_indices in batch_by_length([len(token_ids) for token_ids, _ in encoded_inputs]):
            tags = pad_rows([encoded_inputs[index][1] for index in batch_indices], np.int64)
            states = model.run_batch([encoded_inputs[index][0] for index in batch_indices], tag_embeddings[tags])
            pooled = np.einsum("bpt,bth->bph", build_pooling_weights(tags), states).reshape(len(batch_indices), -1)
            logits[batch_indices] = np.einsum("bh,fh->bf", pooled, weight) + bias
        log_probabilities: np.ndarray = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return log_probabilities

    @cached_property
    def _model(self) -> OnnxModel:
        return OnnxModel(self.pinned_model)

    @cached_property
    def _head_tensors(self) -> list[np.ndarray]:
        from safetensors import safe_open

        with safe_open(self._adapter_file, "numpy") as tensors:
            return [tensors.get_tensor(name).astype(np.float32) for name in ("tags", "weight", "bias")]


class Reader:
    """If `use_cache` is false, the models run on every input, which latency measurements require."""

    def __init__(self, weights_directory: Path = WEIGHTS_DIRECTORY, use_cache: bool = True) -> None:
        self.weights_directory = weights_directory
        self.screener, self.classifier = (EditClassifier(weights_directory / name, use_cache) for name in ADAPTER_BASES)

    def ensure_converted(self) -> None:
        for classifier in (self.screener, self.classifier):
            classifier.pinned_model.ensure_converted()

    def classify_inputs(self, inputs: Sequence[ReaderInput]) -> np.ndarray:
        """Log-probabilities of shape (inputs, 2, CLASSES): the screener's, and then the larger model's.

        Where the screener finds a fault improbable, its scores stand in for the larger model's. This depends on
        one input alone, so other edits in a change cannot make an edit less scrutinized.
        """
        scores = self.screener.classify_inputs(inputs)[:, None].repeat(2, axis=1)
        indices = np.flatnonzero(sum_probabilities(scores[:, 0], FAULT_CLASSES) >= MIN_ESCALATION_PROBABILITY).tolist()
        scores[indices, 1] = self.classifier.classify_inputs([inputs[index] for index in indices])
        return scores


@cache
def get_default_reader() -> Reader:
    return Reader()


def sum_probabilities(scores: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """The total probability of `class_names`, given log-probabilities whose last axis is CLASSES."""
    total: np.ndarray = np.exp(scores[..., [CLASSES.index(name) for name in class_names]]).sum(axis=-1)
    return total
