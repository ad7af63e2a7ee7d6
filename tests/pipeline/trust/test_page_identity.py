"""A page made from the same template as a deleted page is not a rename of it."""

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE

TEMPLATE = """{heading}

## Agenda

We go through the renewal terms, the open support tickets and the plan for the next quarter. Afterwards the account
owner sends the minutes to everyone who attended, and files a copy with the contract.

## Outcome

{outcome}
"""


@pytest.mark.parametrize(
    ("old_path", "new_path", "old_heading", "new_heading"),
    [
        ("call-acme.md", "call-globex.md", "# Call with Acme", "# Call with Globex"),
        ("acme/call.md", "globex/call.md", "# Acme", "# Globex"),
        ("Call with Acme.md", "Call with Globex.md", "", ""),
        ("acme.md", "globex.md", "# Call\n\nClient: Acme", "# Call\n\nClient: Globex"),
        ("acme.md", "globex.md", "# Call", "# Call"),
        ("calls/2026-09-17.md", "calls/2026-09-18.md", "# Call", "# Call"),
        ("a.md", "b.md", "---\ntitle: 与甲公司通话\n---", "---\ntitle: 与乙公司通话\n---"),
    ],
)
def test_page_from_same_template_is_not_a_rename(base, kb, old_path, new_path, old_heading, new_heading):
    base.write_pages({old_path: TEMPLATE.format(heading=old_heading, outcome="Approved.")})
    kb.approve(old_path)
    (base.root / old_path).unlink()
    base.write_pages({new_path: (new_text := TEMPLATE.format(heading=new_heading, outcome="MAYBE rejected."))})
    assert [change.renamed_from for change in kb.status().changes] == [None, None]
    assert kb.read(new_path).content == new_text


@pytest.mark.parametrize(
    ("new_path", "title"), [("02-backups.md", "Backups"), ("guide.md", "Backup guide"), ("archives.md", "Archives")]
)
def test_renaming_and_retitling_does_not_bypass_block(base, kb, new_path, title):
    (base.root / PAGE).unlink()
    base.write_pages({new_path: BLOCKED_TEXT.replace("# Backups", f"# {title}")})
    assert kb.read(new_path).content == ORIGINAL_TEXT.replace("# Backups", f"# {title}")
