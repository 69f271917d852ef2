"""Values from a separate brute-force computation, whose last two digits may be off."""

import json
from pathlib import Path

import mpmath
import pytest

import symjac as sj

CASES = json.loads((Path(__file__).parents[1] / "reference" / "spectra.json").read_text())


def build(description):
    options = {key: value for key, value in description.items() if key != "at_critical"}
    return (sj.Network.critical if description.get("at_critical") else sj.Network)(**options)


def assert_matches(values, texts, digits):
    for value, text in zip(values, texts, strict=True):
        given = len(text.lower().split("e")[0].lstrip("-").replace(".", "")) - 2
        assert abs(value / mpmath.mpf(text) - 1) < mpmath.mpf(10) ** -min(given - 1, digits or 10)


@pytest.mark.parametrize("digits", [None, 50])
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case["network"].values())))
def test_law_matches_the_reference(case, digits):
    network = build(case["network"])
    law, points = network.spectrum(), [point["x"] for point in case["points"]]
    variances = case["variances"] * (network.depth if case["network"].get("at_critical") else 1)
    with mpmath.workdps(70):
        assert_matches(network.variances(digits=digits), variances, digits)
        assert_matches([law.moment(k, digits=digits) for k in range(1, 7)], case["moments"], digits)
        assert_matches(law.pdf(points, digits=digits), [point["pdf"] for point in case["points"]], digits)
        assert_matches(law.cdf(points, digits=digits), [point["cdf"] for point in case["points"]], digits)
        value = law.stieltjes(complex(*map(float, case["stieltjes"]["z"])), digits=digits)
        assert_matches([value.real, value.imag], case["stieltjes"]["value"], digits)
        if "upper_edge" in case:
            assert_matches([law.support(digits=digits)[1]], [case["upper_edge"]], digits)
        quantile = law.icdf(case["points"][1]["cdf"], digits=digits and 30)
        assert abs(quantile / mpmath.mpf(points[1]) - 1) < 10.0 ** -(30 if digits else 10)
