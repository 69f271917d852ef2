import csv
import io
import json
import pickle
from fractions import Fraction

import mpmath
import pytest

from symjac.check import Claim, Report, Status


def report_with(*rows):
    return Report("title", [Claim(f"claim {i}", status, kind=kind) for i, (status, kind) in enumerate(rows)])


@pytest.mark.parametrize(
    ("status", "ok"), [("proved", True), ("supported", True), ("refuted", False), ("undecided", False)]
)
def test_only_conclusions_decide_a_report(status, ok):
    assert report_with(("proved", "conclusion"), (status, "conclusion")).ok is ok
    assert report_with(("proved", "conclusion"), (status, "hypothesis")).ok
    assert Status(status) == status


def test_an_assert_cannot_pass_by_accident():
    for result in (Claim("a", "refuted"), report_with(("refuted", "conclusion"))):
        with pytest.raises(TypeError, match="ok"):
            bool(result)


def test_printed_bounds_are_rounded_outwards():
    with mpmath.workdps(60):
        low, high = -mpmath.mpf(2) / 3, mpmath.mpf(1) / 3
    texts = json.loads(Claim("a", "proved", bounds=(low, high), digits=30).to_json())["bounds"]
    assert -Fraction(2, 3) - Fraction(1, 10**30) < Fraction(texts[0]) < -Fraction(2, 3)
    assert Fraction(1, 3) < Fraction(texts[1]) < Fraction(1, 3) + Fraction(1, 10**30)


def test_text_stays_text_in_every_format():
    report = Report("<b>", [Claim("=1+1<script>", "refuted", r"$\input{x}$", "a & b", witness={"<i>": 1})])
    assert not any(tag in report._repr_html_() for tag in ("<script>", "<i>", "<b>"))
    assert r"\input" not in report.sheet().latex()
    assert next(csv.DictReader(io.StringIO(report.sheet().csv())))["name"].startswith("'=")
    assert "=1+1<script>" in str(report) and "NOT ok" in str(report)


def test_claims_are_found_by_name_and_survive_pickling():
    report = report_with(("proved", "conclusion"), ("refuted", "hypothesis"))
    assert pickle.loads(pickle.dumps(report)) == report
    assert report["1"] is report[1] is report.select(kind="hypothesis")[0]
    with pytest.raises(KeyError, match="2 claims"):
        report["claim"]
