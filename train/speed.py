"""Throughput and peak GPU memory of the profile's recipe and of the stock recipe, on the same model and examples."""

import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from configs.profile import TrainingSettings
from configs.run import Run
from datagen.dataset import read_split
from pipeline.models.huggingface import load_tokenizer
from train.gpu import limit_gpu_memory, translate_out_of_memory
from train.loader import choose_loader, load_with_adapters
from train.sequences import Row, TokenizedExample, build_training_rows, filter_by_length, tokenize_examples

_STOCK_REPLY_TOKENS = 222
# The settings of Unsloth's Qwen3 notebook. They do not follow the profile, so tuning it leaves the baseline unchanged.
_STOCK_SETTINGS = {"batch_size": 2, "accumulation": 4, "gradient_checkpointing": True, "frozen_layers": 0}
_STOCK_GPU_OPTIONS = {"optim": "adamw_8bit"}
_WARMUP_ROW_COUNT = 64


@dataclass(frozen=True)
class Workload:
    """`row_sets` are trained on in order and measured separately. `trainer_options` are passed to `SFTConfig`."""

    settings: TrainingSettings
    seed: int
    row_sets: dict[str, list[Row]]
    trainer_options: dict[str, Any] = field(default_factory=dict)


def measure_speed(
    run: Run, base_model: str | None, example_count: int, memory_limit_gib: float | None
) -> dict[str, Any]:
    settings = run.profile.training
    settings = settings.model_copy(update={"base": base_model or settings.base, "epochs": 1})
    examples = read_split(run.data.directory, "train")
    sequences, _ = filter_by_length(tokenize_examples(examples, load_tokenizer(settings.base)), settings.max_tokens)
    sample = [sequences[index * len(sequences) // example_count] for index in range(example_count)]
    result: dict[str, Any] = {"base": settings.base, "examples": example_count, "memory_limit_gib": memory_limit_gib}
    # One process per recipe, because Unsloth's library patches and buffers would affect the next measurement.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for build_workload in (build_profile_workload, build_stock_workload):
            workload = build_workload(sample, settings, run.profile.seed)
            result |= pool.submit(measure_workload, workload, memory_limit_gib).result()
    return result


def build_profile_workload(sequences: list[TokenizedExample], settings: TrainingSettings, seed: int) -> Workload:
    # The rows have unequal lengths, because a batch with an attention mask uses more memory than an unpadded one.
    # They cover two optimizer steps, because the optimizer allocates its state in the first step.
    longest_tokens = list(islice(cycle(sequences[0].tokens), settings.max_tokens))
    batch = [
        {"input_ids": longest_tokens[index:], "labels": longest_tokens[index:]} for index in range(settings.batch_size)
    ]
    row_sets = {
        "ours": build_training_rows(sequences, settings, seed),
        "longest_batch": batch * settings.accumulation * 2,
    }
    return Workload(settings, seed, row_sets)


def build_stock_workload(sequences: list[TokenizedExample], settings: TrainingSettings, seed: int) -> Workload:
    """Each row has a reply of `_STOCK_REPLY_TOKENS` tokens, and loss on every token."""
    rows: list[Row] = []
    for sequence in sequences:
        prompt, reply = sequence.tokens[: sequence.reply_start], sequence.tokens[sequence.reply_start :]
        tokens = prompt + list(islice(cycle(reply), _STOCK_REPLY_TOKENS))
        rows.append({"input_ids": tokens, "labels": tokens})
    stock_settings = settings.model_copy(
        update=_STOCK_SETTINGS | {"max_tokens": settings.max_tokens + _STOCK_REPLY_TOKENS}
    )
    return Workload(stock_settings, seed, {"stock": rows}, _STOCK_GPU_OPTIONS if torch.cuda.is_available() else {})


def measure_workload(workload: Workload, memory_limit_gib: float | None) -> dict[str, Any]:
    has_gpu = torch.cuda.is_available()
    if has_gpu and memory_limit_gib:
        limit_gpu_memory(memory_limit_gib)
    loader = choose_loader()
    with translate_out_of_memory():
        model = load_with_adapters(loader, workload.settings, workload.seed)
        # The warm-up is not measured, because the first steps compile kernels.
        time_training(model, workload, next(iter(workload.row_sets.values()))[:_WARMUP_ROW_COUNT])
        measurements = {name: time_training(model, workload, rows) for name, rows in workload.row_sets.items()}
    return {"loader": loader, "device": torch.cuda.get_device_name() if has_gpu else "cpu", **measurements}


def time_training(model: Any, workload: Workload, rows: list[Row]) -> dict[str, float | None]:
    from train.recipe import build_trainer

    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    tokenizer = load_tokenizer(workload.settings.base)
    options = workload.trainer_options | {"save_strategy": "no"}
    with TemporaryDirectory() as directory:
        trainer = build_trainer(model, tokenizer, rows, workload.settings, workload.seed, Path(directory), **options)
        start_time = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - start_time
    return {
        "examples_per_second": len(rows) / seconds,
        "tokens_per_second": sum(len(row["input_ids"]) for row in rows) / seconds,
        "peak_gib": torch.cuda.max_memory_reserved() / 2**30 if has_gpu else None,
    }
