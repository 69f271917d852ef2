"""Corrupt one formula in the package, and see `verify()` and the checks fail.

A mutation names its target, and fails loudly if that is gone or is never called.
"""

import sys
from dataclasses import replace
from importlib import import_module

import pytest
import sympy as sp

import symjac as sj
from symjac import check

NUDGE = 1 + sp.Rational(1, 10**6)
POINTS = [[3, 4, 1], [1, 2, 2], [2, 3, 6]]


def _modules():
    return [module for name, module in list(sys.modules.items()) if name.startswith("symjac.")]


def _forget():
    sp.core.cache.clear_cache()
    for module in _modules():
        for member in list(vars(module).values()):
            if type(member).__name__ == "_lru_cache_wrapper":
                member.cache_clear()


@pytest.fixture
def corrupt(monkeypatch):
    """``corrupt("module:name", change)`` passes each result of that function or method through ``change``."""
    calls = {}

    def install(target, change):
        path, _, name = target.partition(":")
        owner, (*classes, name) = import_module(f"symjac.{path}"), name.split(".")
        owner = getattr(owner, classes[0]) if classes else owner
        original, calls[target] = getattr(owner, name), 0

        def corrupted(*arguments, **keywords):
            calls[target] += 1
            return change(original(*arguments, **keywords))

        _forget()
        for holder in [owner] if classes else _modules():
            if classes or vars(holder).get(name) is original:
                monkeypatch.setattr(holder, name, corrupted)

    for name in ("derivations.networks", "check.pastur.claims", "check.gram_lemma.claims"):
        import_module(f"symjac.{name}")  # so that none copies a corrupted function while it is imported
    yield install
    monkeypatch.undo()
    _forget()
    assert calls and all(calls.values()), f"a mutation was never reached: {calls}"


def scaled(result, factor=1 + 2.0**-20):
    return type(result)(map(scaled, result)) if isinstance(result, tuple | list) else result * factor


def refuted(report):
    return {claim.name for claim in report if claim.status == "refuted" and claim.kind == "conclusion"}


def verified(source):
    return refuted(source.derive().verify(digits=12))


def examined(network):
    return refuted(check.jacobian(network, digits=12, simulate=False))


MOMENT_FORMULAS = ["free.nodes.series:Share.log_gain", "free.nodes.series:lagrange"]
ONE_POINT_QUADRATURE = "gaussian.single.quadrature:expect"


@pytest.mark.parametrize("target", MOMENT_FORMULAS)
def test_a_wrong_moment_formula_is_refuted(corrupt, target):
    corrupt(target, lambda series: series * 2)
    network = sj.Network("relu", 3, 2)
    assert network.derive().moment(2) != 7
    assert {"moments 1 to 4", "variance"} <= verified(network)
    assert any("the moments of" in name for name in examined(network))


@pytest.mark.slow
def test_a_wrong_one_point_quadrature_is_refuted(corrupt):
    corrupt(ONE_POINT_QUADRATURE, scaled)
    assert {"E φ² of tanh", "μ_1 of tanh", "Hermite coefficient 1"} <= verified(sj.activation("tanh"))
    assert {"E φ² of tanh", "the layers' q"} <= verified(sj.Network("tanh", 2, 1.5))
    assert any("layer by layer" in name for name in examined(sj.Network("tanh", 2, 1.5)))


def test_a_wrong_closed_form_is_refuted(corrupt):
    corrupt("gaussian.closed.stein:written", lambda form: form * NUDGE)
    assert {"E φ² of erf", "μ_2 of erf", "dual", "slope dual"} <= verified(sj.activation("erf"))


def test_a_wrong_quadrature_of_the_slopes_transform_is_refuted(corrupt):
    corrupt("free.transform.resolvent:Resolvents.__call__", lambda sums: replace(sums, mgf=scaled(sums.mgf)))
    assert {"m_K", "S_K"} <= verified(sj.activation("tanh"))
    assert {"functional equation", "inverse and S-transform"} <= verified(sj.Network("tanh", 1))


@pytest.mark.parametrize(
    ("target", "change"),
    [
        ("free.transform.measure:_slopes_at_zero", lambda slopes: [slope * NUDGE for slope in slopes]),
        ("free.nodes.product:counted", lambda pairs: tuple((key, 2 * count) for key, count in pairs)),
    ],
)
def test_a_wrong_list_of_factors_is_refuted_by_the_layers(corrupt, target, change):
    corrupt(target, change)
    assert "moments 1 to 4" in verified(sj.Network("relu", 1, 3, widths=[2, 3]))


def test_a_wrong_mass_in_a_slopes_law_is_refuted(corrupt):
    corrupt("free.transform.measure:gaussian_mass", lambda mass: mass * NUDGE)
    assert "the laws of K" in verified(sj.Network("hard_tanh", 2))
    assert any("the moments of" in name for name in examined(sj.Network("hard_tanh", 2)))


@pytest.mark.parametrize(
    "change",
    [
        lambda atoms: tuple((at, mass * NUDGE) for at, mass in atoms),
        lambda atoms: tuple((at * NUDGE, mass) for at, mass in atoms),
        lambda atoms: (),
    ],
    ids=["mass", "place", "lost"],
)
def test_wrong_atoms_are_refuted(corrupt, change):
    corrupt("free.nodes.product:Product.positive_atoms", change)
    assert "atoms" in verified(sj.Network.critical("hard_tanh", 2, q="1/4", weights="orthogonal"))


@pytest.mark.parametrize("depth", [1, 3, 10_000])
def test_a_wrong_atom_at_zero_is_refuted(corrupt, depth):
    corrupt("derivations.exact.generic:least_ranks", lambda ranks: [rank * NUDGE for rank in ranks])
    assert "atoms" in verified(sj.Network("relu", depth, 2))


@pytest.mark.parametrize("target", [ONE_POINT_QUADRATURE, "gaussian.dual.pairs:Pairs.between"])
def test_a_wrong_quadrature_fails_the_gram_lemma(corrupt, target):
    corrupt(target, lambda result: type(result).of(scaled(result.rho)) if hasattr(result, "rho") else scaled(result))
    assert refuted(check.gram(sj.gram(POINTS, "tanh", depth=2, normalize=True), digits=12))
