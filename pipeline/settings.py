"""The settings of a base. They are stored in its state directory, so no file inside the base can change them."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.models.backend import DEFAULT_TIMEOUT_SECONDS
from pipeline.models.spec import DEFAULT_MODEL, ModelSpec, parse_model
from pipeline.storage.files import write_atomically
from pipeline.storage.typed_yaml import load_yaml

FILE_NAME = "settings.yaml"


class _StrictSettings:
    """Rejects unknown keys. Subclasses are plain dataclasses, so pydantic is imported only to load a settings file."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


@dataclass(frozen=True)
class RoleSettings(_StrictSettings):
    """`price` is the cost per million input tokens and per million output tokens."""

    model: ModelSpec | None = None
    thinking_tokens: int | None = None
    price: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class IngestSettings(_StrictSettings):
    """Paths are relative to the state directory. `daily_cost` and `daily_tokens` limit any 24-hour window."""

    writer: RoleSettings = RoleSettings()
    checker: RoleSettings = RoleSettings()
    repairer: RoleSettings = RoleSettings()
    timeout: float = 900.0
    names: Path | None = None
    style_guide: Path | None = None
    daily_cost: float = 5.0
    daily_tokens: int = 2_000_000


@dataclass(frozen=True)
class Lint(_StrictSettings):
    """`banned` maps each banned character to the replacement that ingest writes.

    `ingest.db` stores a hash of this class's `repr`. Changing its name, fields or defaults forces a re-ingest.
    """

    required_fields: tuple[str, ...] = ("title", "origin", "tier", "sources")
    least_words: int = 40
    most_words: int = 900
    short_types: tuple[str, ...] = ("concept", "notes")
    placeholders: tuple[str, ...] = ("TODO", "TBD", "FIXME", "lorem ipsum", "[insert", "Old version:", "New version:")
    banned: dict[str, str] = field(default_factory=lambda: {"—": " - "})
    private: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pin(_StrictSettings):
    """`file` must contain the template `shows`, with `{}` replaced by the cell at `row` and `column` of `page`."""

    file: Path
    shows: str
    page: str
    row: str
    column: str = "Value"


@dataclass(frozen=True)
class Settings(_StrictSettings):
    model: ModelSpec = DEFAULT_MODEL
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    stale_days: float = 90
    ingest: IngestSettings = IngestSettings()
    lint: Lint = Lint()
    pins: tuple[Pin, ...] = ()

    def override_roles(self, writer: str | None, checker: str | None) -> Settings:
        model_names = {"writer": writer, "checker": checker}
        roles: dict[str, Any] = {
            role: replace(getattr(self.ingest, role), model=parse_model(model_name))
            for role, model_name in model_names.items()
            if model_name
        }
        return replace(self, ingest=replace(self.ingest, **roles))


def load_settings(state_directory: Path) -> Settings:
    if not (state_directory / FILE_NAME).exists():
        return Settings()

    return load_yaml(state_directory / FILE_NAME, Settings)


def save_model(state_directory: Path, model: ModelSpec) -> None:
    """Sets the `model` key of the settings file, and preserves all other lines, including comments."""
    load_settings(state_directory)
    file = state_directory / FILE_NAME
    value = os.path.abspath(model.value) if model.is_local_path else model.value
    model_line = f"model: {json.dumps(value, ensure_ascii=False)}\n"
    other_lines = re.sub(r"(?m)^model:.*\n?", "", file.read_text("utf-8-sig") if file.exists() else "").rstrip()
    write_atomically(file, f"{other_lines}\n{model_line}".lstrip("\n").encode())
