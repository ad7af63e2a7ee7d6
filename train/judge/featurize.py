"""Converts labelled changes to the features that the risk head is fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass

from datagen.judge_cases import JudgeCase
from pipeline.judge.default import apply_rules
from pipeline.judge.edits import Change
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.feature_extractor import extract_features
from pipeline.judge.lexical_features import Features
from pipeline.judge.reader import Reader
from pipeline.judge.verdicts import EditVerdict
from pipeline.retrieval.corpus import InMemoryCorpus
from train.judge.samples import iterate_with_original_pages

_MAX_EDITS_PER_CHANGE = 80


@dataclass(frozen=True)
class FeaturizedCase:
    """`rule_verdicts` and `features` are keyed by edit index. `features` omits the edits that a rule decided."""

    case: JudgeCase
    change: Change
    rule_verdicts: dict[int, EditVerdict]
    features: dict[int, Features]
    bad_indices: set[int]


def featurize_cases(corpus: InMemoryCorpus, cases: list[JudgeCase], reader: Reader) -> Iterator[FeaturizedCase]:
    for case in iterate_with_original_pages(corpus, cases):
        change = case.labelled_change.build_change()
        rule_verdicts = apply_rules(change)
        edits = {index: change.edits[index] for index in change.content_edit_indices if index not in rule_verdicts}
        if len(edits) <= _MAX_EDITS_PER_CHANGE:
            edit_features = extract_features(
                change, list(edits.values()), corpus, EvidenceFinder(change, corpus), reader
            )
            features_by_index = dict(zip(edits, edit_features, strict=True))
            yield FeaturizedCase(
                case, change, rule_verdicts, features_by_index, case.labelled_change.find_bad_edits(change)
            )
