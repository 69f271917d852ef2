"""`Law`: a spectrum as a value, and its calculus.

A function of one law, such as a shift or an inverse, changes only the law's `LawScale`, and shares all its work. A
product or a sum of several needs each as a tree on [0, ∞), and makes a new tree.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.samples import Discrepancy, discrepancy, generator, read_samples
from symjac.boundary import public
from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution, real_if_possible
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import gaussian_matrix
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.sums import calculus
from symjac.free.sums.inverse import SolvedInverse, inverted
from symjac.inputs import guards
from symjac.inputs.exact import exact, require_numbers, variance, whole
from symjac.jacobian.product import JacobianProduct
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats
from symjac.numerics.precision import deliver
from symjac.symbolic.constants import compare, known_sign

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symjac.derivations.laws import LawDerivation

_SIGN_DIGITS = 3  # of an end of the support whose sign alone matters


def _sign(number: sp.Expr) -> int | None:
    """A number's sign, or the one that its symbols' assumptions give."""
    return known_sign(number) if number.is_number else 1 if number.is_positive else -1 if number.is_negative else None


@public
@dataclass(frozen=True, repr=False)
class Law(Distribution):
    """A limiting law of eigenvalues, or of a function of them. A network's are its squared singular values.

    ``a * law + b`` is the law of a X + b. Two laws are combined by `free_product` and `free_sum`.

    >>> import symjac as sj
    >>> law = 2 * sj.laws.marchenko_pastur("1/4") - 1
    >>> law, [round(end, 9) for end in law.support()]
    (<Law 2 * marchenko_pastur(1/4) - 1>, [-0.5, 3.5])
    """

    name: str = field(default="", compare=False, kw_only=True)  # by default, what the tree says of itself
    fractions: frozenset[sp.Expr] = field(default=frozenset(), compare=False, kw_only=True)  # of its compressions

    __array_ufunc__ = None  # so that a NumPy number on the left leaves the arithmetic to the law

    def __str__(self) -> str:
        return self.name or f"of {self.product}"

    def __repr__(self) -> str:
        return f"<Law {self}>"

    def _operand(self) -> str:
        """The name, in brackets if it needs them."""
        outside = "".join(char for char, depth in zip(self.name, _depths(self.name), strict=True) if not depth)
        return (
            self.name
            if self.name and " " not in outside and self.name[0] != "-"
            else f"({str(self).removeprefix('of ')})"
        )

    def _in(self, scale: LawScale, name: str) -> "Law":
        return replace(self._of(self.product, scale, name), spectrum=self.spectrum)

    def _of(self, tree: Tree, scale: LawScale, name: str) -> "Law":
        symbols = self.symbols | scale.factor.free_symbols | scale.shift.free_symbols
        return Law(tree, scale, symbols=symbols, fractions=self.fractions, name=name)

    def __mul__(self, other: Any) -> "Law":
        """The law of a X, for a number a of either sign."""
        a = _number(other, "A law's factor", "sj.free_product(a, b) multiplies two laws")
        if _sign(a) == 0:
            raise InputError("A law's factor must not be 0.")
        scale = replace(self.scale, factor=a * self.scale.factor, shift=a * self.scale.shift)
        prefix = "-" if a == -1 else f"({shorten(a)}) * " if a.is_Add else f"{shorten(a)} * "
        return self._in(scale, prefix + self._operand())

    def __add__(self, other: Any) -> "Law":
        """The law of X + b, for a number b."""
        b = _number(other, "A law's shift", "sj.free_sum(a, b) adds two laws")
        term = f"- {shorten(-b)}" if b.could_extract_minus_sign() and not b.is_Add else f"+ {shorten(b)}"
        return self._in(replace(self.scale, shift=self.scale.shift + b), f"{self.name or self._operand()} {term}")

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> "Law":
        return self * -1

    def __sub__(self, other: Any) -> "Law":
        return self + -_number(other, "A law's shift", "sj.free_sum(a, -b) subtracts two laws")

    def __rsub__(self, other: Any) -> "Law":
        return replace(-self + other, name=f"{shorten(exact(other, 'other', symbols=True))} - {self._operand()}")

    def __truediv__(self, other: Any) -> "Law":
        divisor = _number(other, "A law's divisor", "sj.free_product(a, b.inverse()) divides two laws")
        if _sign(divisor) == 0:
            raise InputError("A law's divisor must not be 0.")
        return self * (1 / divisor)

    def _affine(self, call: str) -> tuple[Tree, sp.Expr, sp.Expr]:
        """The tree, a and b for which this is the law of a λ + b."""
        if self.scale.logarithmic or abs(self.scale.power) != 1:
            raise InputError(f"{call} needs a law of eigenvalues, before singular_values() or log(); got {self!r}.")
        if self.scale.power > 0:
            return self.product, self.scale.factor, self.scale.shift
        symbols = self._tree_symbols()
        if not symbols and Law(self.product, spectrum=self.spectrum).support(digits=_SIGN_DIGITS)[0] == 0:
            raise InputError(f"{call} needs an inverse that is bounded; {self!r} is not.")
        if isinstance(tree := inverted(self.product), SolvedInverse) and symbols:
            raise InputError(f"{call} needs a number for {symbols[0]}, to know that {self!r} is bounded.")
        return tree, self.scale.factor, self.scale.shift

    def _tree_symbols(self) -> tuple[sp.Symbol, ...]:
        """The symbols of λ's own law, without those that only its factor or its shift has."""
        if not self.symbols:
            return ()
        from symjac.derivations.exact.transforms import symbols_in

        return symbols_in(merge(self.product))

    def _positive(self, call: str) -> "Law":
        """The same law with its factor and shift taken into the tree, which needs X ≥ 0."""
        if self.scale == LawScale():
            return self
        tree, a, b = self._affine(call)
        lowest = 1 if _sign(a) == 1 and _sign(b) in (0, 1) else self.support(digits=_SIGN_DIGITS)[0]
        if lowest < 0:
            raise InputError(f"{call} needs a law on [0, ∞), and {self!r} reaches down to {float(lowest):.3g}.")
        if lowest == 0 and self.support(digits=_SIGN_DIGITS)[1] == 0:
            raise InputError(f"{call} needs a law with some mass away from 0; got {self!r}.")
        if not self.symbols and isinstance(tree, Diagonal) and tree.width == 1 and (moved := tree.law.affine(a, b)):
            return self._of(Diagonal(moved), LawScale(), self.name)
        if lowest == 0 and any(at == 0 for at, _ in self.atoms(digits=_SIGN_DIGITS)) and not self._table:
            raise InputError(f"{call} can't take a law with a density whose atom is moved to 0, as in {self!r}.")
        tree, offset = (calculus.scaled(tree, a), 0) if _sign(a) == 1 else calculus.added(((tree, a),))
        moved_tree = tree if b + offset == 0 else calculus.shifted(tree, b + offset, touches_zero=lowest == 0)
        return self._of(moved_tree, LawScale(), self.name)

    def _unshifted(self, call: str) -> "Law":
        """The same law as a positive multiple of a power of λ."""
        if self.scale.shift == 0 and _sign(self.scale.factor) == 1 and not self.scale.logarithmic:
            return self
        return self._positive(call)

    def singular_values(self) -> "Law":
        """The law of s = √X, for X ≥ 0.

        >>> import symjac as sj
        >>> [round(end, 9) for end in sj.laws.marchenko_pastur().singular_values().support()]
        [0.0, 2.0]
        """
        if self.scale.logarithmic or abs(self.scale.power) != 1:
            raise InputError("singular_values() applies to the law of the eigenvalues, once, and before log().")
        law = self._unshifted("singular_values")
        scale = LawScale(law.scale.power / 2, factor=guards.power(law.scale.factor, sp.S.Half))
        return law._in(scale, f"{self._operand()}.singular_values()")

    def log(self) -> "Law":
        """The law of ln X, for X ≥ 0. An atom at 0 goes to -inf.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().log().mean(), 9)
        -1.0
        """
        if self.scale.logarithmic:
            raise InputError("This is already the law of a logarithm.")
        law = self._unshifted("log")
        return law._in(law.scale.logarithm(), f"{self._operand()}.log()")

    def inverse(self) -> "Law":
        """The law of 1/X, for a law on one side of 0 with no atom there. Its S-transform is 1/S(-1 - m).

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur("1/4").inverse().mean(), 9)
        1.333333333
        """
        name = f"{self._operand()}.inverse()"
        if not self.symbols:
            if any(at == 0 for at, _ in self.atoms(digits=_SIGN_DIGITS)):
                raise InputError(f"{self!r} has an atom at 0, so it has no inverse.")
            if (self.scale.shift != 0 or _sign(self.scale.factor) == -1) and self.support(digits=_SIGN_DIGITS)[1] <= 0:
                return replace(-(-self).inverse(), name=name)
        law = self._unshifted("inverse")
        return law._in(LawScale(-law.scale.power, factor=1 / law.scale.factor), name)

    def compress(self, fraction: Any) -> "Law":
        """The law of a corner of the matrix, in a random basis, with this fraction t of its rows: R(y) becomes R(ty).

        >>> import symjac as sj
        >>> [round(end, 9) for end in sj.laws.semicircle().compress("1/4").support()]
        [-1.0, 1.0]
        """
        t = variance(fraction, "fraction", symbols=True)
        if t.is_number and compare(t, 1) > 0:
            raise InputError(f"fraction must be at most 1; got {shorten(fraction)}.")
        tree, a, b = self._affine("compress")
        tree, scale = tree if t == 1 else calculus.compressed(tree, t), LawScale(factor=a, shift=b)
        law = self._of(tree, scale, f"{self._operand()}.compress({shorten(t)})")
        return replace(law, symbols=self.symbols | t.free_symbols, fractions=self.fractions | {t})

    def s_transform(self, m: Any, *, digits: int | None = None) -> Any:
        """S(m) = (1 + m) z(m)/m, where z(m) is the inverse of `mgf` on the branch through 0. It needs X ≥ 0.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().s_transform(1), 9)
        0.5
        """
        points, spectrum = self._complex_points(m, "m", "s_transform"), self._positive("s_transform").spectrum
        return real_if_possible(deliver(lambda ar: spectrum.s_transform(ar, points.to(ar)), digits, "S(m)"))

    def r_transform(self, y: Any, *, digits: int | None = None) -> Any:
        """R(y) = Σ κ_(k+1) y^k, continued from 0, where the κ are the free cumulants. It adds under `free_sum`.

        Past a branch point on the real axis, it is the limit from above.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().r_transform(0.2), 9)
        1.25
        """
        points, (tree, a, b) = self._complex_points(y, "y", "r_transform"), self._affine("r_transform")

        def compute(ar: Arithmetic) -> Complexes:
            total, size = calculus.r_transform(ar, tree, a, b, points.to(ar))
            suspects = np.ravel(np.asarray(abs(total) < ar.sqrt(ar.eps) * size, dtype=bool))
            return self._moments.uncancelled(ar, total, size, () if ar.is_float else points.exact.ravel()[suspects])

        return real_if_possible(deliver(compute, digits, "R(y)"))

    def sample(self, size: int, seed: int | np.random.Generator | None = None) -> Floats:
        """``size`` independent draws, as quantiles at uniform levels. A matrix's eigenvalues are more evenly spread.

        >>> import symjac as sj
        >>> sj.laws.bernoulli("1/2").sample(5, seed=0)
        array([1., 0., 0., 0., 1.])
        """
        return np.asarray(self.icdf(generator(seed).random(whole(size, "size", least=0, most=limits.POINTS))))

    def compare(self, samples: Any, *, floor: Any = None) -> Discrepancy:
        """How far samples of this law's variable are from it: the ``distance`` sup |F_n - F|, and its ``location``.

        Each eigenvalue may be off by ``floor``, so that those which rounding scatters around an atom count as on it.
        By default that is (64 + 16 √n) units in the last place of the largest.

        >>> import symjac as sj
        >>> net = sj.Network("relu", depth=2, weight_var=2)
        >>> net.spectrum().compare(net.simulate(width=400, seed=0)).distance < 0.05
        True
        """
        return discrepancy(self, samples, floor)

    def to_scipy(self) -> Any:
        """The law as a frozen distribution of SciPy's, for ``scipy.stats.probplot`` and the like.

        Its cdf includes the atoms. SciPy's tests assume that there are none, and that samples are independent: for
        eigenvalues use `compare`.

        >>> import symjac as sj
        >>> float(sj.laws.marchenko_pastur(4).to_scipy().cdf(0))
        0.75
        """
        from symjac.api.scipy_law import ScipyLaw

        return ScipyLaw(self)()

    def derive(self) -> "LawDerivation":
        """The exact S-transform, equation, moments, edges and atoms of the law of the eigenvalues.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().s_transform
        1/(m + 1)
        """
        from symjac.derivations.affine import derive_law

        tree, factor, shift = self._affine("derive")
        return replace(derive_law(tree, factor, shift, str(self)), fractions=self.fractions)

    def plot(self, ax: "Axes | None" = None, *, samples: Any = None, log: bool | None = None, **style: Any) -> "Axes":
        """Draw the density on ``ax`` or on new axes, and each atom as a stem that the right axis gives the mass of.

        ``samples`` are drawn as a histogram. They are values of this law's own variable: singular values for the law
        of singular values. ``log`` chooses the axis, which by default is logarithmic for a wide law. ``style`` goes
        to the curve, as in ``label=`` or ``color=``.

        >>> import symjac as sj
        >>> net = sj.Network("relu", depth=2, weight_var=2)
        >>> ax = net.spectrum().singular_values().plot(samples=net.simulate(width=100, seed=0) ** 0.5)
        """
        from symjac.plots.spectra import plot_law

        require_numbers("The law", *self.symbols)
        law = self._unshifted("A logarithmic axis") if log and not self.scale.logarithmic else self
        values = None if samples is None else read_samples(self, samples)
        return plot_law(law, ax, values, log, style, is_jacobian=isinstance(self.product, JacobianProduct))


