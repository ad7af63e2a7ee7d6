"""Applies three changes to a copy of the French wiki, and shows what is served to an agent."""

from bench.bases import load_pages
from bench.cases import DATA_DIRECTORY
from bench.repository import commit_pages, create_temporary_base
from datagen.labelled_change import apply_edits
from pipeline.api import render
from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.api.standalone import init

_DEMO_CHANGES = {
    "A corruption": ("verbes/subjonctif.md", {"- que nous prenions": "- que nous prznkions"}),
    "A good edit": ("verbes/passe-compose.md", {"La grande majorité des verbes": "La plupart des verbes"}),
    "A mixed change": (
        "verbes/conditionnel.md",
        {"- vous finiriez": "- vous finqzrx", "*Tu devrais te reposer.*": "*Tu devrais te reposer un peu.*"},
    ),
}
_QUERY = "Comment forme-t-on le présent du subjonctif ?"
_TOKEN_BUDGET = 350


def run_demo() -> str:
    pages = load_pages(DATA_DIRECTORY / "bases" / "french-grammar")
    transcript = []
    with create_temporary_base(pages) as root:
        init(root)
        for title, (path, edits) in _DEMO_CHANGES.items():
            transcript.append(f"{title} in {path}:" + "".join(f"\n  {old}  ->  {new}" for old, new in edits.items()))
            edited_text = apply_edits(pages[path], ({"old": old, "new": new} for old, new in edits.items()))
            commit_pages(root, {path: edited_text})
        mixed_path = _DEMO_CHANGES["A mixed change"][0]
        with KnowledgeBase(root) as base:
            transcript.append(f"$ peripheral status\n{render.format_status(base.status())}")
            answer = render.format_answer(base.query(_QUERY, _TOKEN_BUDGET))
            transcript.append(f'$ peripheral query "{_QUERY}" --budget {_TOKEN_BUDGET}\n{answer}')
            for heading in ("Formation du présent", "Emplois du présent"):
                page = render.format_page(base.read(mixed_path, heading)).rstrip()
                transcript.append(f'$ peripheral read {mixed_path} --section "{heading}"\n{page}')
    return "\n\n".join(transcript)
