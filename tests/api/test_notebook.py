"""The example notebook, run in a Jupyter kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).resolve().parents[2] / "docs/example/wine.ipynb"


@pytest.mark.slow
def test_example_notebook_runs(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    model, accuracy, _, simulation, proof, report = (output.data for output in outputs if "data" in output)
    assert "<iframe" in model["text/html"]
    assert float(accuracy["text/plain"]) > 0.85
    assert simulation["text/plain"].startswith("(True, ") and proof["text/plain"] == "True"
    assert (tmp_path / report["text/plain"].strip("'")).is_file()
