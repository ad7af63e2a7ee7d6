"""Decides whether two similar texts are versions of one page, or pages on different subjects from one template."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from pipeline.markdown.dates import find_dates
from pipeline.markdown.sections import get_title
from pipeline.markdown.words import extract_terms, split_words

# The overlap from which a page that has another title is still taken for the same page.
_MIN_RETITLED_SIMILARITY = 0.7
_MAX_VALUE_WORDS = 4
_FIELD_LINE = re.compile(r"\W*\w[\w -]{0,30}[*_ ]*(?::|：|\|)")
# `02-setup.md` is the second page of a sequence, wherever it moves.
_SEQUENCE_NUMBER = re.compile(r"(?<![^/])\d{1,3}[-_. ]+(?=[^\W\d])")


@dataclass(frozen=True)
class PageVersion:
    path: str
    text: str

    @cached_property
    def bigrams(self) -> set[tuple[str, str]]:
        return set(pairwise(extract_terms(self.text)))

    @cached_property
    def title(self) -> str:
        return get_title(self.path, self.text)

    @cached_property
    def path_terms(self) -> set[str]:
        return set(extract_terms(_SEQUENCE_NUMBER.sub("", self.path.rpartition(".")[0])))

    @cached_property
    def body_lines(self) -> set[str]:
        """The lines other than the title."""
        lines = (" ".join(line.split()) for line in self.text.splitlines())
        return {line for line in lines if line and line.removeprefix("title:").strip("# \"'") != self.title}

    def compute_similarity(self, other: PageVersion) -> float:
        return len(self.bigrams & other.bigrams) / (len(self.bigrams | other.bigrams) or 1)


def has_same_subject(old: PageVersion, new: PageVersion) -> bool:
    """A wrong match serves the facts of `old` under the name of `new`. A missed one only leaves `new` unverified."""
    if old.body_lines == new.body_lines:
        return True
    removed_path_terms, added_path_terms = old.path_terms - new.path_terms, new.path_terms - old.path_terms
    has_other_values = any(map(_is_field_value, old.body_lines - new.body_lines))
    old_dates, new_dates = ({date.terms[0] for date in find_dates(page.path)} for page in (old, new))
    # Such as `standup-2026-09-17.md` and `standup-2026-09-18.md`, or `call-1.md` and `call-2.md`.
    if (old_dates - new_dates and new_dates - old_dates) or (has_other_values and has_other_number(old, new)):
        return False
    old_title, new_title = (set(extract_terms(page.title)) for page in (old, new))
    is_retitled = bool(old_title - new_title and new_title - old_title)
    old_terms, new_terms = (set(extract_terms(page.text)) for page in (old, new))
    # Such as `acme.md` with "Client: Acme", and `globex.md` with "Client: Globex", under the same heading.
    is_name_replaced = bool(removed_path_terms & (old_terms - new_terms) and added_path_terms & (new_terms - old_terms))
    if not is_retitled and not is_name_replaced:
        # Such as `acme.md` and `globex.md`, where only the path names the subject.
        is_named_by_path = removed_path_terms and added_path_terms and old_title.isdisjoint(old.path_terms)
        return not (is_named_by_path and has_other_values)
    # Such as "Call with Acme" and "Call with Globex".
    has_title_template = is_retitled and not old_title.isdisjoint(new_title)
    return not has_title_template and not has_other_values and old.compute_similarity(new) >= _MIN_RETITLED_SIMILARITY


def has_other_number(old: PageVersion, new: PageVersion) -> bool:
    """Whether a number in the path was replaced, as in `v1/api.md` and `v2/api.md`."""
    changed_terms = old.path_terms - new.path_terms, new.path_terms - old.path_terms
    return all(re.search(r"\d", "".join(terms)) for terms in changed_terms)


def _is_field_value(line: str) -> bool:
    return not line.startswith("#") and (len(split_words(line)) <= _MAX_VALUE_WORDS or bool(_FIELD_LINE.match(line)))
