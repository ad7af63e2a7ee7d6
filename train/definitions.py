"""`python -m train.definitions`: fits the probe that classifies model-written sentences as definition or mention."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import datagen
from pipeline.cli.arguments import CommandParser, run_command
from pipeline.storage.files import write_atomically
from pipeline.write.concepts.embedded_curator import WEIGHTS_FILE, embed_definitions

_SENTENCES_FILE = Path(datagen.__file__).with_name("definitions.jsonl")


def _train_probe(arguments: Namespace) -> None:
    rows = [json.loads(line) for line in _SENTENCES_FILE.read_bytes().splitlines()]
    vectors = embed_definitions([(row["name"], row["sentence"]) for row in rows])
    labels = np.array([row["defines"] for row in rows])
    probe = LogisticRegression(alpha=0.01, max_iter=2000)
    folds = StratifiedKFold(shuffle=True, random_state=0)
    predictions = cross_val_predict(probe, vectors, labels, cv=folds, method="decision_function") > 0
    precision, recall = labels[predictions].mean(), predictions[labels].mean()
    print(f"{len(rows)} sentences, held out in turn: precision {precision:.2f}, recall {recall:.2f}")
    if arguments.install:
        probe.fit(vectors, labels)
        weights = [round(float(weight), 3) for weight in (*probe.coef_[0], *probe.intercept_)]
        write_atomically(WEIGHTS_FILE, json.dumps(weights).encode())


if __name__ == "__main__":
    parser = CommandParser(prog="python -m train.definitions", description="Fits and validates the definition probe.")
    parser.add_argument("--install", action="store_true", help="replace the weights that are bundled with the package")
    run_command(parser, _train_probe)
