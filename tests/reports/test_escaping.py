import csv
import io
import shutil
import string
import subprocess
from html.parser import HTMLParser

import pytest

from symjac.reports.sheets import Sheet

TEXTS = [r"\undefined{x} $ % & # _ ^ ~", "[1cm] *", "<b>x</b> &amp;", "a\nb\x00", "σ_w² ≤ √λ Jᵀ 漢", string.punctuation]
SHEET = Sheet.of(["}{"], [[text] for text in TEXTS], {"note": "one\n\\undefined"})


@pytest.mark.parametrize("cell", ["=1+1", "+x", "-x + 1", "@SUM(A1)", " \t=1", "-1/2", "-1+2j"])
def test_a_spreadsheet_formula_is_marked_as_text(cell):
    assert list(csv.reader(io.StringIO(Sheet.of(["a"], [[cell]]).csv()))) == [["a"], [f"'{cell}"]]


def test_numbers_and_commas_survive_csv():
    row = ["-1.5e-30", "-inf", 'max(x, 0) "a"']
    assert list(csv.reader(io.StringIO(Sheet.of("abc", [row]).csv())))[1] == row


def test_html_shows_the_text_and_gains_no_tag():
    tags, shown, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), shown.append
    parser.feed(SHEET.html())
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "span"}
    assert all(text in "".join(shown) for text in TEXTS)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_text_compiles_in_latex(tmp_path):
    source = f"\\documentclass{{article}}\\begin{{document}}\n{SHEET.latex()}\\end{{document}}"
    (tmp_path / "sheet.tex").write_text(source, encoding="ascii")
    done = subprocess.run(["pdflatex", "-halt-on-error", "sheet"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout
