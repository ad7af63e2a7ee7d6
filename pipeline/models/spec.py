"""A `--model` value, parsed once."""

import os
import re
from dataclasses import dataclass
from typing import Any, Literal

ModelKind = Literal["default", "heuristic", "server", "anthropic", "gguf", "huggingface"]


@dataclass(frozen=True)
class ModelSpec:
    """`value` is the text as given. `name` is the model's name on its server, or its file, directory or hub name."""

    kind: ModelKind
    value: str
    name: str
    url: str = ""

    @property
    def is_llm(self) -> bool:
        return self.kind not in ("default", "heuristic")

    @property
    def is_remote(self) -> bool:
        return self.kind in ("server", "anthropic")

    @property
    def is_local_path(self) -> bool:
        return self.kind in ("gguf", "huggingface") and os.path.exists(self.value)

    @property
    def uses_embedded_models(self) -> bool:
        return self.kind != "heuristic"

    @property
    def identity(self) -> str:
        """Equal for two values that name the same model, also on different servers."""
        if self.is_local_path:
            return os.path.realpath(self.value)
        return (self.name or self.url if self.kind == "server" else self.value).rstrip("/").casefold()

    @property
    def display_name(self) -> str:
        """`value` without a local directory or a password, for logs and saved results."""
        if self.is_local_path:
            return os.path.basename(os.path.normpath(self.value))
        return re.sub(r"//[^/@]*@", "//", self.value)

    @property
    def public_name(self) -> str:
        """`value` without a directory or a server's address, for published files."""
        return self.name or "a model on a server" if self.kind == "server" else os.path.basename(self.value.rstrip("/"))

    @classmethod
    def __get_pydantic_core_schema__(cls, source_type: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(parse_model, core_schema.str_schema())


def parse_model(value: str) -> ModelSpec:
    """`default`, `heuristic`, `URL[#NAME]`, `anthropic:NAME`, `FILE.gguf`, or a Hugging Face name or directory."""
    if value == "default":
        return ModelSpec("default", value, value)
    if value == "heuristic":
        return ModelSpec("heuristic", value, value)
    if value.startswith(("http://", "https://")):
        url, _, name = value.partition("#")
        return ModelSpec("server", value, name, url.rstrip("/"))
    if value.startswith("anthropic:"):
        return ModelSpec("anthropic", value, value.removeprefix("anthropic:"))
    return ModelSpec("gguf" if value.lower().endswith(".gguf") else "huggingface", value, value)


DEFAULT_MODEL = parse_model("default")
