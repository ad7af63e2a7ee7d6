import pytest
from support import HARBOUR, ScriptedSystem, assert_one_line_error

from pipeline import init

NUMBERS_TEXT = """---
tier: A
title: Numbers
sources: ["https://intranet.example/merger"]
caveat: Unaudited.
---
# Numbers

| Claim | **Tier** | Value |
|---|---|---|
| Uptime | A | 99.9% |
| Churn | B | 4.2% |
| Salary | C | 71234 |
| Bonus | | 555 |

See [[Merger plan]], [our next step](deals/merger-plan.md), [the Osprey deal][1], ![[merger-plan]], [[Layoffs]],
<a href="deals/merger-plan.md">Osprey</a>, ![chart](deals/merger.png) and [[about|us]]. <!-- Osprey --> %%Osprey%%

[1]: deals/merger-plan.md "Osprey"
"""
PAGES = {
    "numbers.md": NUMBERS_TEXT,
    "team/about.md": "---\ntier: a\n---\n# About\n\nWe make queues. We are ten. See [numbers](../numbers.md).\n",
    "deals/merger-plan.md": "# Osprey\n\nWe buy them.\n",
    "partners.md": "---\ntier: B\n---\n# Partners\n\nThree resellers.\n",
}


@pytest.fixture
def base(uninitialized_base):
    uninitialized_base.write_pages(PAGES)
    init(uninitialized_base.root, "heuristic")
    return uninitialized_base


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "site"


def read_output_files(output_directory):
    files = [file for file in output_directory.rglob("*") if file.is_file()]
    return {file.relative_to(output_directory).as_posix(): file.read_text() for file in files}


def test_publish_outputs_only_tier_a_and_no_link_reveals_private_page(base, output_directory):
    base.run_cli("publish", output_directory)
    text = read_output_files(output_directory)["numbers.md"]
    assert read_output_files(output_directory).keys() == {"numbers.md", "team/about.md"}
    assert "| Claim | Value |\n| --- | --- |\n| Uptime | 99.9% |\n\n" in text
    assert "our next step" in text and "[us](team/about.md)" in text and "Caveat: Unaudited." in text
    private_words = "tier", "churn", "71234", "555", "merger", "osprey", "layoffs"
    assert not [word for word in private_words if word in text.lower()]


def test_also_flag_publishes_tier_b_but_never_tier_c(base, output_directory):
    base.run_cli("publish", output_directory, "--also", "partners.md", "--also", "numbers.md")
    output_files = read_output_files(output_directory)
    assert "partners.md" in output_files
    assert "4.2%" in output_files["numbers.md"] and "71234" not in output_files["numbers.md"]
    assert_one_line_error(
        base.invoke_cli("publish", output_directory, "--also", "deals/merger-plan.md"), "never published"
    )


def test_second_publish_removes_only_previously_published_files(base, output_directory):
    base.run_cli("publish", output_directory)
    (output_directory / "CNAME").write_text("example.com")
    base.write_pages({"team/about.md": PAGES["team/about.md"].replace("tier: a", "tier: C")})
    assert base.run_cli_json("publish", output_directory)["removed"] == ["team/about.md"]
    assert read_output_files(output_directory).keys() == {"numbers.md", "CNAME"}
    assert not (output_directory / "team").exists()
    assert "about" not in read_output_files(output_directory)["numbers.md"]
    (output_directory / "numbers.md").write_text("Edited by hand.")
    assert_one_line_error(base.invoke_cli("publish", output_directory), "not as publish wrote it")
    assert_one_line_error(base.invoke_cli("publish", base.root / "site"), "overlaps the base")


def test_publish_outputs_only_trusted_text_and_any_version_can_make_row_private(base, output_directory):
    base.write_pages(
        {
            "team/about.md": PAGES["team/about.md"].replace("About", "BAD title").replace("ten", "MAYBE twenty"),
            "numbers.md": NUMBERS_TEXT.replace("| A | 99.9%", "| C | BAD"),
            "new.md": "---\ntier: A\n---\n# New\n",
            "partners.md": PAGES["partners.md"].replace("B", "A"),
        }
    )
    with base.open_api(ScriptedSystem()) as api:
        held_entries = api.publish(output_directory).held
    assert [entry.item for entry in held_entries] == ["new.md", "partners.md", "team/about.md"]
    output_files = read_output_files(output_directory)
    assert (
        "# About\n\nWe make queues. See" in output_files["team/about.md"] and "99.9" not in output_files["numbers.md"]
    )


