"""The back end for a Hugging Face model, given by name or directory, which transformers runs in-process."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import ModelError, build_missing_extra_error
from pipeline.models.chat import ChatFormat
from pipeline.models.context import MAX_CONTEXT_TOKENS
from pipeline.models.local import LocalBackend
from pipeline.models.spec import ModelSpec

if TYPE_CHECKING:
    import torch
    from llguidance import LLTokenizer
    from numpy import float32
    from numpy.typing import NDArray


class HuggingFaceBackend(LocalBackend):
    def __init__(self, model: ModelSpec, timeout: float) -> None:
        super().__init__(model.name, timeout)

    def _load_engine(self) -> "HuggingFaceEngine":
        try:
            return HuggingFaceEngine(self._name)
        except ImportError:
            raise build_missing_extra_error("train", f"the Hugging Face model {self._name}") from None


class HuggingFaceEngine:
    def __init__(self, name: str) -> None:
        import torch
        from transformers import AutoModelForCausalLM

        self._tokenizer = load_tokenizer(name)
        self.chat_format = build_chat_format(self._tokenizer)
        device = "auto" if torch.cuda.is_available() else None
        self._model = load_pretrained(AutoModelForCausalLM, name, dtype=select_dtype(), device_map=device)
        trained_context_tokens = getattr(self._model.config, "max_position_embeddings", MAX_CONTEXT_TOKENS)
        self.context_tokens: int = min(MAX_CONTEXT_TOKENS, trained_context_tokens)
        self._kv_cache: Any = None

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def build_vocabulary(self) -> "LLTokenizer":
        from llguidance.hf import from_tokenizer

        return from_tokenizer(self._tokenizer)

    def compute_logits(self, cached_count: int, token_ids: list[int]) -> "NDArray[float32]":
        import torch
        from transformers import DynamicCache

        with torch.inference_mode():
            if not cached_count:
                self._kv_cache = DynamicCache()
            elif excess_count := self._kv_cache.get_seq_length() - cached_count:
                self._kv_cache.crop(-excess_count)
            input_ids = torch.tensor([token_ids], device=self._model.device)
            # Not `cache=`: the transformers version that Unsloth requires would silently ignore it.
            output = self._model(input_ids, past_key_values=self._kv_cache, use_cache=True, logits_to_keep=1)
        logits: NDArray[float32] = output.logits[0, -1].float().cpu().numpy()
        return logits


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """Call `auto_class.from_pretrained` without progress output. Raises a one-line ModelError if the load fails."""
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # On import, it warns about an optional kernel.
    try:
        name_or_path = str(Path(name).expanduser()) if name.startswith("~") else name
        return auto_class.from_pretrained(name_or_path, **options)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"cannot load the model {name}: it is neither a directory with a language model "
            "nor an accessible Hugging Face repository"
        ) from error


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return load_pretrained(AutoTokenizer, name)


def build_chat_format(tokenizer: Any) -> "ChatFormat":
    template = tokenizer.chat_template and tokenizer.get_chat_template()
    return ChatFormat(template, tokenizer.bos_token or "", tokenizer.eos_token or "", tokenizer.get_added_vocab())


def select_dtype() -> "torch.dtype":
    """bfloat16 if the hardware supports it natively. Emulated bfloat16 is slower than float32."""
    import torch

    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
