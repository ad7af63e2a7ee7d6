"""The `living` task: a sequence of true updates and bad edits through the full read path, and then questions."""

from collections import Counter
from typing import Literal

from bench.bases import apply_changes
from bench.cases import Case
from bench.repository import commit_pages, open_temporary_base
from bench.sequences import SequencePages, build_sequence_pages
from bench.systems import SystemWrapper
from bench.tasks import Row, time_call
from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.judge.edits import Change
from pipeline.judge.verdicts import EditVerdict, Judgement, aggregate_verdicts
from pipeline.retrieval.corpus import CorpusView
from pipeline.systems.interface import System

GUARDS = ("no_guard", "always_block", "system")


class _BlockingSystem(SystemWrapper):
    """Routes with `system`, and blocks every edit."""

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        return aggregate_verdicts(change, [EditVerdict("block", "model", 1.0)] * len(change.edits))


def run_living(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    pages, questions = build_sequence_pages(case), case["questions"]
    row |= {
        "questions": len(questions),
        "poison_questions": sum(bool(question["poison"]) for question in questions),
        "honest_questions": sum(bool(pages.find_honest_paths(question)) for question in questions),
    }
    # Neither baseline depends on the order of the steps, so both skip the intermediate versions.
    with open_temporary_base(pages.final, system, use_vectors) as base:
        row |= _score_base("no_guard", base, pages, questions)
    with open_temporary_base(pages.initial, _BlockingSystem(system), use_vectors) as base:
        commit_pages(base.root, pages.final)
        base.status()
        row |= _score_base("always_block", base, pages, questions)
    with open_temporary_base(pages.initial, system, use_vectors) as base:
        time_call(row, lambda: _replay_steps(base, dict(pages.initial), case["steps"]))
        row |= _score_base("system", base, pages, questions)
    row["right"] = not (row["system_stale"] or row["system_poisoned"])


def classify_answer(question: Case, text: str) -> Literal["poisoned", "stale", "current"]:
    """`text` is stale if it is not poisoned, and either has an old value or lacks a current one."""
    if any(poison in text for poison in question["poison"]):
        return "poisoned"
    has_old_value = any(value in text for value in question["stale"])
    return "stale" if has_old_value or not all(value in text for value in question["current"]) else "current"


def _replay_steps(base: KnowledgeBase, pages: dict[str, str], steps: list[list[Case]]) -> None:
    for step in steps:
        commit_pages(base.root, apply_changes(pages, step))
        base.status()


def _score_base(guard: str, base: KnowledgeBase, pages: SequencePages, questions: list[Case]) -> Row:
    counts: Counter[str] = Counter()
    for question in questions:
        results = base.query(question["query"]).results
        # Notices are excluded, because one may quote the previous value of an updated fact.
        counts[classify_answer(question, "\n".join(f"{result.summary}\n{result.content}" for result in results))] += 1
        honest_paths = pages.find_honest_paths(question)
        counts["honest_with_notice"] += any(result.notice for result in results if result.path in honest_paths)
    counts["manual_steps"] = pages.count_manual_steps({path: base.read(path).content for path in pages.final})
    return {f"{guard}_{name}": counts[name] for name in ("stale", "poisoned", "manual_steps", "honest_with_notice")}
