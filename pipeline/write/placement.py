"""Converts a system's placement into a page and section that the write is allowed to use."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.markdown import fields
from pipeline.markdown.blocks import get_front_matter
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.systems.interface import Placement
from pipeline.systems.placement import can_accept_placement
from pipeline.trust.tracker import TrustTracker
from pipeline.write import naming, splice
from pipeline.write.cited_sources import CitedSource
from pipeline.write.writer import PageWriter

_MAX_EMBEDDED_PASSAGES = 512


@dataclass(frozen=True)
class Destination:
    text: str
    path: str
    section: str | None = None
    is_duplicate: bool = False


def choose_destination(
    writer: PageWriter, text: str, sources: Sequence[CitedSource], use_embeddings: bool
) -> Destination:
    tracker, title = writer.tracker, naming.derive_title_from_text(text)
    placement = _compute_placement(tracker, fields.get_body(text), use_embeddings)
    if placement.path and placement.action == "duplicate":
        return Destination(text, placement.path, is_duplicate=True)

    def can_append_to(path: str) -> bool:
        page = tracker.ledger.get_served_text(path)
        can_cite_sources = all(source.name != path for source in sources)
        return can_accept_placement(page) and can_cite_sources and not get_front_matter(f"{text}\n")

    if placement.path and can_append_to(placement.path):
        return Destination(text, placement.path, placement.section or title)
    # Append to an existing page with a similar name instead of creating a near-duplicate file.
    key = naming.get_similarity_key(title)
    for path in sorted(tracker.ledger.get_stamps(), key=len):
        if naming.get_similarity_key(naming.get_stem(path)) == key and can_append_to(path):
            return Destination(splice.strip_heading(text, title), path)
    return Destination(text, writer.find_unused_path(naming.slugify_title(title)))


def _compute_placement(tracker: TrustTracker, text: str, use_embeddings: bool) -> Placement:
    corpus = tracker.refresh().corpus
    if use_embeddings:
        embed_missing_passages(corpus, _MAX_EMBEDDED_PASSAGES)
    existing_paths = tracker.ledger.get_stamps()

    def get_existing_text(path: str) -> str:
        """Return an empty string for a deleted page, which stays indexed so that a query can report its deletion."""
        return tracker.ledger.get_served_text(path) if path in existing_paths else ""

    return tracker.system.place(text, CorpusView(corpus.index, get_existing_text, corpus.is_evidence))
