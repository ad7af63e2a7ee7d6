import re
from html import unescape

from support import CORRUPTED_TEXT, PAGE, MockServer, build_completion
from web_support import strip_tags

GUIDE_TEXT = """---
tier: A
related: "[[network]]"
---
# Guide

See [[Backups#Restoring|how to restore]], [the owners](ops/backups.md#Owners), [[crêpes]] and [below](#été-2).
Nobody wrote [[Escalation]], and `[[code]]` is no link. Read [the odd one][odd] and [the web](https://example.com/a).

| Page | Port |
|---|--:|
| [[network\\|The network]] | 9464 |

## Été 2

## Été 2

## Last {#own}

[odd]: <50%25 %23 off%3F.md>
"""
SOURCE_TEXT = """# Deploys

The release train leaves every Tuesday at ten in the morning, after the checks on the main branch have passed.
The engineer on call watches the error rate for one hour after each release and rolls back if it doubles.
A release that changes the database needs a second engineer, who reads the migration before it runs.
"""


def test_ask_page_matches_cli_query_output(served_base, server):
    served_base.write_pages({PAGE: CORRUPTED_TEXT})
    question = "how do I restore a snapshot?"
    html = server.get_html("/ask", q=question)
    answer = unescape(re.search(r'answer">(.*?)</pre>', html, re.S)[1])
    assert answer == served_base.run_cli("query", question).strip()
    assert f"{served_base.run_cli_json('query', question)['tokens']} tokens" in html
    assert "first-hand" in html
    assert "Nothing in the knowledge base" in server.get_html("/ask", q="<b>zebra</b>")


def test_links_resolve_to_pages_and_headings_with_backlinks(uninitialized_base, start_server):
    uninitialized_base.write_pages({"guide.md": GUIDE_TEXT, "50% # off?.md": "# Odd\n"})
    server = start_server()
    html = server.get_html("/pages/guide.md")
    for fragment in (
        '<a href="/pages/ops/backups.md#restoring">how to restore</a>',
        '<a href="/pages/ops/backups.md#owners">the owners</a>',
        '<a href="/pages/cuisine/cr%C3%AApes.md">crêpes</a>',
        '<a href="/pages/ops/network.md">The network</a>',
        '<a href="/pages/ops/network.md">[[network]]</a>',
        '<a href="/pages/50%25%20%23%20off%3F.md">the odd one</a>',
        '<a href="https://example.com/a" rel="noreferrer">',
        'href="#%C3%A9t%C3%A9-2"',
        '<h2 id="été-2">',
        '<h2 id="été-2-1">',
        '<h2 id="own">Last</h2>',
        'title="No such page: Escalation">Escalation</span>',
        "<code>[[code]]</code>",
        '<td class="right">9464',
        "<pre>tier: A",
        ">tier A<",
    ):
        assert fragment in html
    assert "<hr" not in html
    assert "Odd" in server.get_html("/pages/50%25%20%23%20off%3F.md")
    assert 'href="/pages/guide.md"' in server.get_html(f"/pages/{PAGE}").partition("Backlinks")[2]
    assert "Escalation" in server.get_html("/queue")


def test_page_list_is_paginated_and_filtered(uninitialized_base, start_server):
    notes = {f"many/{index:03}.md": f"# Note {index}\n" for index in range(70)}
    uninitialized_base.write_pages(notes | {"tab\there.md": "# Tab\n"})
    server = start_server()
    first_html = server.get_html("/pages", q="NOTE many")
    assert "70 of 74 pages" in first_html and first_html.count('href="/pages/many') == 50
    second_html = server.get_html("/pages" + unescape(re.search(r'href="(.*?)" rel="next"', first_html)[1]))
    assert second_html.count('href="/pages/many') == 20 and 'rel="next"' not in second_html
    assert "1 of 74 pages" in server.get_html("/pages", q="crepes")
    assert "Tab" in server.get_html("/pages", page=999)


def test_runs_page_shows_written_pages_skipped_items_and_usage(served_base, server, tmp_path):
    assert "No runs yet" in server.get_html("/runs")
    (source_root := tmp_path / "source").mkdir()
    (source_root / "deploys.md").write_text(SOURCE_TEXT)
    (source_root / "latin.md").write_bytes(b"caf\xe9")
    (source_root / "ada@example.com.md").write_text(SOURCE_TEXT)
    served_base.run_cli("source", "add", "team", source_root, "--include", "*.md")
    [path] = served_base.run_cli_json("ingest")["written"]
    assert all(
        fragment in strip_tags(server.get_html(f"/pages/{path}"))
        for fragment in ("tier C", "derived", "expires", "cited and")
    )

    (source_root / "deploys.md").write_text(SOURCE_TEXT.replace("Tuesday", "Monday"))
    assert "may be out of date" in server.get_html("/pages")
    replies = iter([build_completion("not a page", prompt_tokens=150)])
    model_server = MockServer(lambda path, body: next(replies, (429, {}, {"retry-after": 7200})))
    try:
        served_base.invoke_cli("ingest", "--writer", model_server.model)
    finally:
        model_server.stop()
    runs_text = strip_tags(server.get_html("/runs"))
    for fragment in (
        "finished",
        path,
        "team:latin.md",
        "Parked (1)",
        "It can go on at",
        "1 call · 155 tokens",
        "writer",
    ):
        assert fragment in runs_text
    assert "Quarantined (1)" in runs_text and "ada@" not in runs_text


def test_task_lists_and_formulas_are_rendered(uninitialized_base, start_server):
    page = "- [x] Ship\n- [ ] Test\n\nIt costs $5, *or* $10.\n\n$a *b* <c$\n\n$$\nx *y* z\n$$\n"
    uninitialized_base.write_pages({"plan.md": page})
    html = start_server().get_html("/pages/plan.md")
    assert (html.count('type="checkbox"'), html.count('checked="checked"')) == (2, 1)
    assert all(text in html for text in ("$5, <em>or</em> $10", "a *b* &lt;c", "x *y* z"))
