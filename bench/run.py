"""Runs cases through a system, and saves each prediction immediately so that an interrupted run can resume."""

import json
import logging
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from bench.cases import Case, load_cases, sample_cases
from bench.end_to_end import run_pipeline
from bench.living import run_living
from bench.systems import get_supported_tasks, make_system, needs_vectors
from bench.tasks import Row, run_eval, run_gate, run_grounding, run_placement, run_route, run_staleness
from configs.run_metadata import collect_run_metadata
from pipeline.errors import ModelError, PeripheralError
from pipeline.models.spec import parse_model
from pipeline.progress import create_progress_bar
from pipeline.storage.files import compute_hash, write_atomically
from pipeline.systems.interface import System
from pipeline.systems.llm import Usage

log = logging.getLogger(__name__)

RUN_FILE, PREDICTIONS_FILE = "run.json", "predictions.jsonl"
_RUNNERS_BY_TASK = {
    "eval": run_eval,
    "route": run_route,
    "gate": run_gate,
    "staleness": run_staleness,
    "pipeline": run_pipeline,
    "living": run_living,
    "placement": run_placement,
    "grounding": run_grounding,
}


@dataclass(frozen=True)
class RunConfig:
    """Prices are per million tokens."""

    model: str
    tasks: tuple[str, ...] = ()
    cases: tuple[Path, ...] = ()
    limit: int | None = None
    runs: int = 1
    shots: int = 0
    brief: bool = False
    cascade: bool = False
    prompt_price: float = 0.0
    reply_price: float = 0.0


def run_benchmark(config: RunConfig, output_directory: Path | None = None) -> Path:
    """Returns the directory of the finished run. An unfinished run with the same `config` and cases is resumed."""
    supported_tasks = get_supported_tasks(config.model)
    if unsupported_tasks := set(config.tasks) - set(supported_tasks):
        raise PeripheralError(
            f"{config.model} has no task {min(unsupported_tasks)!r}; its tasks are {', '.join(supported_tasks)}"
        )
    tasks = config.tasks or supported_tasks
    cases = sample_cases([case for case in load_cases(config.cases) if case["task"] in tasks], config.limit)
    if not cases:
        raise PeripheralError(f"no cases for the tasks {', '.join(tasks)}")
    system = make_system(config.model, config.cascade, config.brief, config.shots)
    # Results are shared, so they omit the directories of file paths and the credentials of server URLs.
    model_path = Path(config.model)
    model_name = parse_model(config.model).display_name
    public_config = asdict(replace(config, model=model_name)) | {"cases": [path.name for path in config.cases]}
    metadata = collect_run_metadata()
    model_mtime = model_path.exists() and model_path.stat().st_mtime_ns
    run_key = compute_hash(f"{config} {metadata['commit']} {model_mtime} {cases}")
    model_slug = re.sub(r"[^\w.]+", "-", model_name)[-60:].strip("-.")
    output_directory = output_directory or Path("runs", "bench", f"{model_slug}-{run_key[:8]}")
    output_directory.mkdir(parents=True, exist_ok=True)
    record = {"key": run_key, "config": public_config, **metadata, "finished": False}
    try:
        with FileLock(output_directory / ".lock", timeout=0):
            completed = _resume_run(output_directory, run_key)
            write_atomically(output_directory / RUN_FILE, json.dumps(record, indent=1).encode())
            pending = [
                (run_index, case)
                for run_index in range(config.runs)
                for case in cases
                if (run_index, case["id"]) not in completed
            ]
            with (
                (output_directory / PREDICTIONS_FILE).open("a") as predictions_file,
                create_progress_bar("Scoring", len(pending), "case") as progress_bar,
            ):
                for run_index, case in pending:
                    row = {"run": run_index} | _score_case(system, case, config)
                    print(json.dumps(row), file=predictions_file, flush=True)
                    progress_bar.update()
            write_atomically(output_directory / RUN_FILE, json.dumps(record | {"finished": True}, indent=1).encode())
    except Timeout:
        raise PeripheralError(f"another run is writing to {output_directory}") from None
    return output_directory


def _resume_run(output_directory: Path, run_key: str) -> set[tuple[int, str]]:
    """Returns the (run index, case id) of each prediction kept from an unfinished run."""
    run_file = output_directory / RUN_FILE
    predictions_file = output_directory / PREDICTIONS_FILE
    previous_record = json.loads(run_file.read_bytes()) if run_file.exists() else {"key": run_key}
    if previous_record.get("key") != run_key and predictions_file.exists():
        raise PeripheralError(f"{output_directory} contains a different run; choose another --out, or delete it")
    can_resume = predictions_file.exists() and not previous_record.get("finished")
    # A killed process may have left an incomplete last line.
    complete_lines = predictions_file.read_bytes().rpartition(b"\n")[0] if can_resume else b""
    write_atomically(predictions_file, complete_lines + b"\n" if complete_lines else b"")
    rows = [json.loads(line) for line in complete_lines.splitlines()]
    if rows:
        log.info("Resuming after %d predictions", len(rows))
    return {(row["run"], row["id"]) for row in rows}


def _score_case(system: System, case: Case, config: RunConfig) -> Row:
    row: Row = {key: case[key] for key in ("id", "task", "kb", "category")}
    first_change = (case.get("changes") or case.get("commits", [[]])[0] or [{}])[0]
    page = case.get("path") or first_change.get("path") or (case.get("relevant") or [case["id"]])[0]
    row |= {"page": f"{case['kb']}/{page}", "right": False, "valid": True}
    usage: Usage = getattr(system, "usage", Usage())
    usage_before = replace(usage)
    try:
        _RUNNERS_BY_TASK[case["task"]](system, case, row, needs_vectors(config.model))
    except ModelError as error:
        if error.affects_all_inputs:
            raise
        row |= {"valid": False, "answer": "unjudged", "decision": "block", "risk": 1.0}
        row |= {"error": str(error), "raw": getattr(error, "raw_reply", None)}
    except PeripheralError as error:
        raise PeripheralError(f"{case['file']}: case {case['id']}: {error}") from None
    usage_delta = {name: count - getattr(usage_before, name) for name, count in asdict(usage).items()}
    cost = (usage_delta["prompt_tokens"] * config.prompt_price + usage_delta["reply_tokens"] * config.reply_price) / 1e6
    return row | usage_delta | {"cost": cost} if any(usage_delta.values()) else row
