"""Labelled changes from git history: merged changes, and corrections in both directions."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from rapidfuzz.distance import Levenshtein

from datagen.labelled_change import LabelledChange, build_bad_change, build_good_change
from pipeline.errors import UnreadablePageError
from pipeline.judge.edits import Change, Edit
from pipeline.judge.lexical_features import get_visible_text
from pipeline.judge.token_diff import diff_tokens
from pipeline.storage import git
from pipeline.storage.page_tree import decode_page, is_page_path, normalize_page_path

_CORRECTION_SUBJECT_PATTERN = re.compile(
    r"typo|spell|gramma|coquille|orthograph|faute|missing word|duplicated? word", re.I
)
# Without these limits, a commit that modifies every page would dominate the sample.
_MAX_PAGES_PER_COMMIT = 3
_MAX_CORRECTIONS_PER_PAGE = 3


@dataclass(frozen=True)
class PageRevision:
    commit: str
    subject: str
    path: str
    before: str
    after: str


def read_revisions(root: Path, head: str = "HEAD", max_commits: int = 2000) -> Iterator[PageRevision]:
    """Yields the modifications of pages under `root`, newest first."""
    options = "--raw", "-z", "--no-abbrev", "--relative", "--no-merges", "--no-renames", "--diff-filter=M"
    log_output = git.run_git(
        root, "log", *options, f"-{max_commits}", "--format=%x01%H %s", git.resolve_commit(root, head), "--", "."
    )
    selected = []
    for entry in os.fsdecode(log_output).split("\x01")[1:]:
        header, *fields = entry.split("\0")
        commit, _, subject = header.partition(" ")
        files = [
            (path, *metadata.split()[2:4])
            for metadata, path in zip(fields[::2], fields[1::2], strict=False)
            if is_page_path(path)
        ]
        sampled_files = Random(commit).sample(files, min(len(files), _MAX_PAGES_PER_COMMIT))
        selected += [(commit, subject, *file) for file in sampled_files]
    blobs = git.read_objects(root, (blob for *_, old_blob, new_blob in selected for blob in (old_blob, new_blob)))
    for commit, subject, path, old_blob, new_blob in selected:
        try:
            if old_blob != new_blob:
                yield PageRevision(
                    commit,
                    subject,
                    normalize_page_path(path),
                    decode_page(path, blobs[old_blob]),
                    decode_page(path, blobs[new_blob]),
                )
        except UnreadablePageError:
            continue


def build_merged_change(revision: PageRevision) -> LabelledChange:
    return build_good_change(revision.path, "merged", revision.before, revision.after)


def extract_corrections(revision: PageRevision) -> Iterator[LabelledChange]:
    """Yields each small edit in isolation, and then its inverse, if the commit subject indicates a correction."""
    if not _CORRECTION_SUBJECT_PATTERN.search(revision.subject):
        return
    change = Change(revision.path, revision.before, revision.after)
    correction_indices = [index for index in change.content_edit_indices if _is_small_correction(change.edits[index])]
    # In a commit that also rewords, a small edit may be stylistic rather than a correction.
    if len(correction_indices) >= 0.7 * len(change.content_edit_indices):
        for index in correction_indices[:_MAX_CORRECTIONS_PER_PAGE]:
            corrected = change.apply_edits({index})
            yield build_good_change(revision.path, "correction", revision.before, corrected)
            yield build_bad_change(revision.path, "undone_correction", corrected, revision.before)


def _is_small_correction(edit: Edit) -> bool:
    old, new = get_visible_text(edit.old_text), get_visible_text(edit.new_text)
    token_diff = diff_tokens(old, new)
    removed, inserted = (
        "".join(filter(str.isalpha, tokens)).casefold() for tokens in (token_diff.removed, token_diff.inserted)
    )
    is_prose = edit.kind == "replace" and edit.first_unit.kind not in ("code", "front_matter")
    return is_prose and len(token_diff.replacements) <= 2 and 0 < Levenshtein.distance(removed, inserted) <= 4
