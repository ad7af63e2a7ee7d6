"""Chooses the passages of the routed pages that fit a token budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.markdown.data_urls import elide_data_urls
from pipeline.markdown.sections import Passage, split_passages
from pipeline.markdown.units import split_units
from pipeline.markdown.words import count_tokens, truncate_text
from pipeline.retrieval.search import PageHit

_MAX_OMITTED_HEADINGS = 6
_OMISSION_MARKER = "\n[…]\n\n"
# A passage that scores below this fraction of the highest score is omitted even if it fits the budget.
_MIN_SCORE_RATIO = 0.5
_SMALL_PAGE_TOKENS = 150


@dataclass(frozen=True)
class Excerpt:
    """`left_out` lists the headings of the page's sections that are omitted from `content` or truncated."""

    content: str
    left_out: tuple[str, ...]


def select_excerpts(hits: Sequence[PageHit], texts: Mapping[str, str], budget: int) -> dict[str, Excerpt]:
    """Fill `budget` tokens: first with the best passage of each of the top three `hits`, then in order of score."""
    passages_by_path = {hit.path: _split_page(texts[hit.path]) for hit in hits}
    max_score = max((score for hit in hits for score in hit.passages.values()), default=0.0)
    candidates = []
    for page_rank, hit in enumerate(hits):
        ranked_passages = sorted(passages_by_path[hit.path], key=lambda passage: -hit.passages.get(passage.start, -1))
        for passage_rank, passage in enumerate(ranked_passages):
            score = hit.passages.get(passage.start, -1)
            if passage_rank == 0 or score >= _MIN_SCORE_RATIO * max_score:
                has_priority = passage_rank == 0 and page_rank < 3
                candidates.append((not has_priority, page_rank if has_priority else -score, hit.path, passage))
    selected_texts: dict[str, dict[Passage, str]] = {path: {} for path in passages_by_path}
    for index, (*_, path, passage) in enumerate(sorted(candidates, key=lambda candidate: candidate[:2])):
        text = elide_data_urls(texts[path][passage.start : passage.end])
        if index == 0:
            text = _truncate_to_units(text, budget - count_tokens(_OMISSION_MARKER))
        if text and (token_count := count_tokens(text + _OMISSION_MARKER)) <= budget:
            selected_texts[path][passage] = text
            budget -= token_count
    return {
        path: _build_excerpt(texts[path], passages_by_path[path], selected_texts[path]) for path in passages_by_path
    }


def _split_page(text: str) -> list[Passage]:
    return [Passage(0, len(text), ())] if count_tokens(text) <= _SMALL_PAGE_TOKENS else split_passages(text)


def _truncate_to_units(text: str, budget: int) -> str:
    if count_tokens(text) <= budget:
        return text
    truncated = ""
    for unit in split_units(text):
        if count_tokens(truncated + unit.prefix + unit.body) > budget:
            break
        truncated += unit.prefix + unit.body
    return truncated


def _build_excerpt(page: str, passages: list[Passage], selected_texts: dict[Passage, str]) -> Excerpt:
    content, is_contiguous = "", True
    omitted_headings = []
    for passage in passages:
        text = selected_texts.get(passage, "")
        if text:
            content += text if not content else f"\n{text}" if is_contiguous else _OMISSION_MARKER + text
        is_contiguous = bool(text) and text == elide_data_urls(page[passage.start : passage.end])
        if not is_contiguous:
            omitted_headings.append(truncate_text(passage.headings[-1], 40) if passage.headings else "(top)")
    headings = list(dict.fromkeys(omitted_headings))
    overflow = [f"({len(headings) - _MAX_OMITTED_HEADINGS} more)"] if len(headings) > _MAX_OMITTED_HEADINGS else []
    return Excerpt(content, (*headings[:_MAX_OMITTED_HEADINGS], *overflow))
