"""The training recipe: trl's SFTTrainer on pre-tokenized rows."""

from pathlib import Path
from typing import Any

import datasets
import torch
from tqdm import tqdm
from transformers import GradientCheckpointingLayer, PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from configs.profile import TrainingSettings
from datagen.dataset import group_by
from pipeline.models.huggingface import select_dtype
from pipeline.progress import create_progress_bar
from train.sequences import Row, TokenizedExample

_WARMUP_SHARE = 0.05
_LOSS_LOG_COUNT = 60


def build_trainer(
    model: Any,
    tokenizer: Any,
    rows: list[Row],
    settings: TrainingSettings,
    seed: int,
    checkpoint_directory: Path,
    **overrides: Any,
) -> Any:
    datasets.disable_progress_bars()
    options = {
        "output_dir": str(checkpoint_directory),
        "seed": seed,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": select_dtype() == torch.bfloat16,
        "fp16": select_dtype() == torch.float16,
        "learning_rate": settings.learning_rate,
        # Unsloth replaces these two defaults; explicit values give both loaders the same optimizer.
        "optim": "adamw_torch_fused",
        "weight_decay": 0.0,
        "warmup_steps": _WARMUP_SHARE,
        "per_device_train_batch_size": settings.batch_size,
        "gradient_accumulation_steps": settings.accumulation,
        "gradient_checkpointing": settings.gradient_checkpointing,
        "ddp_find_unused_parameters": False,
        # `rows` contains all epochs in training order, and no row exceeds `settings.max_tokens`.
        "num_train_epochs": 1,
        "train_sampling_strategy": "sequential",
        "max_length": None,
        "logging_steps": 1 / _LOSS_LOG_COUNT,
        "save_steps": settings.checkpoint_steps,
        "save_total_limit": 2,
        "report_to": "none",
        "disable_tqdm": True,
    }
    dataset = datasets.Dataset.from_list(rows)
    trainer = SFTTrainer(model, SFTConfig(**options | overrides), train_dataset=dataset, processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_ProgressCallback())
    if settings.frozen_layers:
        trainer.add_callback(_FrozenLayersCallback(settings.frozen_layers))
    return trainer


class _FrozenLayersCallback(TrainerCallback):  # type: ignore[misc]
    """Ends the backward pass at the first layer that has an adapter.

    Gradient checkpointing makes the embeddings require a gradient, which would propagate it through every layer.
    """

    def __init__(self, layer_count: int) -> None:
        self._layer_count = layer_count

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
        for layer in layers[: self._layer_count]:
            layer.gradient_checkpointing = False
            layer.forward = torch.no_grad()(layer.forward)
        layers[self._layer_count - 1].register_forward_hook(_require_output_gradient)


def _require_output_gradient(layer: Any, inputs: Any, output: Any) -> None:
    """Reentrant checkpointing, which Unsloth uses, skips a layer whose input requires no gradient."""
    (output[0] if isinstance(output, tuple) else output).requires_grad_(layer.training)


class _ProgressCallback(TrainerCallback):  # type: ignore[misc]
    """Shows a progress bar with the current loss, instead of a line of metrics at every logging step."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress_bar = create_progress_bar("Training", state.max_steps - state.global_step, "step")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self._progress_bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self._progress_bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress_bar.close()


class ValidationCallback(TrainerCallback):  # type: ignore[misc]
    """Computes the accuracy per task before each checkpoint is saved.

    The result is appended to the trainer's `log_history`, so it is restored when training resumes.
    """

    def __init__(self, sequences: list[TokenizedExample]) -> None:
        self._sequences_by_task = group_by(sequences, lambda sequence: sequence.task)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if not (control.should_save and state.is_world_process_zero):
            return
        model.eval()
        accuracies = {
            task: sum(_is_answer_correct(model, sequence) for sequence in sequences) / len(sequences)
            for task, sequences in self._sequences_by_task.items()
        }
        model.train()
        state.log_history.append({"step": state.global_step, "accuracy": accuracies})
        summary = ", ".join(
            f"{task} {accuracy:.2f} of {len(self._sequences_by_task[task])}" for task, accuracy in accuracies.items()
        )
        tqdm.write(f"Validation accuracy at step {state.global_step}: {summary}")


def _is_answer_correct(model: Any, sequence: TokenizedExample) -> bool:
    """Whether greedy decoding would generate exactly the expected answer. Computed in one forward pass."""
    expected_tokens = sequence.tokens[sequence.answer_slice]
    input_ids = torch.tensor([sequence.tokens[: sequence.answer_slice.stop - 1]], device=model.device)
    with torch.no_grad():
        logits = model(input_ids=input_ids, use_cache=False, logits_to_keep=len(expected_tokens)).logits
    return bool(logits[0, -len(expected_tokens) :].argmax(-1).tolist() == expected_tokens)