@public
@dataclass(frozen=True, repr=False)
class Diamond(Law):
    """ν_K ◇ ν_R, which remembers its first operand. Build one with `diamond`.

    >>> from symjac import laws
    >>> diamond(laws.bernoulli("1/2"), laws.point_mass()).atoms()
    [(0.0, 0.5)]
    """

    first: Tree = field(kw_only=True)

    def subordination(self, zeta: Any, *, digits: int | None = None) -> tuple[Any, Any]:
        """The pair (h, k) at ζ that solves h = ∫ λ ν_R(dλ)/(kλ - ζ) and k = ∫ λ ν_K(dλ)/(hλ + 1): Pastur's (3.11-12).

        ``zeta`` is ζ. On the positive axis the pair is the limit from above.

        >>> from symjac import laws
        >>> [round(part.real, 9) for part in diamond(laws.point_mass(), laws.point_mass()).subordination(-0.5)]
        [1.0, 0.5]
        """
        points, solver = self._complex_points(zeta, "zeta", "subordination"), self.spectrum.solver()
        if np.any(points.exact == 0):
            raise InputError("zeta must not be 0.")
        pair = deliver(lambda ar: self.spectrum.subordination(ar, self.first, points.to(ar), solver), digits, "h or k")
        h, k = (np.asarray(part).item() if not points.shape else part for part in pair)
        return h, k


