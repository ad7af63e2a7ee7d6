"""`python -m train.placement`: fits the default system's placement weights on the model-written training cases."""

import json
from argparse import Namespace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from datagen.bundled import list_bundled_bases
from datagen.placements import load_written_placements
from pipeline.cli.arguments import CommandParser, run_command
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.retrieval.search import rank_pages
from pipeline.storage.files import write_atomically
from pipeline.storage.page_tree import PageDirectory
from pipeline.systems.placement_model import WEIGHTS_FILE, PlacementCandidate, build_candidates, select_best_candidate

_L2_PENALTY = 0.003

# The candidates of one case, and a label per candidate that is True if it is correct. All labels may be False.
LabelledCandidates = tuple[list[PlacementCandidate], list[bool]]


def fit_weights(cases: list[LabelledCandidates]) -> dict[str, float]:
    """Minimizes the cross-entropy of a softmax over each case's candidates. Returns a weight per feature name."""
    feature_names = sorted({name for candidates, _ in cases for candidate in candidates for name in candidate.features})
    training_cases = [
        (
            np.array([[candidate.features.get(name, 0) for name in feature_names] for candidate in candidates]),
            labels.index(True),
        )
        for candidates, labels in cases
        if any(labels)
    ]

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _L2_PENALTY * weights @ weights, 2 * _L2_PENALTY * weights
        for features, target_index in training_cases:
            log_probabilities = features @ weights - logsumexp(features @ weights)
            loss = loss - log_probabilities[target_index]
            gradient = gradient + np.exp(log_probabilities) @ features - features[target_index]
        return float(loss), gradient

    solution = minimize(compute_loss_and_gradient, np.zeros(len(feature_names)), jac=True)
    return dict(zip(feature_names, solution.x.round(3).tolist(), strict=True))


def _is_prediction_correct(weights: dict[str, float], case: LabelledCandidates) -> bool:
    candidates, labels = case
    return labels[select_best_candidate(candidates, weights)]


def _train_placement_model(arguments: Namespace) -> None:
    cases_by_base: dict[str, list[LabelledCandidates]] = {}
    for root in list_bundled_bases():
        corpus = InMemoryCorpus(PageDirectory(root).read_all_pages())
        embed_missing_passages(corpus)
        notes = [note for note in load_written_placements(root.name) if note.action != "duplicate"]
        candidates_by_note = [
            build_candidates(note.text, corpus, rank_pages(corpus, QueryAnalysis(note.text)).hits) for note in notes
        ]
        cases_by_base[root.name] = [
            (candidates, [note.matches_placement(candidate.placement) for candidate in candidates])
            for note, candidates in zip(notes, candidates_by_note, strict=True)
        ]
    for held_out_base, held_out_cases in cases_by_base.items():
        weights = fit_weights(
            [case for base, cases in cases_by_base.items() if base != held_out_base for case in cases]
        )
        accuracy = np.mean([_is_prediction_correct(weights, case) for case in held_out_cases])
        print(f"{held_out_base}, fitted on the others: {accuracy:.2f} of {len(held_out_cases)}")
    if arguments.install:
        weights = fit_weights([case for cases in cases_by_base.values() for case in cases])
        write_atomically(WEIGHTS_FILE, json.dumps(weights, indent=1).encode() + b"\n")


if __name__ == "__main__":
    parser = CommandParser(prog="python -m train.placement", description="Fits and validates the placement weights.")
    parser.add_argument("--install", action="store_true", help="replace the weights that are bundled with the package")
    run_command(parser, _train_placement_model)
