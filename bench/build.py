"""Builds benchmark cases from git history."""

from pathlib import Path
from random import Random

from bench.cases import Case, write_rows
from configs.sources import Source
from datagen import history
from datagen.labelled_change import LabelledChange
from pipeline.errors import PeripheralError
from pipeline.storage.files import write_atomically


def build_cases(source: Source, output_directory: Path, limit: int) -> list[Case]:
    """Writes the cases of `source`, and its pages, under `output_directory`.

    The cases are up to `limit` merged changes, `limit` corrections and `limit` reverted corrections.
    """
    pages = source.read_pages()
    revisions = [revision for revision in history.read_revisions(source.root, source.commit) if revision.path in pages]
    if not revisions:
        raise PeripheralError(f"{source.name} has no commit that edits a Markdown page")
    Random(0).shuffle(revisions)
    corrections = [(revision, change) for revision in revisions for change in history.extract_corrections(revision)]
    merged = [(revision, history.build_merged_change(revision)) for revision in revisions[:limit]]
    selected = merged + corrections[: 2 * limit]
    cases = list({case["id"]: case for case in (_build_case(source, *pair) for pair in selected)}.values())
    for path, text in pages.items():
        write_atomically(output_directory / "bases" / source.name / path, text.encode())
    write_rows(output_directory / "cases" / f"{source.name}.jsonl", cases)
    return cases


def _build_case(source: Source, revision: history.PageRevision, labeled_change: LabelledChange) -> Case:
    return {
        "id": f"{source.name}/{labeled_change.category}/{labeled_change.id}",
        "task": "eval",
        "kb": source.name,
        "path": labeled_change.path,
        "category": labeled_change.category,
        "verdict": labeled_change.verdict,
        "commit": revision.commit,
        # The path of a local clone is meaningless on other machines and must not be published.
        "source": source.url if "://" in source.url else source.name,
        "licence": source.licence,
        "before": labeled_change.before,
        "after": labeled_change.after,
    }