def _depths(text: str) -> Any:
    """How many brackets are open after each character."""
    return np.cumsum([(char in "([") - (char in ")]") for char in text])


def _number(value: Any, name: str, hint: str) -> sp.Expr:
    if isinstance(value, Law):
        raise InputError(f"{name} must be a number: {hint}.")
    return exact(value, name, symbols=True)


def _multiplied(*trees: Tree) -> Product:
    return Product(tuple((tree, sp.S.One) for tree in trees))


def _described(call: str, laws: tuple[Any, ...]) -> dict[str, Any]:
    """The name, the symbols and the fractions of a law that this call makes of others."""
    if not laws:
        raise InputError(f"{call} needs at least one law.")
    for law in laws:
        if not isinstance(law, Law):
            raise InputError(f"{call} needs a law of eigenvalues, from sj.laws or spectrum(); got {shorten(law)}.")
    names = [str(law).removeprefix("of ") for law in laws]
    shown = names if len(names) <= 6 else [*names[:3], f"... {len(names) - 4} more", names[-1]]
    kept = {key: frozenset().union(*(getattr(law, key) for law in laws)) for key in ("symbols", "fractions")}
    return {"name": f"{call}({', '.join(shown)})", **kept}


@public
def free_product(*laws: Law) -> Law:
    """The free multiplicative convolution a ⊠ b ⊠ ... of laws on [0, ∞): S-transforms multiply.

    It is the law of A^(1/2) B A^(1/2) for free matrices A and B with these laws.

    >>> from symjac import laws
    >>> free_product(laws.marchenko_pastur(), laws.marchenko_pastur()).moment(2)
    3.0
    """
    described = _described("free_product", laws)
    return Law(_multiplied(*(law._positive("free_product").product for law in laws)), **described)


