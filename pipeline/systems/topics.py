"""User-defined keywords for pages. A page with a matching keyword ranks above the router's results."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.judge.edits import Change
from pipeline.judge.verdicts import Gate, Judgement
from pipeline.markdown.words import extract_terms
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import Query
from pipeline.storage.page_tree import normalize_page_path
from pipeline.storage.typed_yaml import load_yaml
from pipeline.systems.interface import MAX_ROUTED_PAGES, Placement, System

FILE_NAME = "topics.yaml"


@dataclass(frozen=True)
class TopicRoutingSystem:
    """A keyword matches a query that contains all of its terms."""

    system: System
    topics: dict[str, list[set[str]]]

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        query_terms = set(Query.bind(query, corpus).analysis.terms)
        match_lengths = {
            path: max((len(keyword_terms) for keyword_terms in keywords if keyword_terms <= query_terms), default=0)
            for path, keywords in self.topics.items()
        }
        matched_paths = (path for path in match_lengths if match_lengths[path] and corpus.text(path))
        pinned_paths = sorted(matched_paths, key=lambda path: -match_lengths[path])
        return list(dict.fromkeys([*pinned_paths, *self.system.route(query, corpus)]))[:MAX_ROUTED_PAGES]

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        return self.system.evaluate(change, corpus)

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        return self.system.gate(change, corpus)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        return self.system.place(text, corpus)


def apply_topics(system: System, state_directory: Path) -> System:
    if not (state_directory / FILE_NAME).exists():
        return system
    keywords_by_path = load_yaml(state_directory / FILE_NAME, dict[str, list[str | int]])
    topics = {
        normalize_page_path(path): [set(extract_terms(str(keyword))) for keyword in keywords]
        for path, keywords in keywords_by_path.items()
    }
    return TopicRoutingSystem(system, topics)
