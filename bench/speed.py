"""Times Peripheral and its baselines in the same run. Only the ratios are comparable across machines."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from unittest import mock

import anyio
from mcp import Client, StdioServerParameters

from bench.bases import build_labelled_change, load_pages
from bench.cases import Case, sample_cases
from bench.repository import create_temporary_base
from bench.systems import make_system
from bench.tasks import Row, run_eval
from datagen.questions import generate_question
from pipeline.errors import ModelError, PeripheralError
from pipeline.judge.default import prepare_models
from pipeline.models.embedded.registry import EMBEDDER
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.storage.paths import get_cache_directory
from pipeline.systems.interface import System

Measurements = dict[str, float]

EXECUTABLE = str(Path(sys.executable).with_name("peripheral"))
_QUERY_COUNT = 15
_BASELINE_CALL_COUNT = 15


def time_reading(base_path: Path) -> Measurements:
    """Median durations in seconds. `init` is timed with the models already converted and an empty embedding cache."""
    pages = load_pages(base_path)
    queries = generate_queries(pages)
    prepare_models()
    models_directory = EMBEDDER.ensure_converted().parent
    with create_temporary_base(pages) as root:
        cache_directory = root.with_name("cache")
        cache_directory.mkdir()
        (cache_directory / models_directory.relative_to(get_cache_directory())).symlink_to(models_directory)
        qmd_environment = {"XDG_CACHE_HOME": str(cache_directory), "XDG_CONFIG_HOME": str(cache_directory)}
        with mock.patch.dict(os.environ, PERIPHERAL_CACHE=str(cache_directory), **qmd_environment):

            def time_command(*command: str) -> float:
                return measure_seconds(lambda: subprocess.run(command, cwd=root, check=True, capture_output=True))

            measurements = {"pages": len(pages), "init": time_command(EXECUTABLE, "init")}
            measurements["git_status"] = statistics.median(time_command("git", "status") for _ in queries)
            time_command(EXECUTABLE, "status")
            measurements["help"] = statistics.median(time_command(EXECUTABLE, "--help") for _ in queries)
            measurements["one_shot_query"] = statistics.median(
                time_command(EXECUTABLE, "query", "--", query) for query in queries
            )
            measurements["warm_mcp_query"] = anyio.run(_time_mcp_queries, root, queries)
            if qmd_executable := shutil.which("qmd"):
                measurements["qmd_index"] = time_command(qmd_executable, "collection", "add", ".", "--name", "base")
                measurements["qmd_search"] = statistics.median(
                    time_command(qmd_executable, "search", query) for query in queries
                )
    ratios = [("warm_mcp_query", "git_status"), ("one_shot_query", "git_status")]
    ratios += [("warm_mcp_query", "qmd_search"), ("init", "qmd_index")] if qmd_executable else []
    return measurements | {
        f"{numerator} / {denominator}": measurements[numerator] / measurements[denominator]
        for numerator, denominator in ratios
    }


def time_judging(cases: list[Case], baseline: str | None) -> Measurements:
    """Seconds per change, without a cache. `baseline` is called once per change and generates its full JSON reply."""
    cases = [case for case in cases if case["task"] == "eval"]
    if not cases:
        raise PeripheralError("timing the judge requires at least one case of the eval task")
    largest_case = max(cases, key=lambda case: len(build_labelled_change(case).build_change().content_edit_indices))
    default_system = make_system("default")
    sample = sorted(Random(0).sample(cases, min(len(cases), 150)), key=lambda case: case["kb"])
    measurements = {
        "median_change": statistics.median(_time_eval_cases(default_system, sample)),
        "largest_change": _time_eval_cases(default_system, [largest_case])[0],
    }
    measurements["largest_change_edits"] = len(build_labelled_change(largest_case).build_change().content_edit_indices)
    if sys.platform == "linux":
        import resource

        measurements["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if baseline:
        # A mixed change would be judged again edit by edit, which takes more than one call.
        single_edit_cases = [
            case for case in sample if len(build_labelled_change(case).build_change().content_edit_indices) == 1
        ]
        baseline_seconds = statistics.median(
            _time_eval_cases(make_system(baseline), sample_cases(single_edit_cases, _BASELINE_CALL_COUNT))
        )
        measurements["baseline_call"] = baseline_seconds
        measurements["baseline_call / median_change"] = baseline_seconds / measurements["median_change"]
        measurements["largest_change / baseline_call"] = measurements["largest_change"] / baseline_seconds
    return measurements


def _time_eval_cases(system: System, cases: Iterable[Case]) -> list[float]:
    durations = []
    for case in cases:
        row: Row = {}
        try:
            run_eval(system, case, row, use_vectors=False)
        except ModelError as error:
            if error.affects_all_inputs:
                raise
        durations.append(row["seconds"])
    return durations


def generate_queries(pages: dict[str, str]) -> list[str]:
    rng = Random(0)
    corpus = InMemoryCorpus({path: pages[path] for path in rng.sample(sorted(pages), min(len(pages), 200))})
    paths = rng.choices(sorted(corpus.pages), k=10 * _QUERY_COUNT)
    questions = (generate_question(corpus, path, "detail", rng) for path in paths)
    return [f"How do I {question}" for question in questions if question][:_QUERY_COUNT] or ["How do I start?"]


async def _time_mcp_queries(root: Path, queries: list[str]) -> float:
    server = StdioServerParameters(command=EXECUTABLE, args=["mcp", "--kb", str(root)], env=dict(os.environ))
    durations = []
    async with Client(server) as client:
        for query in ["warm up", *queries]:
            start = time.perf_counter()
            if (await client.call_tool("peripheral_query", {"query": query})).is_error:
                raise PeripheralError("the MCP tool peripheral_query returned an error")
            durations.append(time.perf_counter() - start)
    return statistics.median(durations[1:])


def measure_seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
