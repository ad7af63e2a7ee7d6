"""The pinned default models: converted once into the cache directory, then loaded without network access."""

import logging
import pickle
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pipeline.errors import ModelError
from pipeline.storage.files import compute_hash
from pipeline.storage.paths import get_cache_directory

log = logging.getLogger(__name__)

MAX_TOKENS = 256
# Increment this whenever the conversion changes, so that the output of an older version is not loaded.
_CONVERSION_VERSION = 1


@dataclass(frozen=True)
class PinnedModel:
    """`embedding_tensor` names the token embedding matrix. `adapter` is a file of LoRA factors to merge.

    `head` names the tensors that are applied outside the graph.
    """

    repository: str
    revision: str
    tokenizer_file_name: str
    embedding_tensor: str
    adapter: Path | None = None
    head: tuple[str, ...] = ()

    @cached_property
    def directory(self) -> Path:
        adapter_hash = compute_hash(self.adapter.read_bytes()) if self.adapter else ""
        cache_key = compute_hash(f"{_CONVERSION_VERSION} {self.revision} {adapter_hash}{''.join(self.head)}")[:16]
        return get_cache_directory() / "models" / f"{self.repository.partition('/')[2]}-{cache_key}"

    def ensure_converted(self) -> Path:
        if not self.directory.exists():
            log.info("Preparing %s (once on this machine)", self.repository)
            _convert_in_subprocess(self)
        return self.directory


EMBEDDER = PinnedModel(
    "ibm-granite/granite-embedding-107m-multilingual",
    "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    "sentencepiece.bpe.model",
    "embeddings.word_embeddings.weight",
)
READER = PinnedModel(
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
    "8adb042d524ecd5c26d3e3ba0e3fbcf7e2d0864c",
    "tokenizer.json",
    "deberta.embeddings.word_embeddings.weight",
)
ENTAILMENT = replace(READER, head=("pooler.dense.weight", "pooler.dense.bias", "classifier.weight", "classifier.bias"))


def build_unreadable_model_error(directory: Path) -> ModelError:
    return ModelError(f"the model in {directory} is unreadable; delete that directory to regenerate it")


def _convert_in_subprocess(model: PinnedModel) -> None:
    """Conversion allocates about 1 GB of memory, which is released when the subprocess exits."""
    from filelock import FileLock

    model.directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(model.directory.parent / ".lock"):
        if model.directory.exists():
            return
        command = [sys.executable, "-P", "-m", "pipeline.models.embedded.convert"]
        result = subprocess.run(command, input=pickle.dumps(model), stdout=subprocess.PIPE, check=False)
        if result.returncode:
            first_line = result.stdout.decode(errors="replace").strip().partition("\n")[0]
            cause = first_line or f"exit code {result.returncode}"
            raise ModelError(f"could not prepare the model {model.repository}: {cause}")
