"""Embeds the passages of a corpus."""

import re

import numpy as np

from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.data_urls import elide_data_urls
from pipeline.markdown.sections import strip_link_targets
from pipeline.models.embedded.embedder import embed_cached
from pipeline.progress import create_progress_bar
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.index import PassageLocation

_MAX_CHUNK_CHARACTERS = 380
_MAX_CHUNK_TOKENS = 160
_PASSAGES_PER_BATCH = 512
_MAX_FULLY_EMBEDDED_PASSAGES = 6000
_LARGE_CORPUS_TOKEN_BUDGET = 1_300_000
_SENTENCE_END = re.compile(r"(?<=[.!?।]) |(?<=[。！？])")


def is_large_corpus(corpus: CorpusView) -> bool:
    """In a large corpus only the start of each passage is embedded, which limits `init` to one or two minutes."""
    return corpus.index.count_passages("") > _MAX_FULLY_EMBEDDED_PASSAGES


def embed_missing_passages(corpus: CorpusView, max_passages: int | None = None) -> None:
    """Embed up to `max_passages` passages. Each batch is saved, so an interrupted run resumes."""
    passage_count = corpus.index.count_passages("")
    if not (passage_ids := corpus.index.find_unembedded_passages()[:max_passages]):
        return
    is_large = is_large_corpus(corpus)
    max_tokens = (
        min(128, max(48, _LARGE_CORPUS_TOKEN_BUDGET // passage_count // 8 * 8)) if is_large else _MAX_CHUNK_TOKENS
    )
    with create_progress_bar("Embedding", len(passage_ids), "passage") as progress_bar:
        for start in range(0, len(passage_ids), _PASSAGES_PER_BATCH):
            passages = corpus.index.get_passages(passage_ids[start : start + _PASSAGES_PER_BATCH])
            chunks_by_passage = [_split_chunks(corpus, passage, is_large) for passage in passages]
            all_chunks = [chunk for chunks in chunks_by_passage for chunk in chunks]
            vectors = embed_cached(all_chunks, max_tokens)
            end_rows = np.cumsum([len(chunks) for chunks in chunks_by_passage], dtype=int)
            passage_vectors = np.split(vectors, end_rows)[:-1]
            corpus.index.save_vectors([passage.id for passage in passages], passage_vectors)
            progress_bar.update(len(passages))


def _split_chunks(corpus: CorpusView, passage: PassageLocation, single_chunk: bool) -> list[str]:
    """Chunks of a few sentences, each prefixed with the page's title and the passage's headings."""
    text = elide_data_urls(corpus.text(passage.path)[passage.start : passage.end]).lstrip("\ufeff")
    lines = strip_link_targets(text.removeprefix(get_front_matter(text))).splitlines()
    body = " ".join(" ".join(line for line in lines if not line.startswith("#")).split())
    chunks = [""]
    for sentence in [body] if single_chunk else _SENTENCE_END.split(body):
        if chunks[-1] and len(chunks[-1]) + len(sentence) > _MAX_CHUNK_CHARACTERS:
            chunks.append("")
        chunks[-1] += f" {sentence}"
    prefix = f"{passage.title}. {passage.headings}." if passage.headings else f"{passage.title}."
    return [prefix[:200] + chunk for chunk in chunks]
