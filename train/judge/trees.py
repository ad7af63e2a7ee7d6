"""Fits one calibrated tree ensemble of the head."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from pipeline.judge.head import TreeEnsemble

_MAX_TREE_DEPTH = 5
_MAX_FOLDS = 5


def fit_ensemble(
    feature_matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray, constraints: list[int], base_names: np.ndarray
) -> tuple[TreeEnsemble, np.ndarray]:
    """Returns the ensemble, and each row's probability under an ensemble that was fitted without the row's base."""

    def fit_classifier(rows: np.ndarray) -> HistGradientBoostingClassifier:
        model = HistGradientBoostingClassifier(
            learning_rate=0.08,
            max_iter=200,
            max_depth=_MAX_TREE_DEPTH,
            max_leaf_nodes=7,
            min_samples_leaf=15,
            l2_regularization=3,
            max_features=0.3,
            max_bins=63,
            monotonic_cst=constraints,
            early_stopping=False,
            random_state=0,
        )
        return model.fit(feature_matrix[rows], labels[rows], sample_weight=weights[rows])

    scores = np.zeros(len(labels))
    folds = GroupKFold(min(_MAX_FOLDS, len(set(base_names)))).split(feature_matrix, groups=base_names)
    for training_rows, held_out_rows in folds:
        scores[held_out_rows] = fit_classifier(training_rows).decision_function(feature_matrix[held_out_rows])
    calibration = LogisticRegression(alpha=0.01).fit(scores[:, None], labels, sample_weight=weights)
    final_model = fit_classifier(np.arange(len(labels)))
    ensemble = convert_to_ensemble(final_model, calibration.coef_.item(), calibration.intercept_.item())
    return ensemble, calibration.predict_proba(scores[:, None])[:, 1]


def convert_to_ensemble(model: HistGradientBoostingClassifier, slope: float, offset: float) -> TreeEnsemble:
    """Reads private attributes, as scikit-learn has no public API for the trees. A test compares the predictions."""
    roots = []
    nodes: list[list[float]] = []
    for (tree,) in model._predictors:
        roots.append(root := len(nodes))
        for node_index, node in enumerate(tree.nodes, root):
            if node["is_leaf"]:
                nodes.append([0, 0, node_index, node_index, round(slope * float(node["value"]), 5)])
            else:
                children = root + int(node["left"]), root + int(node["right"])
                nodes.append([int(node["feature_idx"]), float(node["num_threshold"]), *children, 0])
    return TreeEnsemble(roots, nodes, _MAX_TREE_DEPTH, slope * model._baseline_prediction.item() + offset)
