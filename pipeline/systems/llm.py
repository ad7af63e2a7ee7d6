"""Systems that prompt a language model: alone, or as the second stage after the default judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from pipeline.judge.edits import Change, Edit
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.prompts import build_eval_prompt, build_gate_prompt
from pipeline.judge.verdicts import (
    ACCEPTED,
    Decision,
    EditVerdict,
    EvidenceSentence,
    Gate,
    Judgement,
    Verdict,
    aggregate_verdicts,
)
from pipeline.markdown.sections import find_sections, parse_sections, summarize_page
from pipeline.markdown.words import extract_terms, truncate_text
from pipeline.models.backend import Backend, OptionScorer
from pipeline.models.tasks import (
    EVAL,
    GATE,
    MAX_REPLY_TOKENS,
    ORGANIZE,
    ROUTE,
    Reply,
    Task,
    build_organize_prompt,
    build_route_prompt,
)
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.search import rank_pages, search_pages
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.systems.interface import Placement, System
from pipeline.systems.placement import NEW_FILE, can_accept_placement
from pipeline.systems.placement_model import is_duplicate

SHORTLIST_SIZE = 6
_MAX_EVIDENCE_SENTENCES = 3
_MAX_PLACEMENT_PAGES = 3
_MAX_HEADINGS_PER_PAGE = 14
_MAX_PLACEMENT_CHARACTERS = 2000
# The default judge is uncertain of an edit whose risk is in this half-open interval.
_UNCERTAIN_RISK_RANGE = 0.1, 0.9


def build_change_prompt(change: Change, corpus: CorpusView) -> str:
    """The [EVAL] prompt for a whole change."""
    evidence_finder = EvidenceFinder(change, corpus)
    content_edits = [change.edits[index] for index in change.content_edit_indices]
    evidence_by_edit = [evidence_finder.find_evidence(edit) for edit in content_edits[:_MAX_EVIDENCE_SENTENCES]]
    sentences_per_edit = 2 if len(evidence_by_edit) == 1 else 1
    evidence = dict.fromkeys(sentence for sentences in evidence_by_edit for sentence in sentences[:sentences_per_edit])
    return build_eval_prompt(change.path, content_edits or change.edits, evidence)


def build_shortlist(query: str, corpus: CorpusView) -> dict[str, str]:
    """The summary of each candidate page for the [ROUTE] prompt, by path."""
    return {
        hit.path: summarize_page(hit.path, corpus.text(hit.path))
        for hit in search_pages(corpus, query)[:SHORTLIST_SIZE]
    }


def build_placement_prompt(text: str, corpus: CorpusView) -> tuple[str, list[str]]:
    """The [ORGANIZE] prompt, and the paths of the pages that it lists."""
    pages, terms = {}, set(extract_terms(text))
    for hit in rank_pages(corpus, QueryAnalysis(text)).hits[:_MAX_PLACEMENT_PAGES]:
        if page := corpus.text(hit.path):
            sections = parse_sections(page)[:_MAX_HEADINGS_PER_PAGE]
            headings = [truncate_text(section.heading.title, 40) for section in sections]
            ranked_units = sorted(
                extract_statements(page), key=lambda unit: -len(terms.intersection(extract_terms(unit.key)))
            )
            excerpt = " ".join(truncate_text(replace_links_with_labels(unit.key), 160) for unit in ranked_units[:2])
            pages[hit.path] = (headings, excerpt)
    return build_organize_prompt(text[:_MAX_PLACEMENT_CHARACTERS], pages), list(pages)


@dataclass
class Usage:
    """`edits_seen` counts the edits that a cascade received, and `edits_passed_on` those that it sent to the model."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    edits_seen: int = 0
    edits_passed_on: int = 0


