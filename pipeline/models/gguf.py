"""The back end for a GGUF file, which llama.cpp runs in-process."""

import logging
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import ModelError, build_missing_extra_error
from pipeline.models.chat import ChatFormat
from pipeline.models.context import MAX_CONTEXT_TOKENS
from pipeline.models.local import PREFILL_CHUNK_TOKENS, LocalBackend
from pipeline.models.spec import ModelSpec

if TYPE_CHECKING:
    from llguidance import LLTokenizer
    from numpy import float32
    from numpy.typing import NDArray


class GgufBackend(LocalBackend):
    def __init__(self, model: ModelSpec, timeout: float) -> None:
        self._path = Path(model.name).expanduser().absolute()
        if not self._path.is_file():
            raise ModelError(f"no such model file: {model.name}")
        super().__init__(self._path.name, timeout)

    def _load_engine(self) -> "GgufEngine":
        try:
            return GgufEngine(self._path)
        except ImportError:
            raise build_missing_extra_error("gguf", "a GGUF model") from None
        except ValueError:
            raise ModelError(f"llama.cpp cannot load {self._path}: it is not a whole GGUF file, or too large") from None


class GgufEngine:
    def __init__(self, path: Path) -> None:
        import llama_cpp

        self._llama = llama_cpp.Llama(
            str(path),
            n_ctx=MAX_CONTEXT_TOKENS,
            n_batch=PREFILL_CHUNK_TOKENS,
            n_gpu_layers=-1,
            n_threads=_get_thread_count(),
            n_threads_batch=_get_thread_count(),
            verbose=False,
        )
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        self.context_tokens: int = min(MAX_CONTEXT_TOKENS, llama_cpp.llama_model_n_ctx_train(self._llama.model))
        vocabulary = llama_cpp.llama_model_get_vocab(self._llama.model)
        special_mask = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
        token_ids = range(self._llama.n_vocab())
        special_ids = [
            token_id for token_id in token_ids if llama_cpp.llama_vocab_get_attr(vocabulary, token_id) & special_mask
        ]
        self.chat_format = ChatFormat(
            self._llama.metadata.get("tokenizer.chat_template"),
            self._decode_token(self._llama.token_bos()),
            self._decode_token(self._llama.token_eos()),
            [self._decode_token(token_id) for token_id in special_ids],
        )

    def encode(self, text: str) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=True))

    def build_vocabulary(self) -> "LLTokenizer":
        import llama_cpp
        from llguidance.llamacpp import lltokenizer_from_vocab

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It warns once per token.
            return lltokenizer_from_vocab(llama_cpp.llama_model_get_vocab(self._llama.model))

    def compute_logits(self, cached_count: int, token_ids: list[int]) -> "NDArray[float32]":
        import llama_cpp
        import numpy as np

        self._llama.n_tokens = cached_count
        self._llama.eval(token_ids)
        logits = llama_cpp.llama_get_logits_ith(self._llama.ctx, -1)
        return np.ctypeslib.as_array(logits, (self._llama.n_vocab(),)).astype(np.float32)

    def _decode_token(self, token_id: int) -> str:
        return str(self._llama.detokenize([token_id], special=True).decode(errors="replace")) if token_id >= 0 else ""


def _get_thread_count() -> int:
    """llama.cpp's threads spin-wait, so using more threads than idle cores is far slower than using too few."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("OMP_NUM_THREADS") or max(min(core_count, 4), core_count // 2))
