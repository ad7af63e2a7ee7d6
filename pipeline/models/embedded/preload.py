"""Loads the embedder's tokenizer. This module has no heavy imports, so that a command can start the load early."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from pipeline.models.embedded.registry import EMBEDDER


@cache
def load_embedder_tokenizer() -> Future[Any]:
    """Loading takes half of a one-shot query's latency, so it runs in a background thread.

    The SentencePiece model file loads faster than the model's tokenizer.json.
    """
    from sentencepiece import SentencePieceProcessor

    return ThreadPoolExecutor(1).submit(SentencePieceProcessor, str(EMBEDDER.directory / EMBEDDER.tokenizer_file_name))


def preload_embedder_tokenizer() -> None:
    if EMBEDDER.directory.exists():
        load_embedder_tokenizer()