@public
def free_sum(*laws: Law) -> Law:
    """The free additive convolution a ⊞ b ⊞ ...: R-transforms add. A law may reach below 0, if it is bounded there.

    It is the law of A + B for free matrices A and B with these laws.

    >>> from symjac import laws
    >>> coin = 2 * laws.bernoulli("1/2") - 1
    >>> [round(end, 9) for end in free_sum(coin, coin).support()]
    [-2.0, 2.0]
    """
    described = _described("free_sum", laws)
    parts = [law._affine("free_sum") for law in laws]
    try:
        tree, offset = calculus.added(tuple((tree, a) for tree, a, _ in parts))
    except InputError:
        for law, (_, a, _) in zip(laws, parts, strict=True):
            if _sign(a) == -1 and (symbols := law._tree_symbols()):
                raise InputError(
                    f"free_sum needs a number for {symbols[0]}, to know that {law!r} is bounded."
                ) from None
        raise
    return Law(tree, LawScale(shift=offset + sp.Add(*(b for _, _, b in parts))), **described)


@public
def diamond(slopes: Law, earlier: Law) -> Diamond:
    """Pastur's ν_K ◇ ν_R = ν_K ⊠ ν_R ⊠ MP(1): a Gaussian layer with the law ν_K of ``slopes``, after ``earlier``.

    >>> from symjac import laws
    >>> round(diamond(laws.bernoulli("1/2"), laws.point_mass(2)).moment(2), 12)
    3.0
    """
    described = _described("diamond", (slopes, earlier))
    first, second = (law._positive("diamond").product for law in (slopes, earlier))
    return Diamond(_multiplied(first, second, gaussian_matrix(sp.S.One, sp.S.One)), first=first, **described)
