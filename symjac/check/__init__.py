"""Checks that end in a verdict: proved, supported, refuted or undecided."""

from symjac.check.eigenvalues import least_eigenvalue, psd
from symjac.check.inductions import induction
from symjac.check.lemma import gram, unit_diagonal
from symjac.check.relations import identity, inequality
from symjac.reports.claims import Claim, Report, Status

__all__ = [
    "Claim",
    "Report",
    "Status",
    "gram",
    "identity",
    "induction",
    "inequality",
    "least_eigenvalue",
    "psd",
    "unit_diagonal",
]
