"""Implements `maintain`: reads changed pages, groups their concepts, and maintains a page per defined concept.

It never edits a page written by a person. Links from a page to its concepts are stored only in the graph and on the
concept page.
"""

from pipeline.errors import ModelError
from pipeline.markdown import fields
from pipeline.markdown.sections import get_title
from pipeline.markdown.words import contains_phrase
from pipeline.progress import create_progress_bar
from pipeline.results import Maintained
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.write import gates
from pipeline.write.concepts import names
from pipeline.write.concepts.caching_curator import CachingCurator
from pipeline.write.concepts.concept_store import ConceptStore, PageConcepts
from pipeline.write.concepts.curator import Curator
from pipeline.write.concepts.grouping import group_concepts
from pipeline.write.concepts.pages import ConceptPageWriter
from pipeline.write.writer import PageWriter

_MAX_SENTENCES_PER_PAGE = 3
_MIN_SENTENCE_CHARACTERS = 8
_MAX_SENTENCE_CHARACTERS = 500


def maintain_concepts(
    writer: PageWriter, store: ConceptStore, curator: Curator | None, stale_days: float
) -> Maintained:
    """If `curator` is None, perform a dry run that only counts the pending work.

    All extraction precedes all judging, so that each model is loaded only once.
    """
    ledger, caching_curator = writer.ledger, CachingCurator(store, curator)
    view = writer.tracker.refresh(paths=None if curator else ())
    existing_paths, stored_concepts = ledger.get_stamps(), store.get_page_concepts()
    hashes = {path: served_hash for path, served_hash in ledger.get_served_hashes().items() if path in existing_paths}
    concepts_by_path = {path: entry for path, entry in stored_concepts.items() if hashes.get(path) == entry.page_hash}
    pending_paths = sorted((hashes.keys() - concepts_by_path.keys()) | view.scan.pending)
    eligible_paths = {
        path for path in pending_paths if all(map(_can_extract_concepts, writer.get_versions(ledger.get_record(path))))
    }
    if curator:
        store.delete_pages(stored_concepts.keys() - concepts_by_path.keys())
        with create_progress_bar("Reading", len(pending_paths), "page") as progress_bar:
            for path in pending_paths:
                text = ledger.get_text(hashes[path])
                try:
                    summary, candidates = (
                        curator.extract_concepts(get_title(path, text), text) if path in eligible_paths else ("", [])
                    )
                except ModelError as error:
                    caching_curator.record_skip(path, error)
                    continue
                concepts_by_path[path] = _build_page_concepts(hashes[path], text, summary, candidates)
                store.save_page_concepts(path, concepts_by_path[path])
                progress_bar.update()
    concepts = group_concepts(dict(sorted(concepts_by_path.items())), caching_curator.is_same_concept)
    written, removed = ConceptPageWriter(writer, view.corpus, caching_curator, stale_days).sync_pages(concepts)
    query_count, skipped = caching_curator.cache_miss_count, caching_curator.skipped
    return Maintained(not curator, len(eligible_paths), query_count, len(concepts), written, removed, skipped)


def _can_extract_concepts(text: str) -> bool:
    return gates.is_source(text) and gates.can_feed_graph(text)


def _build_page_concepts(page_hash: str, text: str, summary: str, candidates: list[str]) -> PageConcepts:
    """Keep `summary` and each name in `candidates` only if it occurs in `text`."""
    statements = {
        unit.body: replace_links_with_labels(unit.key) for unit in extract_statements(text) if unit.kind != "row"
    }
    unique_names = dict.fromkeys(" ".join(candidate.split()) for candidate in candidates)
    valid_names = (name for name in unique_names if names.is_concept_name(name))
    sentences = {
        body: sentence
        for body, sentence in statements.items()
        if _MIN_SENTENCE_CHARACTERS <= len(sentence) <= _MAX_SENTENCE_CHARACTERS
    }
    concepts = {}
    for name in gates.filter_verbatim_names(valid_names, fields.get_body(text)):
        mentions = [body for body, sentence in sentences.items() if contains_phrase(sentence, name)]
        mentions.sort(key=lambda body: sentences[body].casefold().find(name.casefold()) > len("the "))
        concepts[name] = {sentences[body]: body for body in mentions[:_MAX_SENTENCES_PER_PAGE]}
    return PageConcepts(page_hash, summary if summary in statements.values() else "", concepts)