def test_derived_page_is_never_more_public_than_its_source(base, output_directory, source_directory):
    source_directory.write_pages({"harbour.md": HARBOUR, "own.md": f"---\ntier: C\n---\n{HARBOUR}"})
    with base.open_api(ScriptedSystem()) as api:
        api.ingest()
        source_directory.write_pages({"harbour.md": HARBOUR + "More.\n"})
        assert [path for path in api.publish(output_directory).pages if "project" in path] == ["project/harbour.md"]
        assert "its source has changed" in read_output_files(output_directory)["project/harbour.md"]
        api.add_source("project", source_directory.root, ["*.md"], "C")
        assert api.publish(output_directory).removed == ["project/harbour.md"]
        api.add_source("project", source_directory.root, ["*.md"], "A")
        base.write_pages({"project/own.md": base.read_file("project/own.md").replace("tier: C", "tier: A")})
        api.approve("project/own.md")
        assert "project/own.md" not in api.publish(output_directory).pages


@pytest.mark.parametrize(
    ("html", "is_match"),
    [
        ("<b>99.9% uptime</b>", True),
        ("99.99% uptime", False),
        ("199.9% uptime", False),
        ("99.9% uptime and 98% uptime", False),
    ],
)
def test_publish_fails_when_pinned_value_differs(base, output_directory, write_settings, tmp_path, html, is_match):
    (tmp_path / "index.html").write_text(html)
    pin = {"file": str(tmp_path / "index.html"), "shows": "{} uptime", "page": "numbers.md", "row": "Uptime"}
    write_settings(model="heuristic", pins=[pin])
    process = base.invoke_cli("publish", output_directory)
    assert (process.returncode == 0) == is_match
    assert output_directory.exists() == is_match
    assert ("disagrees" in process.stderr) == (not is_match)


def test_pages_are_unpublished_when_source_becomes_private_or_excludes_them(base, output_directory, source_directory):
    text_with_links = f"{HARBOUR}\nSee [[layoffs]] and [[salaries]].\n"
    source_directory.write_pages(
        {"a.md": text_with_links, "b.md": HARBOUR, "c.md": HARBOUR, "layoffs.md": "---\ntier: C\n---\nIn May."}
    )
    source_directory.write_pages({"hr/salaries.md": HARBOUR})
    with base.open_api(ScriptedSystem()) as api:
        api.add_source("project", source_directory.root, ["*.md"], "A")
        api.ingest()
        source_directory.write_pages({"b.md": f"---\ntier: C\n---\n{HARBOUR}"})
        api.add_source("project", source_directory.root, ["[ab].md"], "A")
        assert [entry.item for entry in api.publish(output_directory).held] == ["project/b.md", "project/c.md"]
    assert "See another note and another note." in read_output_files(output_directory)["project/a.md"]


def test_private_rows_are_omitted_under_variant_tier_headers_and_in_html(uninitialized_base, output_directory):
    table = "| Claim | Tier (A/B/C) |\n|---|---|\n| Secret | C |\n"
    badge = '[![b](plan.png)](https://example.com) <img src="https://example.com/a.png">'
    html = "<table><tr><th>Claim</th><th>Tier</th></tr><tr><td>Secret</td><td>C</td></tr></table>"
    uninitialized_base.write_pages(
        {name: f"---\ntier: A\n---\n{text}\n" for name, text in (("a.md", f"{table}\n{badge}"), ("b.md", html))}
    )
    init(uninitialized_base.root, "heuristic")
    uninitialized_base.run_cli("publish", output_directory)
    text = "".join(read_output_files(output_directory).values())
    assert "Secret" not in text and "plan.png" not in text and "https://example.com/a.png" in text


@pytest.mark.parametrize("missing_pattern", ["**/*.md", "team/*.md", "[nt]*/*.md"])
def test_publish_keeps_site_while_pages_are_missing(uninitialized_base, output_directory, missing_pattern):
    paths = [f"{directory}/{name}.md" for directory in ("team", "news", "legal") for name in "abc"]
    uninitialized_base.write_pages({path: f"---\ntier: A\n---\n# {path}\n" for path in paths})
    init(uninitialized_base.root, "heuristic")
    with uninitialized_base.open_api(ScriptedSystem()) as api:
        api.publish(output_directory)
        for file in uninitialized_base.root.glob(missing_pattern):
            file.unlink()
        api.status()
        assert_one_line_error(uninitialized_base.invoke_cli("publish", output_directory), "missing", "approve")
        assert read_output_files(output_directory).keys() == set(paths)
        api.approve_all()
        assert "team/a.md" in api.publish(output_directory).removed


def test_publish_removes_one_deleted_page_without_approval(base, output_directory):
    with base.open_api(ScriptedSystem()) as api:
        api.publish(output_directory)
        (base.root / "team/about.md").unlink()
        assert api.publish(output_directory).removed == ["team/about.md"]


@pytest.mark.parametrize("text", ["We make queues daily.", "# About\n\nSalaries rise.", "Three resellers left."])
def test_write_without_path_never_extends_publishable_page(base, text):
    with base.open_api(ScriptedSystem()) as api:
        result = api.write(text)
    assert (result.status, result.action) == ("written", "new_file")
