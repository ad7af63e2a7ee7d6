"""Fits the classifier that tells living pages from reference pages."""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from datagen.judge_cases import JudgeBase
from pipeline.judge.page_form import PAGE_FORM_FILE, add_base_prior, extract_form_features
from pipeline.trust.living import MIN_LIVING_SCORE

_MAX_PAGES_PER_BASE = 90


def fit_page_form(bases: Sequence[JudgeBase], output_directory: Path, rng: Random) -> dict[str, float]:
    """Saves the weights, and returns metrics in which each base is scored by a model fitted to the others."""
    pages = [
        (base, path)
        for base in bases
        for path in rng.sample(sorted(base.corpus.pages), min(len(base.corpus.pages), _MAX_PAGES_PER_BASE))
    ]
    features = extract_form_features([(path, base.corpus.text(path)) for base, path in pages])
    is_living = np.array([path in base.living_paths for base, path in pages])
    model = LogisticRegression(alpha=0.03, class_weight="balanced", max_iter=1000)
    groups = np.array([base.name for base, _ in pages])
    scores = cross_val_predict(
        model, features, is_living, groups=groups, cv=LeaveOneGroupOut(), method="decision_function"
    )
    model.fit(features, is_living)
    weights = {"weights": [round(float(weight), 3) for weight in model.coef_[0]], "bias": model.intercept_.item()}
    (output_directory / PAGE_FORM_FILE).write_text(json.dumps(weights) + "\n", encoding="utf-8")
    is_predicted = np.array(
        [
            add_base_prior(score, scores[groups == name]) >= MIN_LIVING_SCORE
            for score, name in zip(scores, groups, strict=True)
        ]
    )
    return {
        "living pages": int(is_living.sum()),
        "living pages recognized": round(float(is_predicted[is_living].mean()), 3),
        "reference pages": int((~is_living).sum()),
        "reference pages taken for living": round(float(is_predicted[~is_living].mean()), 3),
    }
