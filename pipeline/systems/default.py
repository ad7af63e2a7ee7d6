"""The default system: small embedded models, on any CPU."""

from pipeline.judge.default import DefaultJudge
from pipeline.judge.edits import Change
from pipeline.judge.verdicts import Gate, Judgement
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import search_pages
from pipeline.systems.interface import MAX_ROUTED_PAGES, Placement
from pipeline.systems.placement_model import choose_placement


class DefaultSystem:
    def __init__(self, use_cache: bool = True) -> None:
        self._judge = DefaultJudge(use_cache=use_cache)

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        return self._judge.judge_change(change, corpus)

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        return [hit.path for hit in search_pages(corpus, query)[:MAX_ROUTED_PAGES]]

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        judgement = self.evaluate(change, corpus)
        return Gate(judgement.decision, judgement.confidence)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        return choose_placement(text, corpus)
