"""`make bench`: runs KMA-Bench on the exported GGUF and saves the scores for the model card."""

import subprocess
import sys

from configs.run import Run, compute_fingerprint, read_json
from export.card import write_model_card
from export.stage import require_export
from export.tables import format_benchmark_table
from pipeline.errors import PeripheralError
from pipeline.storage.files import write_atomically


def build_benchmark_arguments(run: Run) -> list[str]:
    limit = run.profile.bench_limit
    return [
        "run",
        "--model",
        str(run.gguf_file),
        "--tasks",
        ",".join(run.profile.data.counts),
        *(["--limit", str(limit)] if limit else []),
    ]


def benchmark_model(run: Run) -> None:
    export_fingerprint = require_export(run)
    arguments = build_benchmark_arguments(run)
    report = run_bench_command(*arguments, "--json")
    report_file = run.benchmark.directory / "report.json"
    run.benchmark.begin_writing()
    write_atomically(report_file, report)
    run.benchmark.write_record(
        compute_fingerprint(export_fingerprint, arguments), [report_file], export=export_fingerprint
    )
    write_model_card(run, run.export.load_record())
    print(format_benchmark_table(read_json(report_file)), f"The full report is {report_file}", sep="\n")


def run_bench_command(*arguments: str) -> bytes:
    result = subprocess.run([sys.executable, "-m", "bench", *arguments], stdout=subprocess.PIPE)
    if result.returncode:
        raise PeripheralError(f"`python -m bench {arguments[0]}` failed with exit status {result.returncode}")
    return result.stdout
