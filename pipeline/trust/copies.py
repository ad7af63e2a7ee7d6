"""Finds the trusted page that a new page is a near copy of, such as a sync conflict copy."""

from pipeline.markdown import fields
from pipeline.markdown.words import extract_terms
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import select_rare_terms
from pipeline.trust.ledger import Ledger
from pipeline.trust.page_identity import PageVersion, has_other_number, has_same_subject

_MAX_TERMS = 24
_MAX_CANDIDATES = 8
_MIN_SHARED_BIGRAMS = 4
# The share of the original that a copy has. The lower one applies if the copy's path extends the original's.
_MIN_OVERLAP, _MIN_OVERLAP_WITH_EXTENDED_PATH = 0.7, 0.4


def find_original_page(ledger: Ledger, corpus: CorpusView, path: str, text: str) -> PageVersion | None:
    """The trusted version of the existing page that `text` copies, if there is one."""
    terms = select_rare_terms(corpus, extract_terms(text), _MAX_TERMS)
    records = filter(None, map(ledger.get_record, corpus.index.match_pages(terms, _MAX_CANDIDATES)))
    candidates = (
        PageVersion(record.path, ledger.get_text(record.trusted))
        for record in records
        if record.seen and record.trusted and record.path != path
    )
    copy = PageVersion(path, text)
    return max((page for page in candidates if _is_copy(page, copy)), key=copy.compute_similarity, default=None)


def _is_copy(original: PageVersion, copy: PageVersion) -> bool:
    shared_count = len(original.bigrams & copy.bigrams)
    min_overlap = _MIN_OVERLAP_WITH_EXTENDED_PATH if original.path_terms < copy.path_terms else _MIN_OVERLAP
    return (
        shared_count >= max(_MIN_SHARED_BIGRAMS, min_overlap * len(original.bigrams))
        and not fields.is_transcript(copy.text)
        and not fields.is_transcript(original.text)
        and "template" not in original.path.casefold()
        and not has_other_number(original, copy)
        and has_same_subject(original, copy)
    )
