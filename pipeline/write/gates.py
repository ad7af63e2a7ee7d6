"""The five gates: deterministic checks that apply regardless of any model's output."""

from collections.abc import Iterable, Sequence

from pipeline.markdown import fields, tiers
from pipeline.markdown.words import contains_phrase
from pipeline.retrieval.corpus import CorpusView

# Only `capture` creates a transcript. Only `maintain`, which finds the defining sentence, creates a concept page.
_RESERVED_PAGE_TYPES = {"transcript", "concept"}


class WriteRefusedError(Exception):
    """A write was refused. The message explains how to correct the request."""

    def __init__(self, message: str, proposal_id: str | None = None) -> None:
        super().__init__(message)
        self.proposal_id = proposal_id


def filter_verbatim_names(names: Iterable[str], text: str) -> list[str]:
    """Gate 1: keep only the concept `names` that occur verbatim in `text`."""
    return [name for name in names if contains_phrase(text, name)]


def is_source(text: str) -> bool:
    """Gate 2: a derived page is never a source, and no concepts are extracted from it."""
    return not fields.is_derived(text)


def check_fields(old_text: str, new_text: str) -> None:
    """Gate 2: only a person may change a page's `origin` or `type`, or make its tier more public."""
    for key in ("origin", "type"):
        new_values = fields.get_values(new_text, key)
        is_allowed = not old_text and key == "type" and not _RESERVED_PAGE_TYPES & set(map(str.casefold, new_values))
        if fields.get_values(old_text, key) != new_values and not is_allowed:
            raise WriteRefusedError(f"only a person can change a page's `{key}` field; leave it unchanged")
    if tiers.is_more_public(old_text, new_text):
        raise WriteRefusedError("only a person can make a page or a table row more public; leave `tier` unchanged")


def is_quotable(corpus: CorpusView, path: str, passage: str) -> bool:
    """Gate 2: only trusted text that is not itself derived may be quoted."""
    return corpus.is_evidence(path, passage)


def has_definition_candidates(sentences: Sequence[str]) -> bool:
    """Gate 3: the model is not asked for a definition when `sentences` is empty."""
    return bool(sentences)


def validate_definition_quote(name: str, quote: str, sentences: Sequence[str]) -> str:
    """Gate 3: return `quote` if it equals one of `sentences` and contains `name`, and otherwise an empty string."""
    return quote if quote in sentences and contains_phrase(quote, name) else ""


def can_feed_graph(text: str) -> bool:
    """Gate 4: a transcript is excluded from the concept graph, because its content was not saved deliberately."""
    return not fields.is_transcript(text)


def check_not_transcript(path: str, *versions: str) -> None:
    """Gate 5: refuse to modify `path` if any of its `versions` is a transcript."""
    if any(map(fields.is_transcript, versions)):
        raise WriteRefusedError(
            f"{path} is a transcript, which cannot be edited, moved or removed; write to another page"
        )
