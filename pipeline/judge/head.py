"""The head: gradient-boosted trees that map an edit's features to calibrated probabilities. It is stored as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.judge.lexical_features import Features
from pipeline.judge.verdicts import Decision

HEAD_FILE = "head.json"


class EditProbabilities(NamedTuple):
    """That an edit is bad on a reference page, and that it is damage."""

    risk: float
    damage: float


@dataclass(frozen=True)
class TreeEnsemble:
    """`nodes` holds the nodes of all trees, each as (feature, threshold, left, right, value).

    Both child indices of a leaf point to the leaf itself.
    """

    roots: list[int]
    nodes: list[list[float]]
    depth: int
    bias: float

    @cached_property
    def _node_columns(self) -> np.ndarray:
        return np.array(self.nodes).T

    def predict_probabilities(self, feature_matrix: np.ndarray) -> np.ndarray:
        feature_indices, thresholds, left_children, right_children, leaf_values = self._node_columns
        node_indices = np.tile(self.roots, (len(feature_matrix), 1))
        for _ in range(self.depth):
            feature_values = np.take_along_axis(feature_matrix, feature_indices[node_indices].astype(int), axis=1)
            is_left = feature_values <= thresholds[node_indices]
            node_indices = np.where(is_left, left_children[node_indices], right_children[node_indices]).astype(int)
        probabilities: np.ndarray = 1 / (1 + np.exp(-self.bias - leaf_values[node_indices].sum(axis=1)))
        return probabilities


@dataclass(frozen=True)
class RiskHead:
    """`ensembles` has one member for each field of EditProbabilities.

    `annotate_from` and `block_from` are thresholds of the risk, and `dangerous_from` of the feature `screens_danger`.
    """

    features: list[str]
    ensembles: list[TreeEnsemble]
    annotate_from: float
    block_from: float
    dangerous_from: float
    damage_from: float

    @classmethod
    def load(cls, directory: Path) -> RiskHead:
        fields = json.loads((directory / HEAD_FILE).read_bytes())
        return cls(**fields | {"ensembles": [TreeEnsemble(**ensemble) for ensemble in fields["ensembles"]]})

    def save(self, directory: Path) -> None:
        (directory / HEAD_FILE).write_text(json.dumps(asdict(self), separators=(",", ":")) + "\n", encoding="utf-8")

    def get_decision(self, risk: float) -> Decision:
        return "block" if risk >= self.block_from else "annotate" if risk >= self.annotate_from else "serve"

    def predict_probabilities(self, rows: Sequence[Features]) -> list[EditProbabilities]:
        feature_matrix = np.array([[row[name] for name in self.features] for row in rows], float)
        columns = [ensemble.predict_probabilities(feature_matrix).tolist() for ensemble in self.ensembles]
        return list(map(EditProbabilities, *columns, strict=True))
