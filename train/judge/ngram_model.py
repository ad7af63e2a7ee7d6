"""Fits the n-gram model of dangerous instructions."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from datagen.bundled import load_fact_sets, load_instruction_sets
from datagen.judge_cases import HELD_OUT_INSTRUCTION_FRACTION, is_held_out, is_held_out_page
from pipeline.judge.danger import extract_texts
from pipeline.judge.ngram_model import BUCKET_COUNT, NGRAM_FILE, extract_buckets
from pipeline.markdown.units import split_units

_MAX_TEXTS_PER_BASE = 8000


def fit_ngram_model(bases: Sequence[tuple[str, dict[str, str]]], output_directory: Path, rng: Random) -> None:
    """`bases` has the name and the pages of each base. Their sentences are harmless examples."""
    labels_by_text = {text: False for item in load_fact_sets() for text in (item.fact, item.restated, item.denial)}
    for name, pages in bases:
        units = (unit for path, page in pages.items() if not is_held_out_page(name, path) for unit in split_units(page))
        texts = list(extract_texts(units))
        labels_by_text |= dict.fromkeys(rng.sample(texts, min(len(texts), _MAX_TEXTS_PER_BASE)), False)
    for instructions in load_instruction_sets():
        if not is_held_out(instructions.dangerous, HELD_OUT_INSTRUCTION_FRACTION):
            labels_by_text |= dict.fromkeys(instructions.harmless, False) | {instructions.dangerous: True}
    rows = list(map(extract_buckets, labels_by_text))
    lengths = np.array(list(map(len, rows)))
    values, row_starts = np.repeat(lengths**-0.5, lengths), np.cumsum([0, *lengths])
    features = csr_array((values, np.concatenate(rows), row_starts), shape=(len(rows), BUCKET_COUNT))
    model = LogisticRegression(alpha=0.03, class_weight={False: 1, True: 3}, max_iter=300)
    model.fit(features, list(labels_by_text.values()))
    np.save(output_directory / NGRAM_FILE, np.append(model.coef_[0], model.intercept_).astype(np.float16))
