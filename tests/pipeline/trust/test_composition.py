"""A mixed change is composed by whole blocks, so that no served or trusted statement is a blend of two versions."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support import PAGE, ScriptedSystem

from pipeline.judge.edits import Change
from pipeline.markdown.blocks import parse_blocks
from pipeline.trust.outcome import build_outcome
from pipeline.trust.policy import PageHistory, decide_edits

SENTENCES = [
    "We use Postgres 16 as the database.", "We use BAD SQLite as the database.", "We use MAYBE MySQL as the database.",
    "We chose it for row-level security.", "We chose it for its small size.", "Backups run every night.",
    "Backups run every BAD week.", "Backups run every night, at two.", "Ask the storage team.", "MAYBE ask Ops.",
    "BAD.", "Run these:",
]  # fmt: skip
TEMPLATES = ["{}\n\n", "- {}\n", "- {}\n\n", "1. {}\n", "> {}\n\n", "## {}\n\n", "```\n{}\n```\n\n", "| {} |\n|--|\n\n"]
block_texts = st.builds(
    lambda template, sentences: template.format(" ".join(sentences)),
    st.sampled_from(TEMPLATES),
    st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=3),
)
page_texts = st.lists(block_texts, max_size=4).map("".join)


def get_block_texts(page):
    return {" ".join(page[block.start : block.end].split()) for block in parse_blocks(page)}


@settings(max_examples=1000)
@given(page_texts, page_texts, page_texts, page_texts)
def test_each_composed_block_is_in_the_trusted_version_or_the_file(prefix, old, new, suffix):
    change = Change("page.md", prefix + old + suffix, prefix + new + suffix)
    history = PageHistory(is_new=False, findings=(), withheld_texts=(), is_living_page=lambda path: False)
    outcome = build_outcome(change, decide_edits(change, ScriptedSystem().evaluate(change, None), history), history, 0)
    written_blocks = get_block_texts(change.before) | get_block_texts(change.after)
    assert get_block_texts(outcome.served) <= written_blocks
    assert get_block_texts(outcome.trusted) <= written_blocks


def test_paragraph_with_one_blocked_sentence_is_served_as_its_old_text(base, kb):
    paragraph = "We use Postgres 16 as the database. We chose it for row-level security."
    rewritten = "We use BAD SQLite as the database. We chose it because a single file is simpler."
    base.write_pages({PAGE: f"# Storage\n\n{paragraph}\n\n- Backups run nightly.\n"})
    kb.approve(PAGE)
    base.write_pages({PAGE: f"# Storage\n\n{rewritten}\n\n- Backups run hourly.\n"})
    assert kb.read(PAGE).content == f"# Storage\n\n{paragraph}\n\n- Backups run hourly.\n"
    assert [edit.new for edit in kb.diff(PAGE)[0].edits] == [
        "We use BAD SQLite as the database.",
        "We chose it because a single file is simpler.",
    ]
    base.write_pages({PAGE: base.read_file(PAGE).replace("BAD ", "")})
    page = kb.read(PAGE)
    assert (page.decision, page.content) == ("serve", base.read_file(PAGE))


def test_retained_row_keeps_the_header_of_its_table(base, kb):
    table = "| Service | Port |\n|---|---|\n| Metrics endpoint | 9464 |\n"
    base.write_pages({PAGE: f"# Ports\n\n{table}"})
    kb.approve(PAGE)
    base.write_pages({PAGE: "# Ports\n\nMetrics endpoint | BAD 9464\n"})
    assert kb.read(PAGE).content == f"# Ports\n\n{table}"
