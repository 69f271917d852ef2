"""Checks that end in a verdict: proved, supported, refuted or undecided."""

from symjac.check.certified import critical_point, hermite, moments, subordination
from symjac.check.corollaries import corollary
from symjac.check.eigenvalues import least_eigenvalue, psd
from symjac.check.inductions import induction
from symjac.check.lemma import gram, unit_diagonal
from symjac.check.pastur import jacobian
from symjac.check.relations import identity, inequality
from symjac.check.simulations import simulation
from symjac.reports.claims import Claim, Report, Status

__all__ = [
    "Claim",
    "Report",
    "Status",
    "corollary",
    "critical_point",
    "gram",
    "hermite",
    "identity",
    "induction",
    "inequality",
    "jacobian",
    "least_eigenvalue",
    "moments",
    "psd",
    "simulation",
    "subordination",
    "unit_diagonal",
]
