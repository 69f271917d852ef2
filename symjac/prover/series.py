"""Taylor coefficients of terms, in balls.

About a ball, each coefficient encloses those about every point of the ball. So the last one bounds Lagrange's
remainder: f(c + h) lies in Σ f_j(c) h^j + f_n(box) h^n, with j < n, whenever c and c + h are in the box.
"""

from functools import reduce
from operator import mul

from flint import arb, arb_series, fmpq

from symjac.formulas.taylor import SERIES_OF, whole_power
from symjac.inputs.translation import ELEMENTARY
from symjac.numerics.multi import series_length
from symjac.prover.enclosures import ball
from symjac.prover.means import normal_moments
from symjac.prover.terms import Term


def _power(base: arb_series, exponent: fmpq) -> arb_series:
    return base ** arb(exponent) if exponent.q > 1 else whole_power(int(exponent.p), base)


def _mean(node: Term, v: arb_series, shift: arb_series, length: int) -> arb_series:
    """F_n(v + dv, μ + dμ) = Σ F_(n+j)(v, μ) E (dμ + √dv g)^j / j!"""
    h, n = node.data
    d_shift, d_v = (arb_series([0, *part.coeffs()[1:]], length) for part in (shift, v))
    weights = normal_moments(d_shift, d_v, 2 * length - 1)
    orders = [j for j, weight in enumerate(weights) if not all(c.is_zero() for c in weight.coeffs())]
    values = h.balls([n + j for j in orders], v[0], shift[0])
    return sum(weights[j] * value for j, value in zip(orders, values, strict=True))


def taylor(term: Term, t: Term, known: dict[Term, arb], length: int) -> list[arb]:
    """The first coefficients in t of a term that is analytic on the balls that are ``known`` for its symbols."""
    with series_length(length):
        series = {t: arb_series([known[t], 1], length)}
        try:
            for node in term.nodes:
                if node is t or t not in node.symbols:
                    continue
                operands = [series[part] if part in series else ball(part, known) for part in node.args]
                if node.head == "+":
                    series[node] = sum(map(mul, operands, map(arb, node.fast_data[1:])), arb(node.fast_data[0]))
                elif node.head == "*":
                    powers = zip(operands, node.fast_data, strict=True)
                    series[node] = reduce(mul, (_power(arb_series(base, length), e) for base, e in powers))
                elif node.head == "mean":
                    series[node] = _mean(node, arb_series(operands[0], length), arb_series(operands[1], length), length)
                else:
                    series[node] = SERIES_OF[ELEMENTARY[node.head]](operands[0])
        except (ZeroDivisionError, ValueError):  # a ball is too wide to divide by
            return [arb.nan()] * length
        return [series[term][j] if j < series[term].prec else arb.nan() for j in range(length)]


def polynomial(coefficients: list[arb], h: arb) -> arb:
    return reduce(lambda value, c: value * h + c, reversed(coefficients))
