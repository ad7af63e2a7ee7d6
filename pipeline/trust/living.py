"""Decides whether a page is a living page: one whose facts are meant to change."""

from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from pipeline.judge.page_form import add_base_prior, score_page_forms
from pipeline.markdown import fields
from pipeline.trust.ledger import Ledger

MIN_LIVING_SCORE = 0.5
# A page of unclear form is living once a person has approved this many withheld changes to it.
_MIN_OVERRULED_BLOCKS = 2
_MIN_UNCLEAR_SCORE = -1.5
_BASE_SAMPLE_SIZE = 16


class LivingPageDetector:
    """Reads only each page's first served version and the pages trusted at `init`, which no later edit can alter.

    `changed_text` stands in for the first version of `changed_path` while that page has none. If the page is a copy
    of `original_path`, it is of the same kind as that page.
    """

    def __init__(self, ledger: Ledger, changed_path: str, changed_text: str, original_path: str | None) -> None:
        self._ledger, self._new_texts = ledger, {changed_path: changed_text}
        self.is_living_page = cache(
            lambda path: self._classify_page((original_path or path) if path == changed_path else path)
        )

    def _classify_page(self, path: str) -> bool:
        events = self._ledger.get_history(path)[::-1]
        versions = ((event.path, self._ledger.find_text(event.served) or "") for event in events)
        first_path, text = next((item for item in versions if item[1].strip()), (path, self._new_texts.get(path, "")))
        if not text.strip() or fields.is_derived(text) or fields.is_transcript(text):
            return False
        overruled_count = sum(
            previous.decision == "block" and event.action == "approved" for previous, event in pairwise(events)
        )
        threshold = _MIN_UNCLEAR_SCORE if overruled_count >= _MIN_OVERRULED_BLOCKS else MIN_LIVING_SCORE
        return add_base_prior(score_page_forms([(first_path, text)]).item(), self._base_scores) >= threshold

    @cached_property
    def _base_scores(self) -> np.ndarray:
        sample = self._ledger.sample_initial_pages(_BASE_SAMPLE_SIZE)
        return score_page_forms([(path, text) for path, served in sample if (text := self._ledger.find_text(served))])
