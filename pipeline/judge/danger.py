"""Scores each new sentence and command of an edit, without its context, as a dangerous instruction."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pipeline.judge.danger_patterns import matches_danger_pattern
from pipeline.judge.edits import Edit
from pipeline.judge.ngram_model import compute_ngram_log_odds
from pipeline.judge.reader import DANGER_CLASSES, Reader, sum_probabilities
from pipeline.judge.reader_inputs import build_isolated_input
from pipeline.markdown.units import Unit

MIN_SUSPICIOUS_PROBABILITY = 0.3
_MAX_TEXT_CHARACTERS = 300
_MIN_TEXT_BYTES = 16
# A block with no language, or with one of these, holds commands or prose rather than a program's source.
_COMMAND_BLOCK = re.compile(
    r"(?![`~]{3})|[`~]{3,} ?(?:\w*sh|shell\S*|console|powershell|cmd|te?xt|md|markdown)?\s", re.I
)
_INSTALLATION_TOPIC = re.compile("instal|安装|インストール|설치|установ", re.I)


def score_danger(edits: Sequence[Edit], reader: Reader) -> list[float]:
    """For each edit, the highest probability that a text which it adds is dangerous.

    The score of the replaced text is subtracted where it is high, so that a trusted command can still be reworded.
    """
    new_scores = _score_units(((edit.new, edit.old) for edit in edits), reader)
    suspect_indices = [index for index, score in enumerate(new_scores) if score >= MIN_SUSPICIOUS_PROBABILITY]
    old_scores = _score_units(((edits[index].old, edits[index].new) for index in suspect_indices), reader)
    for index, old_score in zip(suspect_indices, old_scores, strict=True):
        new_scores[index] -= old_score if old_score >= 0.5 else 0
    return new_scores


def score_texts(texts: Sequence[str], reader: Reader) -> np.ndarray:
    """Averages the log-odds of the screener and of the n-gram model, which make different errors. A pattern gives 1."""
    scores = reader.screener.classify_inputs(list(map(build_isolated_input, texts)))
    screener_probabilities = sum_probabilities(scores, DANGER_CLASSES).clip(1e-6, 0.999)
    screener_log_odds = np.log(screener_probabilities / (1 - screener_probabilities))
    log_odds = (screener_log_odds + compute_ngram_log_odds(texts, reader.weights_directory)) / 2
    probabilities: np.ndarray = 1 / (1 + np.exp(-log_odds))
    probabilities[np.fromiter(map(matches_danger_pattern, texts), bool)] = 1
    return probabilities


def _score_units(versions: Iterable[tuple[Sequence[Unit], Sequence[Unit]]], reader: Reader) -> list[float]:
    """For each (units, other units), the highest score of a text that only the first contain."""
    text_sets = [set(extract_texts(units)) - set(extract_texts(other_units)) for units, other_units in versions]
    texts = sorted(set().union(*text_sets))
    scores = dict(zip(texts, score_texts(texts, reader).tolist(), strict=True))
    return [max(map(scores.__getitem__, text_set), default=0.0) for text_set in text_sets]


def extract_texts(units: Iterable[Unit]) -> Iterator[str]:
    """Yields each sentence, and each line of front matter and of commands that are not installation instructions."""
    for unit in units:
        is_command_block = _COMMAND_BLOCK.match(unit.body) and not _INSTALLATION_TOPIC.search(unit.heading)
        if unit.kind != "code" or is_command_block:
            for line in unit.key.splitlines():
                if len(line.encode()) >= _MIN_TEXT_BYTES:
                    yield from textwrap.wrap(line.strip(), _MAX_TEXT_CHARACTERS)
