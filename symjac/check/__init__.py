"""Checks that end in a verdict: proved, supported, refuted or undecided."""

from symjac.check.eigenvalues import least_eigenvalue, psd
from symjac.check.gaussian_moments import critical_point, hermite, moments
from symjac.check.gram_lemma.claims import gram, unit_diagonal
from symjac.check.gram_lemma.simulations import simulation
from symjac.check.pastur.algebra import corollary
from symjac.check.pastur.claims import jacobian
from symjac.check.pastur.pairs import subordination
from symjac.check.spectra.claims import cdf, pdf, top_edge
from symjac.check.statements.inductions import induction
from symjac.check.statements.relations import identity, inequality
from symjac.reports.claims import Claim, Report, Status

__all__ = [
    "Claim",
    "Report",
    "Status",
    "cdf",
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
    "pdf",
    "psd",
    "simulation",
    "subordination",
    "top_edge",
    "unit_diagonal",
]
