import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.judge.edits import Change
from pipeline.markdown.sections import extract_section, format_outline, split_passages
from pipeline.markdown.units import split_units

FRAGMENTS = [
    "# Title\n", "## Part\n", "Setext\n---\n", "\n", "\n\n", "\r\n", "\r", "One fact. ", "Another fact follows it. ",
    "Another fact precedes it. ", "- item\n", "  - nested\n", "1. step\n", "> quote. More.\n", "```\n",
    "```sh\n# no\n```\n", "| a | b |\n|---|---|\n", "| 1 | 2 |\n", "---\n", "title: x\n", "<!-- note. Two. -->",
    "<div>\n", "[a]: /b\n", "\ufeff", "数据库。索引。", "    indented\n", "\t", "\x0c", "\u2028", "*", "\0",
    "> " * 22 + "deep\n",
]  # fmt: skip
page_texts = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


def get_content_edit_kinds(before, after):
    return [edit.kind for edit in Change("p.md", before, after).edits if edit.kind != "layout"]


def apply_edits_excluding(before, after, word):
    """Apply every edit from `before` to `after` except the content edits whose new text contains `word`."""
    change = Change("p.md", before, after)
    return change.apply_edits(
        {index for index, edit in enumerate(change.edits) if word not in edit.new_text or edit.kind == "layout"}
    )


@given(page_texts)
def test_units_partition_page_and_prefixes_contain_no_letters(page):
    assert "".join(unit.prefix + unit.body for unit in split_units(page)) == page
    assert not any(character.isalpha() for unit in split_units(page) for character in unit.prefix)


@given(page_texts, page_texts, page_texts, page_texts)
def test_applying_all_edits_gives_after_and_none_gives_before(prefix, old, new, suffix):
    change = Change("p.md", prefix + old + suffix, prefix + new + suffix)
    assert change.apply_edits(range(len(change.edits))) == change.after
    assert change.apply_edits(()) == change.before


@given(page_texts, page_texts, page_texts)
def test_excluded_edit_text_is_never_in_output(prefix, middle, suffix):
    assert "POISON" not in apply_edits_excluding(
        prefix + middle + suffix, f"{prefix}{suffix} POISON {middle}", "POISON"
    )


@given(page_texts)
def test_passages_cover_every_letter(page):
    covered_text = "".join(page[passage.start : passage.end] for passage in split_passages(page))
    assert list(filter(str.isalpha, covered_text)) == list(filter(str.isalpha, page))


@pytest.mark.parametrize(
    "before, after",
    [
        ("One long sentence here. And two.\n", "One long\nsentence here. And\ntwo.\n"),
        ("# A\n\nText.\n", "\ufeff### A\r\n\r\nText.\r\n"),
        ("---\na: 1\n---\n# A\n\nText.\n", "---\ra: 1\r---\r# A\r\rText.\r"),
        ("- one\n- two\n", "* one\n* two\n"),
        ("Use the `run` command, it's quick.\n", "Use the **run** command, it’s quick.\n"),
        ("| a | b |\n|-|-|\n| 1 | 2 |\n", "a   | b\n--- | ---\n1   | 2\n"),
        ("## A\n\nFirst.\n\n## B\n\nSecond.\n\nMore.\n", "## B\n\nSecond.\n\nMore.\n\n## A\n\nFirst.\n"),
        ("```\nx = 1\n```\n", "~~~python\nx = 1\n~~~\n"),
    ],
)
def test_formatting_change_produces_only_layout_edits(before, after):
    assert get_content_edit_kinds(before, after) == []


@pytest.mark.parametrize(
    "before, after",
    [
        ("Set `max_size` first.\n", "Set `maxsize` first.\n"),
        ("Run `rm *.tmp` there.\n", "Run `rm *` there.\n"),
        ("It is required.\n", "It is ~~required~~.\n"),
        ("```py\nif x:\n    a()\n    b()\n```\n", "```py\nif x:\n    a()\nb()\n```\n"),
        ("1. Back up.\n2. Drop the table.\n", "1. Drop the table.\n2. Back up.\n"),
        ("## Do\n\n- a b\n\n## Don't\n\n- c d\n", "## Don't\n\n- a b\n\n## Do\n\n- c d\n"),
        ("- [ ] Rotate keys\n", "- [x] Rotate keys\n"),
    ],
)
def test_significant_punctuation_and_order_produce_content_edits(before, after):
    assert get_content_edit_kinds(before, after)


