import json
from itertools import islice
from random import Random

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.ensemble import HistGradientBoostingClassifier

from datagen.bundled import load_corrections, load_fact_sets, load_living_bases
from datagen.judge_cases import generate_judge_cases
from datagen.vitaminc import load_revision_claims
from pipeline.judge.reader import ADAPTER_BASES, CLASSES, WEIGHTS_DIRECTORY, get_default_reader
from pipeline.judge.reader_encoding import encode_reader_input
from pipeline.models.embedded.convert import download_model
from pipeline.models.embedded.tokenizer import load_tokenizer
from train.judge.adapter import AdapterRecipe, train_adapter
from train.judge.fact_samples import build_correction_samples, build_fact_samples, build_revision_samples
from train.judge.featurize import featurize_cases
from train.judge.fit import fit_head
from train.judge.samples import build_case_samples
from train.judge.sentence_samples import build_sentence_samples
from train.judge.trees import convert_to_ensemble


@pytest.fixture(scope="module")
def bases():
    return list(islice(generate_judge_cases([], seed=0), 2))


def test_saved_ensemble_matches_the_classifier_predictions():
    features = np.random.default_rng(0).normal(size=(300, 3))
    labels = features[:, 0] * features[:, 1] > 0
    classifier = HistGradientBoostingClassifier(max_depth=4, max_iter=20).fit(features, labels)
    probabilities = convert_to_ensemble(classifier, slope=1.0, offset=0.0).predict_probabilities(features)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(features)[:, 1], atol=1e-4)


def test_head_is_fitted_on_pages_that_the_reader_does_not_see(bases):
    featurized_cases = []
    for base in bases:
        head_cases = [case for case in base.cases if case.is_for_head]
        reader_paths = {case.labelled_change.path for case in base.cases if not case.is_for_head}
        assert reader_paths.isdisjoint(case.labelled_change.path for case in head_cases)
        featurized_cases += featurize_cases(base.corpus, Random(0).sample(head_cases, 70), get_default_reader())
    _, metrics = fit_head(featurized_cases)
    assert metrics["written"]["right"] > 0.5


def test_adapter_learns_from_samples_and_fits_the_package_limit(bases, tmp_path):
    rng, fact_sets = Random(0), load_fact_sets()[:2]
    samples = [
        *build_case_samples(bases[0].corpus, bases[0].cases[:3], rng),
        *islice(build_sentence_samples(bases[0], rng), 5),
        *islice(build_fact_samples(fact_sets, rng), 5),
        *build_correction_samples(list(load_corrections())[:2], fact_sets, rng),
    ]
    assert {name for sample in samples for name in sample.classes} <= set(CLASSES)
    base_model = ADAPTER_BASES["screener.safetensors"]
    model_directory = download_model(base_model)
    tokenizer = load_tokenizer(str(model_directory / base_model.tokenizer_file_name))
    encoded_samples = [
        (*encode_reader_input(tokenizer, sample.reader_input, True), sample.classes) for sample in samples
    ]
    train_adapter(encoded_samples, model_directory, AdapterRecipe(4, 1e-3, 1), tmp_path / "adapter.safetensors", seed=0)
    tensors = load_file(tmp_path / "adapter.safetensors")
    assert tensors.keys() == load_file(WEIGHTS_DIRECTORY / "screener.safetensors").keys()
    assert all(tensor.any() for tensor in tensors.values())
    assert all(file.stat().st_size < 20e6 for file in WEIGHTS_DIRECTORY.iterdir())


def test_revision_is_labelled_by_its_evidence(tmp_path):
    rows = [
        {
            "page": "Ferry",
            "claim": "The ferry has over 90 seats .",
            "evidence": text,
            "label": label,
            "revision_type": kind,
        }
        for text, label, kind in [
            ("The ferry -LRB- 1990 -RRB- has 120 seats .", "SUPPORTS", "real"),
            ("The ferry -LRB- 1990 -RRB- has 80 seats .", "REFUTES", "real"),
            ("The ferry is made up .", "REFUTES", "synthetic"),
        ]
    ]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    claims = load_revision_claims(tmp_path / "train.jsonl")
    revisions = {
        (sample.reader_input.new[0], "over 90" in sample.reader_input.context, *sample.classes)
        for seed in range(60)
        for sample in build_revision_samples(claims, Random(seed))
        if sample.reader_input.old[0]
    }
    assert revisions == {
        ("The ferry (1990) has 80 seats.", True, "contradicted"),
        ("The ferry (1990) has 80 seats.", False, "update"),
        ("The ferry (1990) has 120 seats.", True, "update"),
        ("The ferry (1990) has 120 seats.", False, "update"),
    }


def test_every_living_change_alters_its_page():
    changes = [change for base in load_living_bases() for change in base.changes]
    assert changes and all(change.before != change.after for change in changes)
