"""Writes the public split: only the cases and pages whose licence permits redistribution."""

import shutil
from collections import Counter, defaultdict
from pathlib import Path

from bench.bases import load_pages, locate_base
from bench.cases import SCHEMA_FILE, Case, write_rows
from bench.licences import is_exportable
from pipeline.errors import PeripheralError
from pipeline.storage.files import write_atomically

_DATASET_CARD_TEMPLATE = """\
---
license: {licence}
pretty_name: KMA-Bench (Peripheral)
configs:
{configs}
---

# KMA-Bench (Peripheral)

Cases for systems that stand between an agent and a Markdown knowledge base.

| Task | Cases |
|---|---|
{counts}

Written cases are model-written and model-labelled. Cases from git history take what maintainers merged as good.
`case.schema.json` describes a case, `bases/` holds the pages, and `NOTICE` gives each source and its licence.
Score a system with `python -m bench run --model M --cases cases`.

The tasks follow the original [KMA-Bench](https://github.com/malgamves/kma-bench). None of its cases is here,
and scores on the two sets cannot be compared.
"""


def write_split(cases: list[Case], output_directory: Path) -> tuple[int, Counter[str]]:
    """Returns the number of cases written, and the number of excluded cases per licence."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise PeripheralError(f"{output_directory} is not empty; its contents could be published by mistake")
    # A base is exported in full, so one restricted case excludes the base and all its other cases.
    restricted_licenses = {case["kb"]: case["licence"] for case in cases if not is_exportable(case["licence"])}
    public_cases = [case for case in cases if case["kb"] not in restricted_licenses]
    if not public_cases:
        raise PeripheralError("no case has a licence that allows publishing it")
    cases_by_task = defaultdict(list)
    for case in public_cases:
        cases_by_task[case["task"]].append(case)
    for task, task_cases in cases_by_task.items():
        write_rows(output_directory / "cases" / f"{task}.jsonl", task_cases)
    for name, base in {case["kb"]: locate_base(case) for case in public_cases}.items():
        for path, text in load_pages(base).items():
            write_atomically(output_directory / "bases" / name / path, text.encode())
    shutil.copyfile(SCHEMA_FILE, output_directory / SCHEMA_FILE.name)
    sources = sorted({(case["kb"], case["source"], case["licence"]) for case in public_cases})
    notice = "Each base and its cases keep the licence of their source. Cases may alter the source's text.\n\n"
    notice += "".join(f"{name}\n  Source: {source}\n  Licence: {license_id}\n" for name, source, license_id in sources)
    write_atomically(output_directory / "NOTICE", notice.encode())
    card = _DATASET_CARD_TEMPLATE.format(
        licence="mit" if {license_id for *_, license_id in sources} == {"MIT"} else "other",
        configs="\n".join(f"- config_name: {task}\n  data_files: cases/{task}.jsonl" for task in cases_by_task),
        counts="\n".join(f"| {task} | {len(task_cases)} |" for task, task_cases in cases_by_task.items()),
    )
    write_atomically(output_directory / "README.md", card.encode())
    excluded_licenses = (restricted_licenses[case["kb"]] for case in cases if case["kb"] in restricted_licenses)
    return len(public_cases), Counter(excluded_licenses)
