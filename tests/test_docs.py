"""Every example in the README and docs/ runs, and shows what it really prints.

A page's blocks run in order, in one namespace and one empty folder. Python blocks are doctests or plain code.
Console blocks hold `$ symjac ...` lines, and `$ cat FILE`, which writes the file if no example has yet.
In shown output, `...` stands for anything.
"""

import doctest
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(block, namespace):
    if ">>>" not in block:
        exec(block, namespace)
        return
    example = doctest.DocTestParser().get_doctest(block, {}, "example", None, 0)
    example.globs, failures = namespace, []
    doctest.DocTestRunner(optionflags=FLAGS, verbose=False).run(example, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)


def run_console(block, symjac_command):
    for exchange in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line, _, shown = exchange.partition("\n")
        program, *arguments = shlex.split(line, comments=True)
        if program == "cat":
            file = Path(*arguments)
            if not file.exists():
                file.write_text(shown, encoding="utf-8")
            printed = file.read_text(encoding="utf-8")
        elif program == "symjac":
            status, out, err = symjac_command(*arguments)
            printed = out + err
            assert status == 0 or shown.strip(), f"{line}\n{printed}"
        else:
            continue  # installing, testing and timing
        matches = doctest.OutputChecker().check_output(shown, printed, FLAGS)
        assert matches or not shown.strip(), f"{line}\nprints\n{printed}"


def run_page(text, symjac_command, capsys):
    namespace = {"__name__": "__main__"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL):
        if language in ("python", "pycon"):
            run_python(block, namespace)
            capsys.readouterr()
        elif language == "console":
            run_console(block, symjac_command)


@each_page
def test_examples_print_what_they_show(page, symjac_command, capsys, tmp_path, monkeypatch):
    if "torch" in page.name:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(encoding="utf-8"), symjac_command, capsys)


@pytest.mark.parametrize("text", ["```python\n>>> 1 + 1\n3\n```", "```console\n$ symjac --version\nsymjac 0\n```"])
def test_a_wrong_example_fails(text, symjac_command, capsys):
    with pytest.raises(AssertionError):
        run_page(text, symjac_command, capsys)


@each_page
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`|\$.*?\$", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