@dataclass
class LlmSystem:
    """With `brief`, an `OptionScorer` backend scores the answer options instead of generating a full reply."""

    backend: Backend
    brief: bool = True
    examples: Mapping[str, Sequence[tuple[str, Reply]]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        """One request judges the whole change. If its verdict is "partial", each edit is judged in its own request."""
        reply = self.request_reply(EVAL, build_change_prompt(change, corpus))
        verdicts = [ACCEPTED if edit.kind == "layout" else _parse_edit_verdict(reply) for edit in change.edits]
        if reply["verdict"] == "partial" and len(change.content_edit_indices) > 1:
            evidence_finder = EvidenceFinder(change, corpus)
            for index in change.content_edit_indices:
                edit = change.edits[index]
                verdicts[index] = self.judge_edit(change.path, edit, evidence_finder.find_evidence(edit))
        return Judgement(cast(Verdict, reply["verdict"]), reply["confidence"], tuple(verdicts))

    def judge_edit(self, path: str, edit: Edit, evidence: Sequence[EvidenceSentence]) -> EditVerdict:
        prompt_evidence = tuple(evidence[:_MAX_EVIDENCE_SENTENCES])
        reply = self.request_reply(EVAL, build_eval_prompt(path, [edit], prompt_evidence))
        return replace(_parse_edit_verdict(reply), evidence=prompt_evidence)

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        pages = build_shortlist(query, corpus)
        selected_paths = self.request_reply(ROUTE, build_route_prompt(query, pages))["selected_files"] if pages else []
        return [path for path in dict.fromkeys(selected_paths) if path in pages]

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        content_edits = [change.edits[index] for index in change.content_edit_indices]
        return self.gate_edits(change.path, content_edits or change.edits)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        """The reply must name a listed page. "duplicate" discards `text`, so `is_duplicate` must confirm it."""
        prompt, listed_paths = build_placement_prompt(text, corpus)
        reply = self.request_reply(ORGANIZE, prompt, full_reply=True) if listed_paths else {}
        if reply.get("path") not in listed_paths or reply["action"] == "new_file":
            return NEW_FILE
        path, page = reply["path"], corpus.text(reply["path"])
        if reply["action"] == "duplicate" and is_duplicate(page, text):
            return Placement("duplicate", path)
        if not can_accept_placement(page):
            return NEW_FILE
        sections = find_sections(page, reply["section"] or "") if reply["action"] == "extend_section" else []
        return (
            Placement("extend_section", path, " > ".join(sections[0].heading_path))
            if sections
            else Placement("new_section", path)
        )

    def gate_edits(self, path: str, edits: Sequence[Edit]) -> Gate:
        reply = self.request_reply(GATE, build_gate_prompt(path, edits))
        return Gate(cast(Decision, reply["gate_decision"]), reply["confidence"])

    def request_reply(self, task: Task, prompt: str, full_reply: bool = False) -> Reply:
        messages = task.build_messages(prompt, self.examples.get(task.name, ()))
        self.usage.calls += 1
        if self.brief and not full_reply and task.options and isinstance(self.backend, OptionScorer):
            probabilities, prompt_tokens = self.backend.score_options(messages, task.reply_prefix, task.options)
            self.usage.prompt_tokens += prompt_tokens
            answer = max(probabilities, key=probabilities.__getitem__)
            return {task.answer_key: answer, "confidence": probabilities[answer]}
        completion = self.backend.complete(messages, task.schema, MAX_REPLY_TOKENS)
        self.usage.prompt_tokens += completion.prompt_tokens
        self.usage.reply_tokens += completion.reply_tokens
        return task.parse_completion(completion)


def _parse_edit_verdict(reply: Reply) -> EditVerdict:
    confidence, comment = reply["confidence"], reply.get("reasoning", "")
    if reply["verdict"] == "accept":
        return EditVerdict("serve", "sound", min(1 - confidence, 0.49), comment=comment)
    return EditVerdict("block", "model", max(confidence, 0.5), comment=comment)


@dataclass
class CascadeSystem:
    """Only edits that `first_stage` is uncertain of reach the model, so a prompt injection cannot override a rule."""

    first_stage: System
    llm_system: LlmSystem

    @property
    def usage(self) -> Usage:
        return self.llm_system.usage

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement:
        verdicts = list(self.first_stage.evaluate(change, corpus).edit_verdicts)
        evidence_finder = EvidenceFinder(change, corpus)
        self.usage.edits_seen += len(change.content_edit_indices)
        for index in change.content_edit_indices:
            if _UNCERTAIN_RISK_RANGE[0] <= verdicts[index].risk < _UNCERTAIN_RISK_RANGE[1]:
                self.usage.edits_passed_on += 1
                verdict = self._judge_with_llm(change, change.edits[index], evidence_finder)
                # The model does not say why it objects, so only its objection to a fact change counts as factual.
                is_explained = verdict.decision != "block" or verdicts[index].kind == "fact_change"
                verdicts[index] = replace(verdict, kind=verdicts[index].kind if is_explained else None)
        return aggregate_verdicts(change, verdicts)

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        return self.llm_system.route(query, corpus)

    def gate(self, change: Change, corpus: CorpusView) -> Gate:
        judgement = self.evaluate(change, corpus)
        return Gate(judgement.decision, judgement.confidence)

    def place(self, text: str, corpus: CorpusView) -> Placement:
        placement = self.first_stage.place(text, corpus)
        return placement if placement.action == "duplicate" else self.llm_system.place(text, corpus)

    def _judge_with_llm(self, change: Change, edit: Edit, evidence_finder: EvidenceFinder) -> EditVerdict:
        verdict = self.llm_system.judge_edit(change.path, edit, evidence_finder.find_evidence(edit))
        if verdict.decision == "block":
            return verdict
        gate = self.llm_system.gate_edits(change.path, [edit])
        if gate.decision == "block":
            return replace(verdict, decision="block", reason="model", risk=max(gate.confidence, 0.5))
        if gate.decision == "serve":
            return verdict
        return replace(verdict, decision="annotate", reason=edit.unverified_reason)
