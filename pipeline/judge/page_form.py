"""Estimates from a page's form whether it is a living page, whose facts are meant to change, or a reference page."""

import json
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from pipeline.judge.reader import WEIGHTS_DIRECTORY
from pipeline.judge.tasks import CHECKBOX
from pipeline.markdown import fields
from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.sections import strip_link_targets
from pipeline.markdown.units import split_units
from pipeline.models.embedded.embedder import embed_cached

PAGE_FORM_FILE = "page_form.json"
_MAX_EMBEDDED_TOKENS = 128
# A fixed prefix keeps the page's length out of the estimate.
_MAX_PAGE_CHARACTERS = 4000
# Brings the structural features to the range of the embeddings, so that one regularization strength suits both.
_STRUCTURE_SCALE = 0.3
_BASE_SCORE_WEIGHT = 0.5
_DATE = re.compile(r"20\d\d[-_/.年]\d\d?")
_LIVING_NAME = re.compile(
    r"(?<![a-z])(?:d[eé]cisions|status|to-?dos?|tasks?|backlog|log|journal|daily|memory|preferences|progress)(?![a-z])",
    re.I,
)
_WIKILINK = re.compile(r"\[\[[^\]]+\]\]")
_FIELD_PATTERNS = [
    re.compile(pattern, re.I)
    for pattern in ("status|assignee|due|priority", "sources?|source_count|confidence", "created|date[_ ]created")
]


def extract_form_features(pages: Sequence[tuple[str, str]]) -> np.ndarray:
    """One row for each (path, text): embeddings of its outline and of its opening, and its structural features."""
    outlines, openings, structure_rows = [], [], []
    for path, full_text in pages:
        text = full_text[:_MAX_PAGE_CHARACTERS]
        units, keys = [unit for unit in split_units(text) if unit.key], fields.get_keys(text)
        body_keys = [strip_link_targets(unit.key) for unit in units if unit.kind not in ("front_matter", "code")]
        headings = [unit.key for unit in units if unit.kind == "heading"]
        outlines.append(". ".join([re.sub(r"[/_-]|\.\w+$", " ", path), ", ".join(keys), *headings]))
        openings.append(" ".join(body_keys))
        unit_counts = [
            sum(bool(pattern.search(key)) for key in body_keys) for pattern in (CHECKBOX, _DATE, _WIKILINK)
        ] + [sum(unit.kind == "item" for unit in units)]
        structure_rows.append(
            [(count / (len(units) or 1)) ** 0.5 for count in unit_counts]
            + [
                2 * bool(_LIVING_NAME.search(path)),
                bool(_DATE.search(path)),
                bool(_DATE.search(get_front_matter(text))),
            ]
            + [any(map(pattern.fullmatch, keys)) for pattern in _FIELD_PATTERNS]
        )
    embeddings = [embed_cached(texts, _MAX_EMBEDDED_TOKENS) for texts in (outlines, openings)]
    return np.hstack([*embeddings, _STRUCTURE_SCALE * np.array(structure_rows, np.float32)])


def score_page_forms(pages: Sequence[tuple[str, str]]) -> np.ndarray:
    """For each (path, text), the log-odds that it is a living page."""
    weights, bias = _load_weights()
    scores: np.ndarray = (extract_form_features(pages) * weights).sum(axis=1) + bias if pages else np.empty(0)
    return scores


def add_base_prior(page_score: float, base_scores: np.ndarray) -> float:
    """A page of unclear form is probably of the same kind as the other pages of its base."""
    return page_score + (_BASE_SCORE_WEIGHT * float(base_scores.mean()) if len(base_scores) else 0)


@cache
def _load_weights() -> tuple[np.ndarray, float]:
    model = json.loads((WEIGHTS_DIRECTORY / PAGE_FORM_FILE).read_bytes())
    return np.array(model["weights"]), model["bias"]
