"""The command handlers of `python -m bench`, which `bench.__main__` looks up as `handle_<command>_command`."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bench.bases import load_pages
from bench.build import build_cases
from bench.cases import DATA_DIRECTORY, load_cases
from bench.demo import run_demo
from bench.docs import update_tables
from bench.drift import DISABLED_GATES, HallucinatingCurator, measure_drift
from bench.quality import measure_agreement, measure_leakage
from bench.report import SavedRun, compare_runs
from bench.run import RunConfig, run_benchmark
from bench.split import write_split
from bench.tables import build_published_tables, format_markdown_table
from configs.run_metadata import collect_run_metadata
from configs.sources import DEFAULT_SOURCES_FILE, load_sources
from pipeline.errors import PeripheralError
from pipeline.write.concepts.embedded_curator import EmbeddedCurator

log = logging.getLogger(__name__)

# The JSON value, the plain text, and whether a check failed.
CommandOutput = tuple[Any, str, bool]


def handle_run_command(arguments: Namespace) -> CommandOutput:
    config = RunConfig(
        model=arguments.model,
        tasks=tuple(filter(None, arguments.tasks.split(","))),
        cases=tuple(arguments.cases),
        limit=arguments.limit,
        runs=arguments.runs,
        shots=arguments.shots,
        brief=arguments.brief,
        cascade=arguments.cascade,
        prompt_price=arguments.price[0],
        reply_price=arguments.price[1],
    )
    run_directory = run_benchmark(config, arguments.out)
    log.info("Saved in %s", run_directory)
    return handle_report_command(Namespace(directory=run_directory))


def handle_report_command(arguments: Namespace) -> CommandOutput:
    saved_run = SavedRun.load(arguments.directory)
    return saved_run.to_json(), saved_run.format_text(), False


def handle_compare_command(arguments: Namespace) -> CommandOutput:
    table = compare_runs(*map(SavedRun.load, arguments.directories))
    return {"tasks": table.set_index("task").to_dict("index")}, table.to_string(index=False), False


def handle_tables_command(arguments: Namespace) -> CommandOutput:
    changed_files = list(map(str, update_tables(Path("docs"), build_published_tables(Path("results")))))
    return {"changed": changed_files}, f"Changed: {', '.join(changed_files) or 'nothing'}", False


def handle_build_command(arguments: Namespace) -> CommandOutput:
    sources_file = arguments.sources or DEFAULT_SOURCES_FILE
    sources = {source.name: source for source in load_sources(sources_file)}
    names = arguments.names or [name for name, source in sources.items() if source.use == "measure"]
    if not names or set(names) - sources.keys():
        raise PeripheralError(f"NAME must be one or more of the sources in {sources_file}: {', '.join(sources)}")
    case_counts = {name: len(build_cases(sources[name], arguments.out, arguments.limit)) for name in names}
    lines = [f"{name}: {count} cases" for name, count in case_counts.items()]
    return {"cases": case_counts}, "\n".join([*lines, f"Score them with --cases {arguments.out / 'cases'}"]), False


def handle_split_command(arguments: Namespace) -> CommandOutput:
    written_count, excluded_counts = write_split(load_cases(arguments.cases), arguments.directory)
    lines = [
        f"Held back {count} cases: {license_id} is not on the allow-list"
        for license_id, count in excluded_counts.items()
    ]
    text = "\n".join([f"Wrote {written_count} cases to {arguments.directory}", *lines])
    return {"written": written_count, "held_back": excluded_counts}, text, False


def handle_quality_command(arguments: Namespace) -> CommandOutput:
    cases = load_cases(arguments.cases)
    results = {"leakage": measure_leakage(cases), **measure_agreement(cases)}
    lines = (
        f"{name}: " + ", ".join(f"{key} {value:g}" for key, value in metrics.items())
        for name, metrics in results.items()
    )
    has_leakage = bool(results["leakage"]["pages_over_limit"] or results["leakage"]["cases_mostly_seen"])
    return results, "\n".join(lines), has_leakage


def handle_speed_command(arguments: Namespace) -> CommandOutput:
    """With no options, times both judging and reading on the bundled data."""
    # Deferred, because it imports mcp.
    from bench.speed import time_judging, time_reading

    is_judging_requested = bool(arguments.baseline or arguments.cases)
    results: dict[str, dict[str, float]] = {}
    if is_judging_requested or not arguments.kb:
        results["judging"] = time_judging(load_cases(arguments.cases), arguments.baseline)
    for base in arguments.kb or ([] if is_judging_requested else [DATA_DIRECTORY / "bases" / "company-handbook"]):
        results[base.name.partition(".")[0]] = time_reading(base.absolute())
    lines = [
        f"{section:16}  {name:32}  {value:.4g}"
        for section, metrics in results.items()
        for name, value in metrics.items()
    ]
    return results | {"origin": collect_run_metadata()}, "\n".join(lines), False


def handle_demo_command(arguments: Namespace) -> CommandOutput:
    transcript = run_demo()
    return {"transcript": transcript}, transcript, False


def handle_drift_command(arguments: Namespace) -> CommandOutput:
    rows = [
        {"model": name, "gates": not disabled_gates} | counts
        for name, curator in (("inventor", HallucinatingCurator()), ("default", EmbeddedCurator()))
        for disabled_gates in ([], list(DISABLED_GATES))
        for counts in measure_drift(load_pages(arguments.base), curator, arguments.generations, disabled_gates)
    ]
    text = format_markdown_table(list(rows[0]), (list(row.values()) for row in rows))
    return {"generations": rows}, text, any(row["gates"] and row["without_a_source"] for row in rows)


def handle_timings_command(arguments: Namespace) -> CommandOutput:
    # Deferred, because it imports mcp.
    from bench.timings import measure_timings

    timings = {base.name.partition(".")[0]: measure_timings(load_pages(base)) for base in arguments.bases}
    table = pd.concat({name: pd.DataFrame(base_timings).T for name, base_timings in timings.items()}, axis=1)
    return timings, (1000 * table).to_string(float_format="{:.0f}".format, na_rep=""), False
