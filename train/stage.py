"""`make train`: trains a LoRA adapter on a run's datasets, resuming from the last checkpoint."""

import shutil
import sys
from pathlib import Path
from typing import Any

from configs.run import Run, compute_fingerprint
from datagen.dataset import build_example_messages, read_split, sample_per_task
from pipeline.models.huggingface import load_tokenizer
from pipeline.storage.files import compute_hash
from train.gpu import free_gpu_memory, translate_out_of_memory
from train.sequences import build_training_rows, filter_by_length, tokenize_examples

_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")


def fingerprint_training_inputs(run: Run) -> str:
    """Hashes the content of the datasets, so that regenerating identical datasets does not cause retraining."""
    run.data.load_record()
    examples = read_split(run.data.directory, "train") + read_split(run.data.directory, "validation")
    settings = run.profile.training.model_dump(exclude={"gpu_gib", "base_licence"})
    return compute_fingerprint(
        run.profile.seed, settings, [(build_example_messages(example), example.reply) for example in examples]
    )


def fine_tune_model(run: Run) -> None:
    settings, seed = run.profile.training, run.profile.seed
    input_fingerprint = fingerprint_training_inputs(run)
    if run.training.is_up_to_date(input_fingerprint):
        return
    free_gpu_memory(settings.gpu_gib, (run.data.load_record()["labelling"] or {}).get("model"))

    import torch

    from train.loader import choose_loader, load_with_adapters

    loader = choose_loader()

    from train.recipe import ValidationCallback, build_trainer

    tokenizer = load_tokenizer(settings.base)
    sequences, excluded_counts = filter_by_length(
        tokenize_examples(read_split(run.data.directory, "train"), tokenizer), settings.max_tokens
    )
    rows = build_training_rows(sequences, settings, seed)
    validation_examples = sample_per_task(read_split(run.data.directory, "validation"), settings.validation_cases)
    checkpoint_directory = run.directory / "checkpoints" / input_fingerprint
    model = load_with_adapters(loader, settings, seed)
    trainer = build_trainer(model, tokenizer, rows, settings, seed, checkpoint_directory)
    trainer.add_callback(ValidationCallback(tokenize_examples(validation_examples, tokenizer)))
    last_checkpoint = _find_last_checkpoint(checkpoint_directory)
    summary = {
        "base": settings.base,
        "loader": loader,
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu",
        "processes": trainer.args.world_size,
        "bf16": trainer.args.bf16,
        "examples": len(sequences),
        "tokens": sum(len(row["input_ids"]) for row in rows),
        "left_out": excluded_counts,
        "resumed_from": last_checkpoint and last_checkpoint.name,
    }
    if trainer.is_world_process_zero():
        _print_summary(summary, settings.max_tokens)
    with translate_out_of_memory():
        output = trainer.train(resume_from_checkpoint=last_checkpoint and str(last_checkpoint))
    if trainer.is_world_process_zero():
        _save_results(run, input_fingerprint, trainer, summary | {"seconds": output.metrics["train_runtime"]})
        shutil.rmtree(checkpoint_directory.parent)


def _find_last_checkpoint(checkpoint_directory: Path) -> Path | None:
    """The trainer writes `trainer_state.json` last, so a checkpoint in which it is missing or empty is incomplete."""
    state_files = checkpoint_directory.glob("checkpoint-*/trainer_state.json")
    checkpoints = [state_file.parent for state_file in state_files if state_file.stat().st_size]
    return max(checkpoints, key=lambda checkpoint: int(checkpoint.name.removeprefix("checkpoint-")), default=None)


def _print_summary(summary: dict[str, Any], max_tokens: int) -> None:
    precision = " in bf16" if summary["bf16"] else ""
    template = "Training {base} with {loader} on {device}{}: {examples} examples, {tokens} tokens"
    print(template.format(precision, **summary), file=sys.stderr)
    if summary["left_out"]:
        counts = ", ".join(f"{count} {task}" for task, count in summary["left_out"].items())
        print(f"Left out, as longer than training.max_tokens ({max_tokens}): {counts}", file=sys.stderr)
    if summary["resumed_from"]:
        print(f"Resuming from {summary['resumed_from']}", file=sys.stderr)


def _save_results(run: Run, input_fingerprint: str, trainer: Any, summary: dict[str, Any]) -> None:
    from train.plot import plot_history

    history_keys = ("step", "loss", "accuracy")
    history = [{key: entry[key] for key in history_keys if key in entry} for entry in trainer.state.log_history]
    run.training.begin_writing()
    trainer.model.save_pretrained(run.adapter_directory)
    plot_file = run.training.directory / "loss.png"
    plot_history(history).savefig(plot_file)
    run.training.write_record(
        input_fingerprint,
        [plot_file, *(run.adapter_directory / name for name in _ADAPTER_FILES)],
        **summary,
        weights=compute_hash((run.adapter_directory / _ADAPTER_FILES[1]).read_bytes()),
        settings=run.profile.training,
        validation=[entry["accuracy"] for entry in history if "accuracy" in entry][-1],
        history=history,
    )
    step_count = trainer.state.global_step
    print(f"Trained {step_count} steps in {summary['seconds']:.0f} s. Wrote {run.adapter_directory} and {plot_file}")
