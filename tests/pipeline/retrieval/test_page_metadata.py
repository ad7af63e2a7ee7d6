"""Search over dates, superseded pages and embedded images."""

import base64
import random
import sqlite3
from contextlib import closing

import pytest
from support import PAGE

from pipeline import init
from pipeline.retrieval.index import FILE_NAME
from pipeline.storage.paths import get_state_directory


@pytest.fixture
def open_base(uninitialized_base):
    def initialize_and_open(pages):
        uninitialized_base.write_pages(pages)
        init(uninitialized_base.root)
        return uninitialized_base.open_api()

    return initialize_and_open


def test_date_is_found_in_any_notation(open_base):
    dates = ["2026-09-16", "2026-09-17", "2026-09-18", "2026-10-17", "2025-08-17"]
    pages = {f"daily/{date}.md": "Watered the plants.\n" for date in dates}
    pages |= {"journal/2026/03/05.md": "Fixed the gate.\n", "trip.md": "# Trip\n\nWe left on August 9th, 2024.\n"}
    expected_paths = dict.fromkeys(
        ["17 September 2026", "What did I do on Sept 17th?", "2026-09-17", "9/17/2026", "17.09.2026", "2026年9月17日"],
        "daily/2026-09-17.md",
    )
    expected_paths |= {"5 mars 2026": "journal/2026/03/05.md", "2024-08-09": "trip.md"}
    expected_paths |= {"October 2026": "daily/2026-10-17.md"}
    with open_base(pages) as api:
        assert {query: api.query(query).results[0].path for query in expected_paths} == expected_paths


@pytest.mark.parametrize(
    ("old_header", "new_header"),
    [
        ("---\nstatus: superseded\n---\n# Queue broker\n", ""),
        ("---\nsuperseded_by: '[[new]]'\n---\n# Queue broker\n", ""),
        ("---\nstatus: Deprecated\n---\n# Queue broker\n", "---\nsupersedes: old.md\n---\n"),
        ("# Queue broker\n\n## Status\n\nSuperseded by [ADR 2](new.md)\n\n## Decision\n", ""),
    ],
)
def test_replacement_ranks_above_superseded_page(open_base, old_header, new_header):
    pages = {
        "old.md": f"{old_header}\nThe queue broker is RabbitMQ. Every queue uses that broker.\n",
        "new.md": f"{new_header}# Messaging\n\nWe chose Kafka as the broker for each queue.\n",
    }
    with open_base(pages) as api:
        assert api.route(["which queue broker do we use?"])[0][:2] == ["new.md", "old.md"]
        new_result, old_result = api.query("which queue broker do we use?").results[:2]
        assert (new_result.path, old_result.path) == ("new.md", "old.md")
        assert "superseded" in old_result.notice and "superseded" in api.read("old.md").notice
        assert "superseded" not in (new_result.notice or "")


@pytest.mark.parametrize("template", ["![plan](data:image/png;base64,{})", '<img src="data:image/png;base64,{}">'])
def test_query_returns_sentences_around_embedded_image(open_base, template):
    encoded = base64.b64encode(random.Random(0).randbytes(30_000)).decode()
    text = f"# Kiosk\n\nThe kiosk prints badges. {template.format(encoded)}\nIt stands in the lobby.\n"
    with open_base({"kiosk.md": text}) as api:
        result = api.query("kiosk").results[0]
        assert api.read("kiosk.md").content == text
    assert result.content == text.replace(f"image/png;base64,{encoded}", "…")
    assert not result.left_out and encoded[:10] not in result.summary


def test_index_of_earlier_format_is_rebuilt_and_keeps_its_vectors(base):
    def count_rows(table):
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    with closing(sqlite3.connect(get_state_directory(base.root) / FILE_NAME)) as database:
        database.executescript("UPDATE pages SET title = 'Outdated'; PRAGMA user_version = 1")
        with base.open_api() as api:
            assert api.titles()[PAGE] == "Backups"
        assert count_rows("vectors") == count_rows("passages") > 0
