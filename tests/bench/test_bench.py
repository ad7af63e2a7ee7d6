import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support import ORIGINAL_TEXT, PAGE, accept_everything, assert_one_line_error, run_module, start_model_server

from bench.bases import build_labelled_change
from bench.cases import DATA_DIRECTORY, load_cases
from bench.licences import is_exportable
from bench.metrics import compute_calibration_error, compute_catch_rate, compute_confidence_interval
from bench.quality import compute_overlap
from pipeline.models.tasks import GATE


@pytest.fixture
def run_bench(tmp_path):
    def run_command(*arguments, check=True):
        """Return the parsed JSON output, or the completed process if `check` is false."""
        json_flag = ["--json"] if check else []
        result = run_module("bench", *arguments, *json_flag, cwd=tmp_path)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout) if check else result

    return run_command


def test_public_split_is_large_and_every_case_applies():
    cases = load_cases()
    assert len(cases) >= 700
    # A living case has several questions, each of which is scored.
    counts = Counter((case["task"], case["category"]) for case in cases for _ in case.get("questions", [case]))
    assert min(counts.values()) >= 15
    assert all(is_exportable(case["licence"]) for case in cases)
    assert all(build_labelled_change(case).verdict == case["verdict"] for case in cases if case["task"] == "eval")


def test_quality_reports_training_leakage_and_overlap_detects_copy(run_bench):
    assert run_bench("quality")["leakage"]["pages"] == 110
    assert compute_overlap([ORIGINAL_TEXT], {"copy": ORIGINAL_TEXT.upper()}) == {"copy": 1.0}


def test_heuristic_accuracy_stays_below_thresholds(run_bench):
    tasks = run_bench("run", "--model", "heuristic", "--tasks", "eval,gate")["tasks"]
    assert tasks["eval"]["accuracy"] < 0.5 and tasks["gate"]["accuracy"] < 0.8


def test_block_mode_serves_least_incorrect_text_within_token_budget(run_bench):
    metrics = run_bench("run", "--tasks", "pipeline", "--limit", "8")["tasks"]["pipeline"]
    assert (
        metrics["block_wrong_served"] < metrics["routed_only_wrong_served"] <= metrics["whole_base_wrong_served"] == 1
    )
    assert metrics["block_tokens"] <= 2000 < metrics["whole_base_tokens"]


def test_llm_run_reports_tokens_and_cost_and_sends_few_shot_examples(run_bench):
    with start_model_server(accept_everything) as (model_url, prompts):
        options = "--tasks", "gate", "--limit", "6", "--runs", "2", "--shots", "2", "--price", "1000", "10000"
        gate_metrics = run_bench("run", "--model", model_url, *options)["tasks"]["gate"]
    assert (gate_metrics["cases"], gate_metrics["accuracy_deviation"], gate_metrics["valid_replies"]) == (6, 0, 1)
    assert gate_metrics["accuracy"] == pytest.approx(1 / 3, abs=1e-3)
    assert gate_metrics["cost"] == pytest.approx(12 * 0.2)
    assert (gate_metrics["prompt_tokens"], gate_metrics["reply_tokens"]) == (150, 5)
    for messages in prompts:
        assert [message["role"] for message in messages] == ["system", "user", "assistant", "user", "assistant", "user"]
        assert all(message["content"].startswith("[GATE]") for message in messages[1::2])
        assert all(GATE.parse_reply(message["content"]) for message in messages[2::2])


def test_prompt_does_not_depend_on_case_severity(run_bench, tmp_path):
    case = next(case for case in load_cases() if case["task"] == "gate")
    del case["file"]
    with start_model_server(accept_everything) as (model_url, prompts):
        for severity in ("low", "high"):
            (tmp_path / "case.jsonl").write_text(json.dumps(case | {"severity": severity}) + "\n")
            run_bench("run", "--model", model_url, "--cases", "case.jsonl")
    low_prompt, high_prompt = prompts
    assert low_prompt == high_prompt


def test_unparsable_replies_score_zero_and_are_saved(run_bench, tmp_path):
    with start_model_server(lambda _: "accept") as (model_url, _):
        options = "--tasks", "eval,route,gate", "--limit", "4", "--out", "out"
        tasks = run_bench("run", "--model", model_url, *options)["tasks"]
    assert tasks["eval"]["accuracy"] == tasks["eval"]["valid_replies"] == tasks["gate"]["accuracy"] == 0
    assert json.loads((tmp_path / "out/predictions.jsonl").read_text().splitlines()[0])["raw"] == "accept"


