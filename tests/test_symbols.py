"""SymPy's own `subs` reaches our symbols by name."""

import pickle

import pytest
import sympy as sp

import symjac as sj
from symjac.symbols import L, n, q


@pytest.mark.parametrize("key", ["q", sp.Symbol("q"), sp.Symbol("q", real=True), q])
def test_a_symbol_is_replaced_by_its_name_or_its_namesake(key):
    assert sj.activation("relu").derive().second_moment.subs(key, 3) == sp.Rational(3, 2)
    integral = pickle.loads(pickle.dumps(sj.activation("tanh").derive().second_moment))
    assert float(integral.subs(key, 1)) == pytest.approx(0.3942944903978)


def test_a_name_reaches_into_a_sum_but_not_its_index():
    moment = sj.Network("relu", L, 2).derive().moment(n)
    assert moment.subs({"L": 2, "n": 3}).doit() == 6 * 2**2 + 4 * 2 + 1
    integral = sj.activation("tanh").derive().second_moment
    assert moment.subs("j", 1) == moment and integral.subs("x", 1) == integral


def test_our_symbol_is_sympys_with_the_same_assumptions():
    twin = sp.Symbol("q", positive=True)
    assert twin == q and q == twin and {twin: 1}[q] and (L + q**2).diff(twin) == 2 * q and q != sp.Symbol("q")


def test_a_parameter_is_not_captured_by_the_index_of_a_sum():
    d = sj.laws.marchenko_pastur("j").derive()
    assert d.evaluate(d.moment(n), n=3, j=2) == 1 + 3 * 2 + 2**2
