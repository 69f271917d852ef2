"""Notebooks can be read without running them, and they run."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(r"(?<![\w.:/)])/(home|Users|root|tmp|work|var|opt|usr)/|\b[A-Z]:\\\\?Users|site-packages")
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_there_are_notebooks():
    assert NOTEBOOKS


@each_notebook
def test_a_notebook_is_saved_with_the_outputs_of_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    texts = [cell.source for cell in notebook.cells] + [output.get("text", "") for output in outputs]
    texts += [str(text) for o in outputs for kind, text in o.get("data", {}).items() if kind != "image/png"]
    assert not [text for text in texts if MACHINE_PATH.search(text)]


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    if "torch" in path.name:
        pytest.importorskip("torch")
    monkeypatch.delenv("MPLBACKEND")  # the kernel then draws inline
    notebook = nbformat.read(path, as_version=4)
    saved = [bool(cell.get("outputs")) for cell in notebook.cells]
    NotebookClient(notebook, kernel_name="python3", timeout=300).execute(cwd=tmp_path)
    assert all(cell.outputs for cell, had_output in zip(notebook.cells, saved, strict=True) if had_output)