def test_interrupted_run_resumes_without_repeating_requests(run_bench, tmp_path):
    with start_model_server(accept_everything) as (model_url, prompts):
        arguments = "run", "--model", model_url, "--tasks", "gate", "--limit", "6", "--out", "out"
        expected_accuracy = run_bench(*arguments)["tasks"]["gate"]["accuracy"]
        run_file, predictions_file = tmp_path / "out/run.json", tmp_path / "out/predictions.jsonl"
        run_file.write_text(run_file.read_text().replace('"finished": true', '"finished": false'))
        predictions_file.write_text("".join(predictions_file.read_text().splitlines(keepends=True)[:5])[:-20])
        assert run_bench(*arguments)["tasks"]["gate"]["accuracy"] == expected_accuracy
    assert len(prompts) == 6 + 2


def test_custom_system_class_is_scored_and_compared(run_bench, tmp_path):
    (tmp_path / "mine.py").write_text("class Silent:\n    def route(self, query, library):\n        return []\n")
    assert run_bench("run", "--model", "mine:Silent", "--tasks", "route", "--out", "a")["tasks"]["route"]["recall"] == 0
    run_bench("run", "--model", "embedding", "--out", "b")
    assert run_bench("compare", "a", "b")["tasks"]["route"]["low"] > 0


def test_cases_built_from_restricted_source_are_scored_but_not_exported(run_bench, uninitialized_base, tmp_path):
    uninitialized_base.write_pages({PAGE: ORIGINAL_TEXT.replace("answers", "awnsers")})
    uninitialized_base.commit_all()
    uninitialized_base.write_pages({PAGE: ORIGINAL_TEXT})
    uninitialized_base.commit_all("Fix a typo")
    source = {
        "name": "closed",
        "url": str(uninitialized_base.root),
        "commit": "HEAD",
        "licence": "CC-BY-NC-SA-4.0",
        "use": "measure",
    }
    (tmp_path / "sources.yaml").write_text(json.dumps({"sources": [source]}))
    assert run_bench("build", "--sources", "sources.yaml", "--out", "history") == {"cases": {"closed": 4}}
    metrics = run_bench("run", "--model", "heuristic", "--cases", "history/cases")["tasks"]["eval"]
    assert (metrics["accuracy"], metrics["caught_at_4pct_false_blocks"]) == (0.75, 0)

    split_summary = run_bench("split", "public", "--cases", "history/cases", DATA_DIRECTORY / "cases")
    assert split_summary == {"written": len(load_cases()), "held_back": {"CC-BY-NC-SA-4.0": 4}}
    exported_text = "".join(file.read_text() for file in (tmp_path / "public").rglob("*") if file.is_file())
    assert "orders database runs every night" not in exported_text and "CC-BY-NC" not in exported_text
    assert "company-handbook" in (tmp_path / "public/NOTICE").read_text()
    report = run_bench("run", "--model", "bm25", "--limit", "3", "--cases", "public/cases")
    assert report["tasks"]["route"]["cases"] == 3


@pytest.mark.parametrize(
    "spdx_expression, expected",
    [("MIT OR GPL-3.0-only", True), ("MIT AND CC-BY-SA-4.0", False), ("NOASSERTION", False),
     ("(MIT OR ISC) AND X", False), ("X AND (ISC OR MIT OR Y)", False)],
)  # fmt: skip
def test_is_exportable_evaluates_spdx_expressions(spdx_expression, expected):
    assert is_exportable(spdx_expression) == expected


def test_case_file_accepts_bom_and_crlf_and_error_names_invalid_line(run_bench, tmp_path):
    lines = (DATA_DIRECTORY / "cases/french-grammar/gate.jsonl").read_text().splitlines()[:3]
    shutil.copytree(DATA_DIRECTORY / "bases/french-grammar", tmp_path / "bases/french-grammar")
    (tmp_path / "own.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines))
    assert run_bench("run", "--model", "heuristic", "--cases", "own.jsonl")["tasks"]["gate"]["cases"] == 3
    (tmp_path / "own.jsonl").write_text(lines[0] + "\n" + lines[1].replace('"serve"', '"sevre"'))
    assert_one_line_error(run_bench("run", "--cases", "own.jsonl", check=False), "own.jsonl:2", "sevre")
    assert_one_line_error(run_bench("run", "--model", "missing.gguf", check=False), "missing.gguf")


def test_confidence_interval_widens_for_cases_correlated_by_page():
    is_correct = pd.Series([True] * 50 + [False] * 50)
    independent = compute_confidence_interval(is_correct, pd.Series(range(100)))
    clustered = compute_confidence_interval(is_correct, pd.Series(np.arange(100) // 25))
    assert clustered[0] < independent[0] < 0.5 < independent[1] < clustered[1]


def test_calibration_error_and_catch_rate_match_known_values():
    assert compute_calibration_error(np.array([0.95, 0.95]), np.array([1.0, 0.0])) == pytest.approx(0.45)
    assert compute_catch_rate(np.array([0.5, 0.955, 0.99]), np.arange(100) / 100) == pytest.approx(2 / 3)
