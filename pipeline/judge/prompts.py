"""Formats edits as prompts for a language model."""

from collections.abc import Iterable, Sequence

from pipeline.judge.edits import Edit
from pipeline.judge.verdicts import EvidenceSentence


def build_eval_prompt(path: str, edits: Sequence[Edit], evidence: Iterable[EvidenceSentence]) -> str:
    evidence_text = "".join(f"\n{sentence.path}: {sentence.text}" for sentence in evidence)
    evidence_section = f"\nElsewhere in the base:{evidence_text}" if evidence_text else ""
    return f"[EVAL] {_format_edits(path, edits)}{evidence_section}"


def build_gate_prompt(path: str, edits: Sequence[Edit]) -> str:
    return f"[GATE] {_format_edits(path, edits)}"


def _format_edits(path: str, edits: Sequence[Edit]) -> str:
    """Every line of page text has a prefix character, so that it cannot be mistaken for a part of the prompt."""
    lines, heading = [path], ""
    for edit in edits:
        if edit.first_unit.heading != heading and edit.first_unit.kind != "heading":
            heading = edit.first_unit.heading
            lines.append(f"@ {' '.join(heading.split())}")
        if edit.kind == "layout":
            if lines[-1] != "= (layout only)":
                lines.append("= (layout only)")
        elif edit.kind == "move":
            lines.append(f"= (moved) {' '.join(edit.new_text.split())}")
        else:
            lines += [f"- {line}" for line in edit.old_text.splitlines()]
            lines += [f"+ {line}" for line in edit.new_text.splitlines()]
    return "\n".join(lines)
