import json
from dataclasses import replace

import pytest
from factory_support import SMALL_MODEL

from configs.profile import TrainingSettings
from datagen.dataset import build_example_messages, read_split
from pipeline.errors import PeripheralError
from pipeline.models.huggingface import load_tokenizer
from pipeline.models.loader import open_backend
from pipeline.models.spec import parse_model
from pipeline.models.tasks import TASKS
from train.gpu import free_gpu_memory
from train.loader import load_with_adapters
from train.recipe import build_trainer
from train.sequences import IGNORE_INDEX, build_training_rows, filter_by_length, tokenize_examples


@pytest.fixture(scope="module")
def examples(qwen):
    return read_split(qwen.run_directory / "data", "train")


@pytest.mark.parametrize("family", ["qwen3", "smollm2"])
def test_training_transformers_and_gguf_use_identical_tokens(family, qwen, small_gguf, examples):
    if family == "qwen3":
        model_name, gguf_file = str(qwen.directory / "qwen"), qwen.gguf_file
    else:
        model_name, gguf_file = SMALL_MODEL, small_gguf
    tokenizer = load_tokenizer(model_name)
    engines = [open_backend(parse_model(model)).engine for model in (model_name, str(gguf_file))]
    examples = [*examples, replace(examples[0], prompt="[EVAL] 会议.md\n+ l'été  🙂\t12345\n+     x")]
    for example, sequence in zip(examples, tokenize_examples(examples, tokenizer), strict=True):
        messages, prompt = build_example_messages(example), sequence.tokens[: sequence.reply_start]
        reply = {"role": "assistant", "content": TASKS[example.task].format_reply(example.reply)}
        assert tokenizer.decode(sequence.tokens) + "\n" == tokenizer.apply_chat_template(
            [*messages, reply], tokenize=False
        )
        template_encoding = tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)
        assert template_encoding["input_ids"] == prompt
        assert [engine.encode(engine.chat_format.render_prompt(messages)) for engine in engines] == [prompt, prompt]
        assert tokenizer.decode(prompt).endswith("<think>\n\n</think>\n\n" if family == "qwen3" else "assistant\n")


def test_labels_cover_the_full_reply_or_only_the_answer(examples):
    tokenizer = load_tokenizer(SMALL_MODEL)
    for example, sequence in zip(examples, tokenize_examples(examples, tokenizer), strict=True):
        task = TASKS[example.task]
        full_reply_text, answer_text = (
            tokenizer.decode([label for label in sequence.build_row(is_full_reply)["labels"] if label != IGNORE_INDEX])
            for is_full_reply in (True, False)
        )
        answer = example.reply[task.answer_key]
        assert full_reply_text == task.format_reply(example.reply) + "<|im_end|>"
        assert answer_text == (answer if task.options else f" {json.dumps(answer, ensure_ascii=False)},")


def test_long_examples_are_excluded_and_batch_padding_is_bounded(examples):
    sequences = tokenize_examples(examples, load_tokenizer(SMALL_MODEL))
    retained, excluded_counts = filter_by_length(sequences, 300)
    assert sum(excluded_counts.values()) == len(sequences) - len(retained) > 0
    with pytest.raises(PeripheralError, match=r"raise training\.max_tokens"):
        filter_by_length(sequences, 50)
    settings = TrainingSettings(base="", base_licence="", learning_rate=1, batch_size=4, max_tokens=300, epochs=2)
    lengths = [len(row["input_ids"]) for row in build_training_rows(retained, settings, seed=0)]
    padded_token_count = sum(4 * max(lengths[start : start + 4]) for start in range(0, len(lengths), 4))
    assert len(lengths) >= 2 * len(retained)
    assert padded_token_count < 1.06 * sum(lengths)


def test_killed_training_resumes_and_reduces_the_loss(qwen):
    record = qwen.read_record("training")
    losses = {entry["step"]: entry["loss"] for entry in record["history"] if "loss" in entry}
    assert "Resuming from checkpoint-" in qwen.stage_outputs["train"]
    assert list(losses) == list(range(1, len(losses) + 1))
    assert losses[len(losses)] < losses[1] - 0.5
    assert set(record["validation"]) == {"eval", "route", "gate"}
    assert (qwen.run_directory / "training" / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert "up to date" in qwen.run_module("train")


def test_speed_command_measures_both_recipes(qwen):
    assert "examples per second, stock" in qwen.run_module("train", "speed", "--examples", 2)
    report = json.loads((qwen.run_directory / "speed.json").read_text())
    assert min(report[recipe]["examples_per_second"] for recipe in ("ours", "stock")) > 0


@pytest.mark.parametrize("unload_path", ["/api/v1/models/unload", "/api/generate", "/models/unload"])
def test_free_gpu_memory_unloads_the_labeller(start_mock_server, unload_path):
    server = start_mock_server(lambda path, _: (200 if path == unload_path else 404, {}))
    free_gpu_memory(20, server.model, get_free_gib=lambda: 23 if server.requests else 3)
    assert server.requests[-1]["path"] == unload_path
    assert "mock" in server.requests[-1]["body"].values()


def test_free_gpu_memory_fails_only_if_memory_is_insufficient(start_mock_server):
    server = start_mock_server(lambda *_: (404, {}))
    free_gpu_memory(20, server.model, get_free_gib=lambda: 23)
    assert not server.requests
    with pytest.raises(PeripheralError, match=r"3\.0 GiB free .* run the same command again"):
        free_gpu_memory(20, server.model, get_free_gib=lambda: 3)
    with pytest.raises(PeripheralError, match="needs a CUDA GPU"):
        free_gpu_memory(20, server.model, get_free_gib=lambda: None)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_backward_pass_skips_frozen_layers_under_gradient_checkpointing(qwen, tmp_path, use_reentrant):
    base = str(qwen.directory / "qwen")
    options = {"batch_size": 1, "max_tokens": 8, "frozen_layers": 1, "gradient_checkpointing": True}
    settings = TrainingSettings(base=base, base_licence="", learning_rate=0.1, **options)
    model = load_with_adapters("peft", settings, seed=0)
    frozen_layer, trained_layer = model.get_base_model().model.layers
    forward_calls = []
    for layer in (frozen_layer, trained_layer):
        layer.input_layernorm.register_forward_hook(lambda module, *_: forward_calls.append(module))
    rows = [{"input_ids": [5, 6, 7, 8], "labels": [5, 6, 7, 8]}] * 2
    overrides = {"gradient_checkpointing_kwargs": {"use_reentrant": use_reentrant}, "save_strategy": "no"}
    build_trainer(model, load_tokenizer(base), rows, settings, 0, tmp_path, **overrides).train()
    # A checkpointed layer runs again in each backward pass that reaches it.
    assert [forward_calls.count(layer.input_layernorm) for layer in (frozen_layer, trained_layer)] == [2, 4]
    assert trained_layer.mlp.up_proj.lora_B["default"].weight.any()
