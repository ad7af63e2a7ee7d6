import nbformat
import pytest
from nbclient import NotebookClient
from support import CHECKOUT

from bench.tables import build_published_tables


def extract_tables(notebook):
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output["text/markdown"] for output in outputs if "text/markdown" in output]


@pytest.mark.parametrize("notebook_name", ["benchmark", "fine-tuning"])
def test_notebook_tables_match_saved_results(notebook_name):
    notebook = nbformat.read(CHECKOUT / "notebooks" / f"{notebook_name}.ipynb", as_version=4)
    saved_tables = extract_tables(notebook)
    NotebookClient(notebook).execute(cwd=CHECKOUT / "notebooks")
    assert any("eval accuracy" in table for table in saved_tables)
    assert extract_tables(notebook) == saved_tables


def test_docs_tables_match_saved_results():
    docs_text = "".join(file.read_text() for file in (CHECKOUT / "docs").glob("*.md"))
    for table in build_published_tables(CHECKOUT / "results").values():
        assert docs_text.count(table) == 1, table