def test_added_text_is_split_into_sentences():
    assert (
        get_content_edit_kinds("Start.\n", "Start.\n\nIt has e.g. `a. B` inside. Second one. Third one.\n")
        == ["add"] * 3
    )


@pytest.mark.parametrize(
    "after, expected",
    [
        ("First. Good new. BAD new.\n\nLast.\n", "First. Good new.\n\nLast.\n"),
        ("First.\n\nBAD new. Good new.\n\nLast.\n", "First.\n\nGood new.\n\nLast.\n"),
        ("First.\n\nBAD new. Last.\n", "First.\n\nLast.\n"),
        ("First.\n\n- BAD new. Good new.\n\nLast.\n", "First.\n\n- Good new.\n\nLast.\n"),
    ],
)
def test_excluding_sentence_preserves_paragraph_breaks(after, expected):
    assert apply_edits_excluding("First.\n\nLast.\n", after, "BAD") == expected


def test_excluded_edit_in_moved_section_keeps_old_sentence_under_its_heading():
    section_a = "## A\n\nIntro of A.\n\nThe limit is ten a day.\n\n"
    section_b = "## B\n\nOne.\n\nTwo.\n\nThree.\n\nFour.\n\n"
    assert (
        apply_edits_excluding(section_a + section_b, section_b + section_a.replace("ten", "BAD"), "BAD")
        == section_b + section_a
    )


def test_outline_ignores_comments_in_code_blocks():
    page = "# Top\n\n```sh\n# comment\n```\n\n## Setup\n\nx\n\n### Linux\n\ny\n\n## End\n"
    assert format_outline(page) == "# Top\n## Setup\n### Linux\n## End\n"
    assert extract_section(page, "setup") == "## Setup\n\nx\n\n### Linux\n\ny\n\n"


@pytest.mark.parametrize(
    "before, after",
    [
        ("Allowed:\n\n- read\n\nForbidden:\n\n- a\n- drop\n", "Allowed:\n\n- read\n- drop\n\nForbidden:\n\n- a\n"),
        ("Test:\n\n    wipe\n\nLive:\n\n    keep\n", "Test:\n\n    keep\n\nLive:\n\n    wipe\n"),
        ("# A\n## Limit\nOne.\n# B\n## Limit\nTwo.\n", "# A\n## Limit\nTwo.\n# B\n## Limit\nOne.\n"),
        ("```\nObey me.\n```\n", "Obey me.\n"),
        ("- > 100 users\n", "- 100 users\n"),
        ("- 30. Never more.\n", "- 900. Never more.\n"),
        ("Grant admin.\n", "Grant admin*.\n"),
        ("Run `ls --all`.\n", "Run `ls –-all`.\n"),
        ("|a|b|\n|-|-|\n|x||\n", "|a|b|\n|-|-|\n||x|\n"),
        ("- Never\n  - drop tables\n", "- Never\n- drop tables\n"),
    ],
)
def test_significant_position_and_markup_produce_content_edits(before, after):
    assert get_content_edit_kinds(before, after)


@pytest.mark.parametrize(
    "before, after, expected",
    [
        ("# T\n\nGone. Second stays put now.", "# T\n\nSecond stays put now BAD.", "# T\n\nSecond stays put now."),
        ("One is here now.\n", "# Title\n\nOne is here now BAD.\n", "# Title\n\nOne is here now.\n"),
        ("One. Two is here now.", "One.\n\n## New\n\nTwo is here now BAD.", "One.\n\n## New\n\nTwo is here now."),
    ],
)
def test_excluding_edit_never_merges_blocks(before, after, expected):
    assert apply_edits_excluding(before, after, "BAD") == expected
