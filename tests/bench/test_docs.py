import pytest

from bench.docs import update_tables
from pipeline.errors import PeripheralError

TEMPLATE = "# Results\n\n{}\n\n| other |\n| --- |\n| 1 |\n"
OLD_TABLE, NEW_TABLE = "| mode |\n| --- |\n| 1 |\n| 2 |", "| mode |\n| --- |\n| 3 |"


def test_update_tables_replaces_only_table_with_same_header(tmp_path):
    file = tmp_path / "results.md"
    file.write_text(TEMPLATE.format(OLD_TABLE))
    assert update_tables(tmp_path, {"modes": NEW_TABLE}) == [file]
    assert file.read_text() == TEMPLATE.format(NEW_TABLE)
    assert update_tables(tmp_path, {"modes": NEW_TABLE}) == []


def test_update_tables_writes_nothing_if_header_is_missing(tmp_path):
    file = tmp_path / "results.md"
    file.write_text(TEMPLATE.format(OLD_TABLE))
    with pytest.raises(PeripheralError, match="0 renamed tables"):
        update_tables(tmp_path, {"modes": NEW_TABLE, "renamed": "| absent |\n| --- |"})
    assert file.read_text() == TEMPLATE.format(OLD_TABLE)
