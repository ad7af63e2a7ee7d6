"""The baseline with no model: always accept, route by keywords, gate by size."""

from pipeline.judge.edits import Change
from pipeline.judge.verdicts import ACCEPTED, Decision, EditVerdict, Gate, Judgement
from pipeline.markdown.words import extract_terms, split_words
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import Query, select_rare_terms
from pipeline.sources.grounding.checker import VerbatimChecker
from pipeline.systems.interface import MAX_ROUTED_PAGES, Placement
from pipeline.systems.placement import NEW_FILE, can_accept_placement, is_entailed_by_page

_MAX_SERVED_WORDS = 20
_MAX_ANNOTATED_WORDS = 150
_VERDICTS_BY_DECISION: dict[Decision, EditVerdict] = {
    "serve": ACCEPTED,
    "annotate": EditVerdict("annotate", "changed", 0.0),
    "block": EditVerdict("block", "oversized", 0.0),
}


class HeuristicSystem:
    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        gate = self.gate(change, corpus)
        verdicts = (
            ACCEPTED if edit.kind == "layout" else _VERDICTS_BY_DECISION[gate.decision] for edit in change.edits
        )
        return Judgement("accept", gate.confidence, tuple(verdicts))

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        """The pages that best match the three rarest terms of `query`."""
        rare_terms = select_rare_terms(corpus, Query.bind(query, corpus).analysis.terms, 3)
        scores = corpus.index.match_pages(rare_terms, MAX_ROUTED_PAGES)
        return sorted(scores, key=lambda path: -scores[path])

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        edits = [change.edits[index] for index in change.content_edit_indices]
        word_count = sum(max(len(split_words(edit.old_text)), len(split_words(edit.new_text))) for edit in edits)
        if word_count <= _MAX_SERVED_WORDS:
            return Gate("serve", 0.5)
        return Gate("annotate" if word_count <= _MAX_ANNOTATED_WORDS else "block", 0.5)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        """A verbatim copy is a duplicate. Other text is a new section of the best keyword match, or a new file."""
        scores = corpus.index.match_pages(select_rare_terms(corpus, extract_terms(text), 24), MAX_ROUTED_PAGES)
        paths = sorted(scores, key=lambda path: -scores[path])
        duplicate_paths = (path for path in paths if is_entailed_by_page(corpus.text(path), text, VerbatimChecker()))
        if duplicate_path := next(duplicate_paths, None):
            return Placement("duplicate", duplicate_path)
        terms = set(extract_terms(text))
        similar_paths = (
            path for path in paths[:1] if len(terms & set(extract_terms(corpus.text(path)))) > len(terms) / 2
        )
        return next(
            (Placement("new_section", path) for path in similar_paths if can_accept_placement(corpus.text(path))),
            NEW_FILE,
        )
