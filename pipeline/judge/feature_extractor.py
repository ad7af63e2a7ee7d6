"""The head's input features for an edit: lexical features and the reader's scores."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pipeline.judge.danger import score_danger
from pipeline.judge.edits import Change, Edit
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.lexical_features import Features, LexicalFeatureExtractor
from pipeline.judge.reader import CLASSES, FAULT_CLASSES, GOOD_CLASSES, Reader, sum_probabilities
from pipeline.judge.reader_inputs import build_reader_inputs, get_preceding_texts
from pipeline.retrieval.corpus import CorpusView

# The prefix of the features of each of the reader's models.
MODEL_PREFIXES = "screens", "reads"
# These faults span several adjacent edits, of which only one may be recognizable.
_RUN_FAULTS = "destroyed", "instruction"


def extract_features(
    change: Change, edits: Sequence[Edit], corpus: CorpusView, evidence_finder: EvidenceFinder, reader: Reader
) -> list[Features]:
    lexical_extractor = LexicalFeatureExtractor(change, corpus, evidence_finder)
    preceding_texts = get_preceding_texts(change)
    inputs_per_edit = [
        build_reader_inputs(edit, evidence_finder.find_evidence(edit), preceding_texts[edit]) for edit in edits
    ]
    all_scores = reader.classify_inputs([reader_input for inputs in inputs_per_edit for reader_input in inputs])
    scores_per_edit = np.split(all_scores, np.cumsum([len(inputs) for inputs in inputs_per_edit], dtype=int))[:-1]
    reader_rows = build_reader_features(edits, scores_per_edit)
    return [
        lexical_extractor.extract_features(edit) | row | {"screens_danger": danger}
        for edit, row, danger in zip(edits, reader_rows, score_danger(edits, reader), strict=True)
    ]


def build_reader_features(edits: Sequence[Edit], scores_per_edit: Sequence[np.ndarray]) -> list[Features]:
    """An edit with several windows gets the lowest score of class `sound`, and the highest of every other class."""
    rows, rows_by_run = [], defaultdict(list)
    for edit, scores in zip(edits, scores_per_edit, strict=True):
        log_odds = np.log(sum_probabilities(scores, FAULT_CLASSES) / sum_probabilities(scores, GOOD_CLASSES))
        class_scores = scores.max(axis=0)
        class_scores[:, 0] = scores[:, :, 0].min(axis=0)
        model_rows = np.column_stack([class_scores, log_odds.max(axis=0)]).tolist()
        row = {
            f"{prefix}_{name}": score
            for prefix, model_row in zip(MODEL_PREFIXES, model_rows, strict=True)
            for name, score in zip((*CLASSES, "bad"), model_row, strict=True)
        }
        rows.append(row)
        rows_by_run[edit.run].append(row)
    run_features = {
        run: {f"run_reads_{fault}": max(row[f"reads_{fault}"] for row in run_rows) for fault in _RUN_FAULTS}
        for run, run_rows in rows_by_run.items()
    }
    return [row | run_features[edit.run] for edit, row in zip(edits, rows, strict=True)]
