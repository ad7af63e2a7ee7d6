"""A profile: the YAML configuration of one experiment, parsed once into typed models."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from configs.strict_model import StrictModel
from pipeline.errors import PeripheralError
from pipeline.storage.typed_yaml import load_yaml

_PROFILE_DIRECTORY = Path(__file__).parent
# A 24 GB GPU reports slightly less than 24 GiB.
_MIN_LARGE_GPU_MIB = 22_000

Quantization = Literal["Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]
Share = Annotated[float, Field(ge=0, le=1)]
HeldOutShare = Annotated[float, Field(gt=0, lt=0.5)]


class ProfileSection(StrictModel):
    model_config = ConfigDict(strict=True)


class DataSettings(ProfileSection):
    counts: Annotated[dict[Literal["eval", "route", "gate", "placement"], PositiveInt], Field(min_length=1)]
    """The number of examples per task, before the split."""
    validation_share: HeldOutShare = 0.05
    test_share: HeldOutShare = 0.1


class LabellerSettings(ProfileSection):
    model: str | None = None
    """A model specification in the format of `--model`. If None, the expected answers are used as the labels."""
    required: bool = False
    concurrency: PositiveInt = 4
    retries: NonNegativeInt = 4
    timeout_seconds: PositiveFloat = 300
    thinking_tokens: NonNegativeInt = 0
    pilot: PositiveInt = 120
    """The number of examples in the pilot, which is labelled first."""
    min_match: Share = 0.6
    """The minimum match rate per task in the pilot."""
    min_answer_match: Share = 0.25
    """The minimum match rate per expected answer in the pilot. A lower rate means that the labeller is biased."""


class TrainingSettings(ProfileSection):
    base: str
    base_licence: str
    load_in_4bit: bool = False
    gpu_gib: Annotated[float, Field(ge=0)] = 0
    """The free GPU memory that training requires, or 0 if a CPU is sufficient."""
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt = 32
    frozen_layers: NonNegativeInt = 0
    """The number of initial layers that have no adapter and therefore need no backward pass."""
    # Not strict, because YAML parses 2e-4 as a string.
    learning_rate: Annotated[float, Field(gt=0, strict=False)]
    epochs: PositiveInt = 1
    batch_size: PositiveInt
    accumulation: PositiveInt = 1
    gradient_checkpointing: bool = False
    max_tokens: PositiveInt
    """Longer examples are excluded and counted, never truncated."""
    full_reply_share: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of training rows that contain the full reply.

    The other rows end after the answer, which saves tokens and increases the weight of the answer in the loss.
    """
    checkpoint_steps: PositiveInt = 100
    validation_cases: PositiveInt = 100
    """The number of validation examples per task, evaluated at every checkpoint."""


class ExportSettings(ProfileSection):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    quantisation: Quantization = "Q4_K_M"
    agreement_cases: PositiveInt = 50
    """The number of test cases per task on which the verdicts of the GGUF and the merged model are compared."""
    reply_cases: PositiveInt = 50
    """The number of test cases per task for which `compare` generates the full reply."""


class Profile(ProfileSection):
    seed: NonNegativeInt = 0
    data: DataSettings
    labeller: LabellerSettings = LabellerSettings()
    training: TrainingSettings
    export: ExportSettings
    bench_limit: PositiveInt | None = None


def choose_profile(name_or_path: str | None) -> tuple[str, Profile]:
    """Returns the name and the settings of a profile.

    `name_or_path` is a bundled profile name or a YAML file. It defaults to $PROFILE, then to a choice by GPU memory.
    """
    selection, reason = name_or_path or os.environ.get("PROFILE"), "as asked"
    if not selection:
        if _get_max_gpu_memory_mib() >= _MIN_LARGE_GPU_MIB:
            selection, reason = "qwen3-8b", "found a GPU of 24 GB or more"
        else:
            selection, reason = "cpu", "found no GPU of 24 GB"
        reason += "; PROFILE= chooses another"
    bundled_files = {file.stem: file for file in sorted(_PROFILE_DIRECTORY.glob("*.yaml"))}
    if selection not in bundled_files and not selection.endswith((".yaml", ".yml")):
        raise PeripheralError(f"unknown profile {selection!r}: choose {', '.join(bundled_files)} or a YAML file")
    file = bundled_files.get(selection) or Path(selection).expanduser()
    profile = load_yaml(file, Profile)
    if os.environ.get("RANK", "0") == "0":
        print(f"Profile: {file.stem} ({reason})", file=sys.stderr)
    return file.stem, profile


def _get_max_gpu_memory_mib() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    command = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    memory_sizes = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return max((int(size) for size in memory_sizes if size.strip().isdecimal()), default=0)
