"""A node that the package has never seen, in one class."""

from dataclasses import dataclass

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import symjac as sj
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.leaf import Leaf
from symjac.free.nodes.series import Share
from symjac.numerics.multi import Balls
from symjac.symbols import m, w, z


@dataclass(frozen=True)
class Arcsine(Leaf):
    """The density 1/(π √((λ - a)(b - λ))), for which 1 + m(w) = 1/√((1 - aw)(1 - bw))."""

    a: int
    b: int

    @property
    def support(self):
        return [(sp.Integer(self.a), sp.Integer(self.b))]

    def roots(self, ar, w):
        return [ar.conj(ar.sqrt(ar.complex(1 - end * ar.real(w), end * abs(ar.imag(w))))) for end in (self.a, self.b)]

    def mgf(self, ar, w):
        left, right = self.roots(ar, w)
        rest = 1 / (left * right)
        value = w * (self.a + self.b - self.a * self.b * w) * rest / (1 + left * right)
        return value, rest, w * rest * (self.a / (left * left) + self.b / (right * right)) / 2

    def angles(self, ar, w):
        total = sum(self.roots(ar, w))
        above = 2 * ar.angle(ar.real(total), abs(ar.imag(total)))
        return above, ar.angle(-ar.real(w), abs(ar.imag(w))) - above

    def share(self, law_moments, order):
        centre, radius = sp.Rational(self.a + self.b, 2), sp.Rational(self.b - self.a, 4)
        terms = [(k, j) for k in range(1, order + 1) for j in range(0, k + 1, 2)]
        moments = [
            sum(
                sp.binomial(k, j) * sp.binomial(j, j // 2) * radius**j * centre ** (k - j)
                for own, j in terms
                if own == k
            )
            for k in range(1, order + 1)
        ]
        return centre, Share.of_moments(moments, self.width)

    def equations(self, m, fresh, mgf):
        w = fresh("w")
        return w * (1 + m) / m, [sp.Eq((1 + m) ** 2 * (1 - self.a * w) * (1 - self.b * w), 1)]


def test_alone_it_has_its_own_density_distribution_and_support():
    law, x = sj.Law(Arcsine(1, 3)), np.array([1.01, 1.7, 2.9])
    assert_allclose(law.pdf(x), 1 / (np.pi * np.sqrt((x - 1) * (3 - x))), rtol=1e-10)
    assert_allclose(law.cdf(x), np.arccos(2 - x) / np.pi, rtol=1e-10)
    assert_allclose(law.intervals(), [(1, 3)], rtol=1e-10)
    assert_allclose([law.mean(), law.variance()], [2, 0.5], rtol=1e-10)


@pytest.mark.parametrize("digits", [None, 25])
def test_in_a_product_it_acts_as_its_s_transform_says(digits):
    # On [0, 4] the arcsine law has S = (2 + m)/(2 (1 + m)), which the solver can take with no unknown.
    explicit = Explicit(sp.Integer(2), ((sp.S.One, sp.S.One), (sp.Integer(2), sp.S.NegativeOne)))
    other = sj.Network("Max(x, x/10)", widths=[30, 1]).spectrum()
    ours, theirs = (sj.free_product(sj.Law(node), other) for node in (Arcsine(0, 4), explicit))
    for ask in (
        lambda law: law.pdf([0.01, 0.5, 3], digits=digits),
        lambda law: law.cdf([0.01, 0.5, 3], digits=digits),
        lambda law: [law.moment(k, digits=digits) for k in (1, 2, 5)],
        lambda law: [edge for pair in law.intervals(digits=digits) for edge in pair][1:],
    ):
        for one, expected in zip(ask(ours), ask(theirs), strict=True):
            assert abs(one - expected) < 10.0 ** -(digits or 10) * expected


def test_its_residuals_run_in_balls():
    law = sj.free_product(sj.Law(Arcsine(1, 4)), sj.laws.marchenko_pastur())
    with Balls(128).working() as ar:  # at w = 1/5, m = 3/2 and v = 3/5, and so z = w/(1 + m) = 2/25
        logs = law.spectrum.equation(ar).log_z(ar.complex(ar.array([[sp.Rational(3, 5)], [sp.Rational(1, 5)]])))
        for zero in (logs.residuals[0, 0], logs.size[0] - ar.log(ar.number(sp.Rational(2, 25)))):
            assert zero.contains(0) and 0 < abs(zero).upper() < 1e-30


def test_a_product_with_it_has_a_derivation():
    law = sj.free_product(sj.Law(Arcsine(1, 3)), sj.laws.marchenko_pastur())
    derivation = law.derive()
    assert derivation.moments(2) == [2, sp.Rational(17, 2)]  # m_2 = 9/2 + 2² × 1
    assert derivation.unknowns == (m, w)
    point = 0.1 + 0.2j
    values = {z: point, m: law.mgf(point), w: point * (1 + law.mgf(point))}
    assert all(abs(complex((one.lhs - one.rhs).subs(values))) < 1e-12 for one in derivation.system)
    assert str(derivation)
