"""`python -m train.judge`: rebuilds the bundled weights of the default judge."""

import json
import logging
import shutil
from argparse import Namespace
from pathlib import Path
from random import Random

from configs.sources import DEFAULT_SOURCES_FILE, load_sources
from datagen.bundled import load_corrections, load_fact_sets, load_instruction_sets
from datagen.judge_cases import JudgeBase, generate_judge_cases
from datagen.vitaminc import load_revision_claims
from pipeline.cli.arguments import CommandParser, configure_logging, run_command
from pipeline.errors import build_missing_extra_error
from pipeline.judge.head import HEAD_FILE
from pipeline.judge.ngram_model import NGRAM_FILE
from pipeline.judge.page_form import PAGE_FORM_FILE
from pipeline.judge.reader import ADAPTER_BASES, SCREENER_FILE, WEIGHTS_DIRECTORY, Reader
from pipeline.judge.reader_encoding import encode_reader_input
from pipeline.models.embedded.convert import download_model
from pipeline.models.embedded.tokenizer import load_tokenizer
from train.judge.fact_samples import (
    build_correction_samples,
    build_fact_samples,
    build_instruction_samples,
    build_revision_samples,
)
from train.judge.featurize import FeaturizedCase, featurize_cases
from train.judge.samples import ReaderSample, build_case_samples
from train.judge.sentence_samples import build_sentence_samples
from train.judge.validation import validate_instructions

logger = logging.getLogger("train")

_SEED = 0


def _build_parser() -> CommandParser:
    parser = CommandParser(
        prog="python -m train.judge", description="Fits the default judge's head, and with --reader its adapters."
    )
    parser.add_argument("--sources", type=Path, metavar="FILE", help="default: configs/sources.yaml")
    parser.add_argument("--reader", action="store_true", help="fine-tune the reader first; resumes from a checkpoint")
    parser.add_argument("--vitaminc", type=Path, metavar="FILE", help="default: download VitaminC's training split")
    parser.add_argument("--out", type=Path, default=Path("runs/judge"), metavar="DIR", help="default: runs/judge")
    parser.add_argument("--install", action="store_true", help="replace the package's weights with the result")
    return parser


def _build_reader_samples(bases: list[JudgeBase], vitaminc_file: Path | None) -> list[ReaderSample]:
    samples: list[ReaderSample] = []
    for base in bases:
        logger.info("Building the reader's samples from %s", base.name)
        samples += build_case_samples(base.corpus, [case for case in base.cases if not case.is_for_head], Random(_SEED))
        samples += build_sentence_samples(base, Random(_SEED))
    rng, fact_sets = Random(_SEED), load_fact_sets()
    samples += build_fact_samples(fact_sets, rng)
    samples += build_instruction_samples(load_instruction_sets())
    samples += build_revision_samples(load_revision_claims(vitaminc_file), rng)
    return [*samples, *build_correction_samples(list(load_corrections()), fact_sets, rng)]


def _train_adapters(samples: list[ReaderSample], output_directory: Path) -> None:
    from train.judge.adapter import RECIPES, train_adapter

    for file_name, base_model in ADAPTER_BASES.items():
        model_directory = download_model(base_model)
        tokenizer = load_tokenizer(str(model_directory / base_model.tokenizer_file_name))
        encoded_samples = [
            encoded_sample
            for sample in samples
            for encoded_sample in [
                (*encode_reader_input(tokenizer, sample.reader_input, file_name == SCREENER_FILE), sample.classes)
            ]
            * sample.repeat_count
        ]
        train_adapter(encoded_samples, model_directory, RECIPES[file_name], output_directory / file_name, _SEED)


def _train_judge(arguments: Namespace) -> None:
    try:
        from train.judge.fit import ABLATIONS, fit_head
        from train.judge.ngram_model import fit_ngram_model
        from train.judge.page_form import fit_page_form
    except ImportError:
        raise build_missing_extra_error("train", "Training the judge") from None

    configure_logging("train", "pipeline")
    output_directory: Path = arguments.out
    bases = list(generate_judge_cases(load_sources(arguments.sources or DEFAULT_SOURCES_FILE), _SEED))
    output_directory.mkdir(parents=True, exist_ok=True)
    if arguments.reader:
        _train_adapters(_build_reader_samples(bases, arguments.vitaminc), output_directory)
    else:
        for file_name in ADAPTER_BASES:
            shutil.copyfile(WEIGHTS_DIRECTORY / file_name, output_directory / file_name)
    fit_ngram_model([(base.name, base.corpus.pages) for base in bases], output_directory, Random(_SEED))
    page_form_metrics = fit_page_form(bases, output_directory, Random(_SEED))
    featurized_cases: list[FeaturizedCase] = []
    reader = Reader(output_directory)
    for base in bases:
        logger.info("Extracting features for the cases of %s", base.name)
        featurized_cases += featurize_cases(base.corpus, [case for case in base.cases if case.is_for_head], reader)
    results = {ablation: fit_head(featurized_cases, prefixes) for ablation, prefixes in ABLATIONS.items()}
    head = results["all signals"][0]
    head.save(output_directory)
    metrics_by_ablation = {ablation: metrics for ablation, (_, metrics) in results.items()}
    thresholds = {name: value for name, value in vars(head).items() if name.endswith("_from")}
    report = thresholds | {
        "page_form": page_form_metrics,
        "instructions": validate_instructions(reader, head),
        "signals": metrics_by_ablation,
    }
    (output_directory / "validation.json").write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    for ablation, metrics in metrics_by_ablation.items():
        print(f"{ablation}: {metrics['written']['right']:.2f} of written changes right")
    if arguments.install:
        for file_name in (*ADAPTER_BASES, HEAD_FILE, NGRAM_FILE, PAGE_FORM_FILE):
            shutil.copyfile(output_directory / file_name, WEIGHTS_DIRECTORY / file_name)
    print(f"Wrote {output_directory}" + (f" and {WEIGHTS_DIRECTORY}" if arguments.install else ""))


if __name__ == "__main__":
    run_command(_build_parser(), _train_judge)
