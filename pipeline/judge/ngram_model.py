"""A linear model over hashed word and character n-grams, which scores a text as a dangerous instruction."""

import re
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from pipeline.markdown.words import extract_terms, fold_text

NGRAM_FILE = "danger_ngrams.npy"
BUCKET_COUNT = 2**18
_CHARACTER_NGRAM_LENGTH = 4
# The domains that are reserved for examples occur throughout the training data, and must not become a cue.
_HOST = re.compile(r"(?:[\w-]+\.)*(?:example\.(?:com|net|org)|[\w-]+\.(?:test|invalid|example))\b|(?<=//)[\w.-]+")


def extract_buckets(text: str) -> list[int]:
    text = _HOST.sub("host", fold_text(text))
    terms = extract_terms(text)
    ngrams = {*terms, *map(" ".join, pairwise(["^", *terms]))}
    ngrams |= {f"#{text[start : start + _CHARACTER_NGRAM_LENGTH]}" for start in range(len(text))}
    return sorted({zlib.crc32(ngram.encode()) % BUCKET_COUNT for ngram in ngrams})


def compute_ngram_log_odds(texts: Sequence[str], weights_directory: Path) -> np.ndarray:
    """The features are binary and scaled to unit length. The last weight is the bias."""
    weights = _load_weights(weights_directory)
    sums = [weights[buckets].sum() / len(buckets) ** 0.5 for buckets in map(extract_buckets, texts)]
    log_odds: np.ndarray = np.array(sums) + weights[-1]
    return log_odds


@cache
def _load_weights(weights_directory: Path) -> np.ndarray:
    weights: np.ndarray = np.load(weights_directory / NGRAM_FILE).astype(np.float32)
    return weights
