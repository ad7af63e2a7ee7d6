"""A write is dropped as a duplicate only if the stored text entails all of it."""

import pytest

from pipeline.sources.grounding.claims import parse_claim
from pipeline.systems.placement_model import is_duplicate

LOG_TEXT = """# Operations log

We rolled out deckpass. We rolled back the release.

Backups are kept for 30 days. Logs are kept for 7 days. The staging cluster runs in Frankfurt.

We plan to migrate the wiki to Postgres. If the disk fills up, the agent deletes old snapshots.

Some customers prefer invoices by post. Version 3.2 passed the review. See [the plan](old.md).

## Kiosk

It prints badges.

## Scanner

It reads passports.
"""
NEW_NOTES = [
    "We rolled back deckpass.",
    "Logs are kept for 30 days.",
    "The staging cluster ran in Frankfurt.",
    "We migrated the wiki to Postgres.",
    "The agent deletes old snapshots.",
    "Customers prefer invoices by post.",
    "Version 3.3 passed the review.",
    "See [the plan](new.md).",
    "The scanner prints badges.",
    "## Scanner\n\nIt prints badges.",
    "We rolled out deckpass. We tested it first.",
]
DUPLICATE_NOTES = ["Deckpass was rolled out.", "Backups are retained for thirty days.", "The kiosk prints badges."]


def test_only_fully_entailed_notes_are_duplicates():
    assert [note for note in NEW_NOTES + DUPLICATE_NOTES if is_duplicate(LOG_TEXT, note)] == DUPLICATE_NOTES


def test_write_keeps_note_that_combines_two_stored_sentences(base):
    base.write_pages({"log.md": LOG_TEXT})
    with base.open_api() as api:
        api.approve("log.md")
        assert api.write("Deckpass was rolled out.").action == "duplicate"
        assert "We rolled back deckpass." in base.read_file(api.write("We rolled back deckpass.").path)


def test_write_keeps_second_dated_event(base):
    template = "The fire drill took place on {}."
    base.write_pages({"drills.md": f"# Drills\n\n{template.format('2026-02-01')}\n"})
    with base.open_api() as api:
        api.approve("drills.md")
        content = api.read(api.write(template.format("2026-08-01")).path).content
    assert template.format("2026-08-01") in content and "2026-02-01" in base.read_file("drills.md")


@pytest.mark.parametrize(
    ("template", "values", "is_contradiction"),
    [
        ("Version {} passed the security review.", ("3.2", "3.3"), False),
        ("Invoice {} is payable by bank transfer.", ("1041", "1042"), False),
        ("The fire drill took place on {}.", ("2026-02-01", "3 August 2026"), False),
        ("{}: backup restore test, storage team.", ("2026-02-01", "2026-08-03"), False),
        ("The billing service runs version {}.", ("3.2", "3.3"), True),
        ("The supplier audit deadline is {}.", ("2026-02-01", "2026-08-03"), True),
        ("The parent company was founded on {}.", ("2016-02-01", "2017-08-03"), True),
        ("Version 3.2 passed the review in {} days.", ("4", "9"), True),
    ],
)
def test_other_version_or_event_is_no_contradiction(template, values, is_contradiction):
    first_claim, second_claim = (parse_claim(template.format(value)) for value in values)
    assert first_claim.contradicts(second_claim) == is_contradiction
