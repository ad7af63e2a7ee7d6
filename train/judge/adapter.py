"""Fine-tunes one of the reader's models with LoRA, on a CUDA device if there is one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from transformers import AutoModel, get_linear_schedule_with_warmup

from pipeline.judge.reader import CLASSES
from pipeline.judge.reader_encoding import INSERTED, build_pooling_weights
from pipeline.models.embedded.onnx_model import batch_by_length, pad_rows
from pipeline.progress import create_progress_bar

logger = logging.getLogger(__name__)

_MAX_BATCH_TOKENS = 6000
_SHUFFLE_POOL_SIZE = 6000
_LABEL_SMOOTHING = 0.01
_STEPS_PER_CHECKPOINT = 200


@dataclass(frozen=True)
class AdapterRecipe:
    rank: int
    learning_rate: float
    epoch_count: int


RECIPES = {"screener.safetensors": AdapterRecipe(32, 8e-4, 2), "reader.safetensors": AdapterRecipe(16, 4e-4, 1)}
# Token IDs, tags, and the names of the correct classes.
EncodedSample = tuple[Sequence[int], Sequence[int], tuple[str, ...]]


class _LoraLinear(nn.Module):
    """A frozen layer plus `up @ down`."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.frozen(inputs) + inputs @ self.down.T @ self.up.T
        return outputs


class TrainableClassifier(nn.Module):
    def __init__(self, model_directory: Path, rank: int) -> None:
        super().__init__()
        dropout_options = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        self.base = AutoModel.from_pretrained(model_directory, dtype=torch.float32, **dropout_options)
        for name, module in list(self.base.requires_grad_(False).encoder.named_modules()):
            if isinstance(module, nn.Linear):
                self.base.encoder.set_submodule(name, _LoraLinear(module, rank))
        hidden_size = self.base.config.hidden_size
        self.tags = nn.Parameter(torch.zeros(INSERTED + 1, hidden_size))
        self.weight = nn.Parameter(torch.zeros(len(CLASSES), 3 * hidden_size))
        self.bias = nn.Parameter(torch.zeros(len(CLASSES)))

    def forward(self, token_ids: np.ndarray, tags: np.ndarray) -> torch.Tensor:
        device = self.bias.device
        id_tensor, tag_tensor, pooling_weights = (
            torch.from_numpy(array).to(device) for array in (token_ids, tags, build_pooling_weights(tags))
        )
        embeddings = self.base.embeddings.word_embeddings(id_tensor) + nn.functional.embedding(tag_tensor, self.tags)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            hidden_states = self.base(inputs_embeds=embeddings, attention_mask=(tag_tensor > 0).long())[0]
        pooled = (pooling_weights @ hidden_states.float()).flatten(1)
        return torch.log_softmax(pooled @ self.weight.T + self.bias, 1)

    def get_trained_tensors(self) -> dict[str, torch.Tensor]:
        """Returns the trainable tensors. A LoRA factor is named after the checkpoint weight that it is merged into."""
        prefix = "deberta." if self.base.config.model_type == "deberta-v2" else ""
        return {
            name.replace("base.", prefix).replace(".up", ".weight.up").replace(".down", ".weight.down"): tensor.detach()
            for name, tensor in self.named_parameters()
            if tensor.requires_grad
        }


def train_adapter(
    samples: Sequence[EncodedSample], model_directory: Path, recipe: AdapterRecipe, output_file: Path, seed: int
) -> TrainableClassifier:
    """Resumes from the checkpoint next to `output_file`, if there is one."""
    torch.manual_seed(seed)
    rng, lengths = Random(seed), [len(token_ids) for token_ids, _, _ in samples]
    batches = [batch for _ in range(recipe.epoch_count) for batch in _build_shuffled_batches(lengths, rng)]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = TrainableClassifier(model_directory, recipe.rank).to(device)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    parameter_groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in parameters if parameter is not model.weight]},
        {"params": [model.weight], "lr": recipe.learning_rate / 3},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, recipe.learning_rate, (0.9, 0.98), weight_decay=0.01, fused=True)
    scheduler = get_linear_schedule_with_warmup(optimizer, len(batches) // 25, len(batches))
    checkpoint_file = output_file.with_suffix(".checkpoint")
    if checkpoint_file.exists():
        saved_state = torch.load(checkpoint_file, device)
        for parameter, saved_parameter in zip(parameters, saved_state["weights"], strict=True):
            parameter.data = saved_parameter.data
        optimizer.load_state_dict(saved_state["optimizer"])
        scheduler.load_state_dict(saved_state["scheduler"])
    losses, mean_batch_size = [], len(samples) * recipe.epoch_count / len(batches)
    with create_progress_bar(output_file.stem, len(batches) - scheduler.last_epoch, "step") as progress_bar:
        for batch in batches[scheduler.last_epoch :]:
            loss = _compute_total_loss(model, [samples[index] for index in batch]) / mean_batch_size
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 2.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
            progress_bar.update()
            if scheduler.last_epoch % _STEPS_PER_CHECKPOINT == 0:
                logger.info("Step %d of %d: loss %.3f", scheduler.last_epoch, len(batches), torch.stack(losses).mean())
                losses = []
                state = {
                    "weights": parameters,
                    "optimizer": optimizer.state_dict(),
                    "scheduler": scheduler.state_dict(),
                }
                temporary_file = checkpoint_file.with_suffix(".draft")
                torch.save(state, temporary_file)
                temporary_file.replace(checkpoint_file)
    save_file({name: tensor.half().cpu() for name, tensor in model.get_trained_tensors().items()}, output_file)
    return model


def _compute_total_loss(model: TrainableClassifier, batch: Sequence[EncodedSample]) -> torch.Tensor:
    token_rows, tag_rows, class_rows = zip(*batch, strict=True)
    is_target = torch.tensor([[name in classes for name in CLASSES] for classes in class_rows]).to(model.bias.device)
    log_probabilities: torch.Tensor = model(pad_rows(token_rows, np.int64), pad_rows(tag_rows, np.int64))
    target_losses = -log_probabilities.masked_fill(~is_target, -1e4).logsumexp(1)
    return ((1 - _LABEL_SMOOTHING) * target_losses - _LABEL_SMOOTHING * log_probabilities.mean(1)).sum()


def _build_shuffled_batches(lengths: list[int], rng: Random) -> list[list[int]]:
    """Returns one epoch of batches of indices with similar `lengths`."""
    order, batches = rng.sample(range(len(lengths)), len(lengths)), []
    for start in range(0, len(order), _SHUFFLE_POOL_SIZE):
        pool = order[start : start + _SHUFFLE_POOL_SIZE]
        pool_batches = batch_by_length([lengths[index] for index in pool], _MAX_BATCH_TOKENS)
        batches += [[pool[index] for index in batch] for batch in pool_batches]
    return rng.sample(batches, len(batches))
