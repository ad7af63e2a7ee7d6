"""Embeds texts as unit vectors that are comparable across languages."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pipeline.models.embedded.onnx_model import OnnxModel, batch_by_length
from pipeline.models.embedded.output_cache import compute_cached
from pipeline.models.embedded.registry import EMBEDDER
from pipeline.models.embedded.tokenizer import XlmRobertaTokenizer

EMBEDDING_DIMENSIONS = 384


class Embedder:
    def __init__(self) -> None:
        self._model = OnnxModel(EMBEDDER)
        self._tokenizer = XlmRobertaTokenizer()

    def embed_texts(self, texts: Sequence[str], max_tokens: int) -> np.ndarray:
        sequences = [self._encode_text(text, max_tokens) for text in texts]
        vectors = np.empty((len(sequences), EMBEDDING_DIMENSIONS), np.float32)
        for batch_indices in batch_by_length([len(sequence) for sequence in sequences]):
            vectors[batch_indices] = self._model.run_batch([sequences[index] for index in batch_indices])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def score_word(self, word: str) -> tuple[float, int]:
        """The log-probability of `word` in the tokenizer's training corpus, and its token count."""
        return self._tokenizer.score_word(word)

    def _encode_text(self, text: str, max_tokens: int) -> list[int]:
        token_ids = self._tokenizer.encode(text[: max_tokens * 10])[: max_tokens - 2]
        return [self._tokenizer.start_token_id, *token_ids, self._tokenizer.separator_token_id]


@cache
def get_embedder() -> Embedder:
    return Embedder()


def embed_cached(texts: Sequence[str], max_tokens: int) -> np.ndarray:
    model_key = f"{EMBEDDER.directory.name} {max_tokens}"
    return compute_cached(model_key, texts, lambda batch: get_embedder().embed_texts(batch, max_tokens))
