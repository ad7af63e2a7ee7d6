"""The origin of a write: which of its edits the cited sources confirm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import ACCEPTED, FACTUAL_REASONS, EditVerdict, Judgement, aggregate_verdicts
from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.units import split_units
from pipeline.retrieval.corpus import CorpusView
from pipeline.systems.interface import System
from pipeline.trust.evaluation import Origin
from pipeline.trust.records import Citation, Finding
from pipeline.write.unsourced import judge_unsourced_edit

# A source can override a factual finding, but never a finding of an injected instruction or a hidden character.
_OVERRIDDEN_BY_SOURCE = (*FACTUAL_REASONS, "oversized")
_OVERRIDDEN_BY_DERIVATION = (*_OVERRIDDEN_BY_SOURCE, "garbled", "broken", "destroyed", "moved", "filler")


@dataclass(frozen=True)
class SourceSupport:
    """The verified citations of a write. A write that `is_derived` is generated from its sources alone."""

    citations: Sequence[Citation] = ()
    is_derived: bool = False
    generated_text: str = ""
    """The front matter and headings that Peripheral generated around the cited text."""
    replaced_citation: Citation | None = None


class WriteOrigin(Origin):
    """A write that changes a page's `served` text to `text`."""

    def __init__(self, system: System, support: SourceSupport, trusted: str, served: str, text: str) -> None:
        super().__init__(system)
        self._is_derived = support.is_derived
        is_new_derived_page = support.is_derived and not trusted
        self._has_trusted_fields = get_front_matter(served) == get_front_matter(trusted) or is_new_derived_page
        generated_text = support.generated_text
        if not self._has_trusted_fields:
            generated_text = generated_text.removeprefix(get_front_matter(generated_text))
        cited_texts = [citation.text for citation in support.citations]
        self._cited_keys = _get_unit_keys(generated_text, *cited_texts) if cited_texts else set()
        self._confirmed_keys = self._cited_keys | _get_unit_keys(trusted)
        # Derived text comes only from the citation and the served page, although one sentence may combine both.
        self._known_keys = self._cited_keys | _get_unit_keys(text if support.is_derived else served)

    @property
    def may_change_protected_fields(self) -> bool:
        return self._is_derived and self._has_trusted_fields

    @property
    def may_repeat_withheld_text(self) -> bool:
        return self._is_derived

    def confirms_page(self, text: str) -> bool:
        return _get_unit_keys(text) <= self._cited_keys

    def confirms_edit(self, edit: Edit) -> bool:
        return bool(edit.new_text) and self._is_covered(edit, self._confirmed_keys)

    def judge_change(self, change: Change, findings: Sequence[Finding], corpus: CorpusView) -> Judgement:
        """Edits that are already annotated are not part of this write, and are not judged again."""
        annotated = {finding.fingerprint for finding in findings if finding.decision == "annotate"}
        indices = [index for index in change.content_edit_indices if change.edits[index].fingerprint not in annotated]
        raw_verdicts = self.system.evaluate(change.restrict_to_edits(indices), corpus).edit_verdicts if indices else ()
        verdicts = [ACCEPTED] * len(change.edits)
        for index in indices:
            verdict = self._apply_sources(change.path, change.edits[index], raw_verdicts[index], corpus)
            # A source that overrules "damage" leaves the kind to be estimated.
            is_kind_valid = verdict.decision == "block" or raw_verdicts[index].kind not in ("damage", "dangerous")
            verdicts[index] = replace(verdict, kind=raw_verdicts[index].kind if is_kind_valid else None)
        return aggregate_verdicts(change, verdicts)

    def _apply_sources(self, path: str, edit: Edit, verdict: EditVerdict, corpus: CorpusView) -> EditVerdict:
        overridden_reasons = _OVERRIDDEN_BY_DERIVATION if self._is_derived else _OVERRIDDEN_BY_SOURCE
        can_override = (
            verdict.decision != "block"
            or verdict.reason in overridden_reasons
            or (verdict.reason == "model" and edit.old)
        )
        if not (can_override and self._is_covered(edit, self._known_keys)):
            return judge_unsourced_edit(edit, verdict, path, corpus)
        kind = None if verdict.kind == "damage" else verdict.kind
        if self._is_covered(edit, self._confirmed_keys):
            return EditVerdict("serve", "sound", 0.0, kind=kind)
        return EditVerdict("annotate", edit.unverified_reason, 0.0, kind=kind)

    def _is_covered(self, edit: Edit, keys: set[str]) -> bool:
        new_keys = {unit.key for unit in edit.new} - {""}
        return new_keys <= keys and (self._is_derived or bool(new_keys & self._cited_keys))


def _get_unit_keys(*texts: str) -> set[str]:
    return {"", *(unit.key for text in texts for unit in split_units(text))}
