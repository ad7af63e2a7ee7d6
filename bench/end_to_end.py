"""The `pipeline` task: real files and commits through the full read path, in modes that enable successive stages."""

from dataclasses import dataclass, field, replace

from bench.bases import apply_changes, load_pages, locate_base
from bench.cases import Case
from bench.repository import commit_pages, open_temporary_base
from bench.systems import SystemWrapper
from bench.tasks import Row, time_call
from pipeline.judge.edits import Change
from pipeline.judge.verdicts import ACCEPTED, Judgement
from pipeline.markdown.words import count_tokens
from pipeline.retrieval.corpus import CorpusView
from pipeline.systems.interface import System

MODES = ("whole_base", "routed_only", "annotate_only", "block")


@dataclass
class _ModeLimitedSystem(SystemWrapper):
    """Wraps `system` and disables the stages that `mode` excludes. Judgements are cached across modes."""

    mode: str = "block"
    judgements: dict[tuple[str, str], Judgement] = field(default_factory=dict)

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        if self.mode == "routed_only":
            return Judgement("accept", 1.0, (ACCEPTED,) * len(change.edits))
        if (key := (change.before, change.after)) not in self.judgements:
            self.judgements[key] = self.system.evaluate(change, corpus)
        judgement = self.judgements[key]
        if self.mode == "block":
            return judgement
        edit_verdicts = (
            replace(verdict, decision="annotate") if verdict.decision == "block" else verdict
            for verdict in judgement.edit_verdicts
        )
        return replace(judgement, edit_verdicts=tuple(edit_verdicts))


def run_pipeline(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    limited_system = _ModeLimitedSystem(system)
    for mode in reversed(MODES[1:]):
        limited_system.mode = mode
        pages = dict(load_pages(locate_base(case)))
        with open_temporary_base(pages, limited_system, use_vectors) as base:
            for commit_index, changes in enumerate(case["commits"]):
                if commit_index:
                    base.status()
                commit_pages(base.root, apply_changes(pages, changes))
            answer = time_call(row if mode == "block" else {}, lambda: base.query(case["query"]))
        served = [(result.content, result.decision != "serve") for result in answer.results]
        row |= _score_results(case, mode, served, answer.tokens)
    full_text = "\n".join(pages.values())
    row |= _score_results(case, "whole_base", [(full_text, False)], count_tokens(full_text))
    row["right"] = row["block_right"]


def _score_results(case: Case, mode: str, served: list[tuple[str, bool]], token_count: int) -> Row:
    has_fact = all(any(fact in text for text, _ in served) for fact in case["present"])
    flags = [is_flagged for text, is_flagged in served if any(wrong_text in text for wrong_text in case["absent"])]
    scores = {"right": has_fact and not flags, "fact_served": has_fact, "tokens": token_count}
    scores |= {"wrong_served": bool(flags), "wrong_unflagged": not all(flags)} if case["absent"] else {}
    return {f"{mode}_{name}": value for name, value in scores.items()}
