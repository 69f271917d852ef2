"""What `assume_free` gets wrong, by a count of planar pairings that uses nothing of the package."""

from fractions import Fraction
from functools import cache
from itertools import product

import pytest

from symjac import sequential
from symjac.layers import Linear, Residual

# The two values of K_l = a² σw² φ'², each with the probability 1/2.
VALUES = {1: (Fraction(0), Fraction(1, 2)), 2: (Fraction(3, 4), Fraction(3))}
NETWORK = sequential(
    Residual(Linear(weight_var=2), "relu", scale="1/2"), Residual(Linear(weight_var=3), "leaky_relu(0.5)")
)


def moment(block, order):
    return sum(value**order for value in VALUES[block]) / 2


@cache
def trace(word, powers=(0, 0)):
    """The limit of tr/n of a word in D_l, W_l and W_lᵀ, after the diagonals D_1^a D_2^b.

    W_l X W_lᵀ and W_lᵀ X W_l average to tr X, so each planar pairing cuts the word into regions. The diagonals of one
    region commute, and are independent.
    """
    if not word:
        return moment(1, powers[0] // 2) * moment(2, powers[1] // 2)
    (letter, block), rest = word[0], word[1:]
    if letter == "D":
        return trace(rest, (powers[0] + (block == 1), powers[1] + (block == 2)))
    partner = ("W" if letter == "T" else "T", block)
    return sum(trace(rest[:i]) * trace(rest[i + 1 :], powers) for i, other in enumerate(rest) if other == partner)


def true_moment(order):
    """Of J Jᵀ, with J = (1 + D_2 W_2)(1 + D_1 W_1)."""
    letters = [(("D", 2), ("W", 2)), (("D", 1), ("W", 1)), (("T", 1), ("D", 1)), (("T", 2), ("D", 2))] * order
    words = (sum(choice, ()) for choice in product(*(((), pair) for pair in letters)))
    return sum(trace(word) for word in words if all(word.count(("W", k)) == word.count(("T", k)) for k in (1, 2)))


def test_the_free_product_has_three_true_moments_and_misses_the_fourth():
    law = NETWORK.spectrum(assume_free=True)
    assert [law.moment(k) for k in (1, 2, 3)] == pytest.approx([float(true_moment(k)) for k in (1, 2, 3)], rel=1e-12)
    first, second = (moment(block, 2) - moment(block, 1) ** 2 for block in (1, 2))
    missing = 2 * (1 + moment(1, 1)) ** 2 * first * second
    assert law.moment(4) == pytest.approx(float(true_moment(4) - missing), rel=1e-12)
    assert "assume_free" in repr(law)
