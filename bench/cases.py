"""Case files: reading, validating and sampling them."""

import gzip
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from random import Random
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from pipeline.errors import PeripheralError
from pipeline.markdown.words import truncate_text
from pipeline.storage.files import write_atomically

log = logging.getLogger(__name__)

Case = dict[str, Any]

DATA_DIRECTORY = Path(__file__).with_name("data")
SCHEMA_FILE = DATA_DIRECTORY / "case.schema.json"
TASKS = ("eval", "route", "gate", "staleness", "pipeline", "living", "placement", "grounding")
# The task of a case without a `task` key is inferred from the key of its expected answer.
_TASKS_BY_ANSWER_KEY = dict(
    zip(("verdict", "relevant", "decision", "touched", "commits", "steps", "action", "claim"), TASKS, strict=True)
)


def load_cases(paths: Sequence[Path] = ()) -> list[Case]:
    """Loads the case files in `paths`, searching directories recursively. The default is the bundled cases.

    Each case gets a `file` key with the path that it was read from.
    """
    cases: list[Case] = []
    for path in paths or [DATA_DIRECTORY / "cases"]:
        for file in sorted(path.rglob("*.jsonl*")) if path.is_dir() else [path]:
            rows = list(read_rows(file))
            if path.is_dir() and not any(_TASKS_BY_ANSWER_KEY.keys() & row.keys() for _, row in rows):
                log.warning("Skipped %s: it contains no case of a known task", file)
            else:
                cases += [_validate_case(row, file, line_number) for line_number, row in rows]
    if not cases:
        raise PeripheralError(f"no cases in {', '.join(map(str, paths))}")
    seen_ids = set()
    for case in cases:
        if case["id"] in seen_ids:
            raise PeripheralError(f"{case['file']}: duplicate case id {case['id']!r}")
        seen_ids.add(case["id"])
    return cases


def read_rows(file: Path) -> Iterator[tuple[int, Case]]:
    content = file.read_bytes()
    if file.suffix == ".gz":
        content = gzip.decompress(content)
    for line_number, line in enumerate(content.splitlines(), 1):
        if line.strip():
            try:
                row = json.loads(line.decode("utf-8-sig"))
            except ValueError as error:
                raise PeripheralError(f"{file}:{line_number}: not a line of UTF-8 JSON ({error})") from None
            if not isinstance(row, dict):
                raise PeripheralError(f"{file}:{line_number}: not a JSON object")
            yield line_number, row


def write_rows(file: Path, rows: Iterable[Case]) -> None:
    lines = (json.dumps({key: row[key] for key in row if key != "file"}, ensure_ascii=False) + "\n" for row in rows)
    write_atomically(file, "".join(lines).encode())


def sample_cases(cases: list[Case], limit: int | None) -> list[Case]:
    """A deterministic sample of up to `limit` cases per task, stratified by category."""
    groups: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in sorted(cases, key=lambda case: Random(case["id"]).random()):
        groups[case["task"]][case["category"]].append(case)
    interleaved = (filter(None, chain(*zip_longest(*by_category.values()))) for by_category in groups.values())
    selected_ids = {case["id"] for task_cases in interleaved for case in list(task_cases)[:limit]}
    return [case for case in cases if case["id"] in selected_ids]


def _validate_case(row: Case, file: Path, line_number: int) -> Case:
    task = next((task for key, task in _TASKS_BY_ANSWER_KEY.items() if key in row), None)
    defaults = {"id": f"{file.name}:{line_number}", "task": task, "category": row.get("kind", "uncategorised")}
    if "evidence" in row and "label" in row:
        # WiCE format: a claim with inline source text. Only the label `supported` counts as supported.
        defaults |= {"kb": "inline", "category": row["label"], "supported": row["label"] == "supported"}
    case = defaults | {"source": file.name, "licence": "NOASSERTION"} | row
    if error := best_match(_load_validator().iter_errors(case)):
        raise PeripheralError(f"{file}:{line_number}: {error.json_path}: {truncate_text(error.message, 160)}")
    return case | {"file": str(file)}


@cache
def _load_validator() -> Draft202012Validator:
    return Draft202012Validator(json.loads(SCHEMA_FILE.read_bytes()))
