"""Every public call and verb, with its inputs and the number of Gaussian integrals that its answer needs."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

FAMILIES = {
    "smooth": ["tanh", "gelu", "silu", "softplus", "mish", "erf"],
    "kinked": ["relu", "hard_tanh", "selu", "hard_swish", "Max(x - {a}, {b}*x)"],
    "oscillating": ["sin", "x + {a}*sin(x)^2", "tanh(x) + {a}*sin({b}*x)"],
    "user-written": ["atan({a}*x) + {b}*x", "x/sqrt({a} + x^2)", "x*sigmoid({a}*x)"],
}
SATURATING = ["tanh", "erf", "hard_tanh", "sin", "atan({a}*x)", "x/sqrt({a} + x^2)"]  # these have an edge of chaos


def _measured(normal: np.ndarray) -> np.ndarray:
    """Strips of a surveyed terrain, in hundreds of metres about their mean, from Matplotlib's sample data."""
    from matplotlib.cbook import get_sample_data

    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"].ravel()
    strips = heights[: 100 * len(normal)].reshape(-1, 100)[:, : normal.shape[1]]
    return (strips - heights.mean()) / 100


DATA = {  # from standard normal points
    "normal": lambda normal: normal,
    "low-dimensional": lambda normal: normal[:, :2],
    "wide-ranged": lambda normal: normal * np.geomspace(0.03, 30, len(normal))[:, None],
    "measured": _measured,
}

_BLOCKS = "Repeat({depth}, Residual(LayerNorm(), Linear(2, {weight_var}), {activation}, Linear(1), scale=1/2))"
NEWTON = 4  # integrals for each layer and point: a solver's steps


@dataclass(frozen=True)
class Inputs:
    activation: str
    saturating: str
    kind: str  # of data
    weight_var: float
    bias_var: float
    digits: int | None
    size: int  # 1 for a usual input, and 10 for a large one

    @classmethod
    def drawn(cls, rng: np.random.Generator, digits: int | None, size: int) -> "Inputs":
        a, b = (f"{value:.2f}" for value in rng.uniform(0.2, 0.9, 2))
        formulas = (rng.choice(FAMILIES[rng.choice(list(FAMILIES))]), rng.choice(SATURATING))
        variances = round(rng.uniform(1, 2), 3), round(rng.uniform(0.05, 0.4), 3)
        kind = str(rng.choice(list(DATA)))
        return cls(*(str(formula).format(a=a, b=b) for formula in formulas), kind, *variances, digits, size)

    def sizes(self) -> dict[str, int]:
        """A large input has ten times the points, layers or order; with digits, ten times a matrix's entries."""
        count = self.size * {None: 100, 30: 3, 300: 1}[self.digits]
        rows = {None: (100, 1000), 30: (6, 19), 300: (2, 6)}[self.digits][self.size > 1]
        pairs = rows * (rows + 1) // 2
        return {"size": self.size, "count": count, "depth": 3 * self.size, "rows": rows, "pairs": pairs}

    def data(self) -> np.ndarray:
        return DATA[self.kind](np.random.default_rng(0).standard_normal((self.sizes()["rows"], 8))).round(4)

    def names(self) -> dict[str, Any]:
        """What the calls refer to. Nothing here has computed anything yet."""
        import symjac as sj

        sizes, data = self.sizes(), self.data()
        network = lambda depth: sj.Network(self.activation, depth, self.weight_var, self.bias_var)  # noqa: E731
        return {
            **{name: getattr(sj, name) for name in sj.__all__},
            **vars(self),
            **sizes,
            "phi": sj.activation(self.activation),
            "xs": np.linspace(0.55, 0.95, sizes["count"]).round(6),
            "X": data,
            "E": (eigenvalues := np.linalg.svd(data @ data.T + np.eye(len(data)))[1]) / eigenvalues.mean(),
            "np": np,
            "activation_of": sj.activation,
            "net": network(3),
            "law": network(3).spectrum(),
            "deep": network(sizes["depth"]),
            "tree": sj.read_network(_BLOCKS.format(**vars(self) | sizes)),
            "skips": sj.read_network(f"Repeat({10 * sizes['depth']}, Residual(tanh, Linear(), scale=0.6, skip=0.8))"),
            "g": lambda rows=None: sj.gram(data[:rows], self.activation, depth=3, normalize=True, digits=self.digits),
        }


# Calls that take digits, each with its integrals as a formula in the sizes.
NUMERICAL = {
    "phi(xs, digits=digits), phi.slope(xs, digits=digits)": "0",
    "phi.mean(xs, digits=digits)": "count",
    "phi.second_moment(xs, digits=digits)": "count",
    "phi.slope_moment(2, xs, digits=digits)": "count",
    "phi.dual(1, 1.5, xs, digits=digits)": "20 * count",
    "phi.slope_dual(1, 1.5, xs, digits=digits)": "20 * count",
    "critical_point(saturating, bias_var, digits=digits)": "20",
    "critical_points(activation, bias_var, digits=digits)": "20",
    "Network.critical(saturating, 10 * depth, bias_var).spectrum().pdf(xs, digits=digits)": "20 + NEWTON * count",
    "isometry(saturating, 10 * depth, bias_var, digits=digits)": "20",
    "deep.variances(digits=digits)": "depth",
    **{f"law.{name}(xs, digits=digits)": "6 + 3 * NEWTON * count" for name in ("pdf", "logpdf", "cdf", "ccdf")},
    "law.icdf(xs, digits=digits)": "6 + 6 * NEWTON * count",
    "law.stieltjes(xs + 0.5j, digits=digits)": "6 + 3 * NEWTON * count",
    "law.mgf(xs + 0.5j, digits=digits)": "6 + 3 * NEWTON * count",
    "law.s_transform(xs - 1, digits=digits)": "6 + 3 * NEWTON * count",
    "law.log().pdf(-10 * xs, digits=digits)": "6 + 3 * NEWTON * count",
    "law.moment(4 * size, digits=digits)": "3 + 12 * size",
    "law.singular_values().mean(digits=digits)": "3 * NEWTON * (digits or 16) * 4",
    "law.log().variance(digits=digits)": "3 * NEWTON * (digits or 16) * 4",
    **{f"deep.spectrum().{name}(digits=digits)": "depth * (2 + NEWTON)" for name in ("support", "intervals")},
    "deep.spectrum().median(digits=digits)": "depth * (2 + 2 * NEWTON)",
    "deep.spectrum().atoms(digits=digits)": "depth",
    "deep.spectrum().mean(digits=digits)": "2 * depth",
    "deep.spectrum().variance(digits=digits)": "3 * depth",
    "diamond(laws.slope_law(activation), laws.marchenko_pastur(0.5)).subordination(xs + 1j, digits=digits)": (
        "NEWTON * count"
    ),
    "free_product(law, laws.mixture([1, 2, 5]), laws.bernoulli(0.7)).cdf(xs, digits=digits)": "3 * NEWTON * count",
    "laws.from_density('x * exp(-x)', (0, 'oo')).icdf(xs, digits=digits)": "NEWTON * count",
    "laws.from_eigenvalues(X.ravel() ** 2).stieltjes(xs + 1j, digits=digits)": "count",
    "free_product(laws.fuss_catalan(depth), laws.deep_orthogonal(bias_var)).pdf(xs, digits=digits)": "0",
    "(d := net.derive()).evaluate(d.moment(3), digits=digits)": "12",
    "tree.spectrum().pdf(1 + xs, digits=digits)": "depth * (2 + 3 * NEWTON * count)",
    "tree.spectrum().support(digits=digits)": "depth * (2 + 12 * NEWTON)",
    "tree.spectrum(side='input').median(digits=digits)": "depth * (2 + 12 * NEWTON)",
    "tree.spectrum().variance(digits=digits), tree.variances(digits=digits)": "5 * depth",
    "tree.correlations(xs, digits=digits)": "20 * depth * count",
    "laws.deep_residual(weight_var).icdf(xs, digits=digits)": "0",
    "tree.kernels(X, digits=digits).ntk": "depth * (40 * rows + 2 * pairs)",
    "free_sum(law, laws.semicircle(bias_var)).cdf(xs, digits=digits)": "6 + 9 * NEWTON * count",
    "(2 * law + 1).compress('1/2').icdf(xs, digits=digits)": "6 + 18 * NEWTON * count",
    "law.r_transform(xs - 1, digits=digits)": "6 + 9 * NEWTON * count",
    "law.expect('log(1 + x)', digits=digits)": "3 * NEWTON * (digits or 16) * 8",
    "law.moment('3/2', digits=digits), law.standard_deviation(digits=digits)": "3 * NEWTON * (digits or 16) * 4",
    "free_sum(law, laws.mixture([1, 2])).inverse().cdf(xs, digits=digits)": "6 + 9 * NEWTON * count",
    "Network(saturating, 2).feature_spectrum(laws.from_eigenvalues(E), points=2).median(digits=digits)": "6 + rows",
    "phi.hermite(5 * size, bias_var, digits=digits)": "1",
    "shape('softplus', 20 * depth, method='tat', digits=digits)": "200",
    "shape(saturating, skips, digits=digits)": "200",
    "Network(saturating, 2).feature_spectrum(points='1/2').pdf(xs / 4, digits=digits)": "6",
    "phi.expect('phi*phi + x*phi', xs, digits=digits)": "count",
    "fixed_point(saturating, 2 * weight_var, bias_var, digits=digits)": "200",
    "deep.correlations(xs, digits=digits)": "20 * depth * count",
    "shape(activation, 20 * depth, digits=digits)": "200",
    "g().terminal": "20 * rows + 3 * pairs",
    "g().least_eigenvalue()": "20 * rows + 3 * pairs",
    "net.kernels(X, ntk=False, digits=digits).nngp": "60 * rows + 3 * pairs",
    "net.kernels(X, diagonal=True, digits=digits).ntk": "6 * rows",
    "free_sum(laws.from_eigenvalues(E), laws.semicircle(bias_var)).cdf(xs, digits=digits)": "NEWTON * count * size",
    "net.kernels(X, digits=digits).ntk": "120 * rows + 6 * pairs",
    "table(activation, ['mean', 'variance'], depth=range(1, depth), digits=digits)": "3 * depth",
}

# Calls that prove, which need digits.
PROVING = {
    "check.moments(activation, digits=digits, order=2 * size)": "2 + 2 * size",
    "check.hermite(activation, 10 * size, digits=digits)": "10 * size",
    "check.critical_point(saturating, bias_var, digits=digits)": "30",
    "check.subordination(net, 1 + 1j, digits=digits)": "6 + 6 * NEWTON",
    "check.least_eigenvalue(g(), digits=digits)": "20 * rows + 3 * pairs",
    "check.pdf(net, weight_var / 7, digits=digits), check.top_edge(net, digits=digits)": "100 * NEWTON",
    "check.cdf(tree, 1.5, digits=digits)": "100 * NEWTON * depth",
    "table(activation, ['second_moment', 'cdf(0.3)'], depth=[1, 1 + size], digits=digits, certify=True)": "400",
    "tree.derive().verify(digits=digits)": "30 * NEWTON * depth",
    "net.derive().verify(digits=digits)": "30 * NEWTON",
}

# Calls that take no digits. A simulation is counted as the integrals that would take as long as its algebra.
OTHERS = {
    "str(phi.derive())": "0",
    "phi.derive().hermite(4 * size), phi.derive().dual": "0",
    "deep.derive().latex()": "0",
    "net.derive().moment(2 * size), net.derive().cumulant(2 * size)": "0",
    "(d := Network('relu', depth, weight_var).derive()).polynomial(), d.edges(), d.atoms()": "0",
    "str(laws.marchenko_pastur(bias_var).derive().density())": "0",
    "g().derive().latex()": "0",
    "tree.derive().latex()": "0",
    "free_sum(laws.mixture(range(1 + size)), laws.semicircle(bias_var)).derive().polynomial()": "0",
    "laws.marchenko_pastur('c').derive().moment(4 * size), laws.fuss_catalan('L').derive().moment('n')": "0",
    "(d := Network(activation, depth, 'weight_var').derive()).subs(d.mean(), weight_var=weight_var)": "0",
    "net.kernels(X[:2]).derive().latex()": "0",
    "table(activation, 'moments', depth=range(1, depth)).to_latex()": "5 * depth",
    "law.to_scipy().ppf(xs)": "6 + 6 * NEWTON * count",
    "tree.simulate(100 * size, 0)": "100 * size**4",
    "tree.spectrum().plot()": "600 * NEWTON * depth",
    "phi.plot(), activation_of(lambda x: x * np.tanh(weight_var * x)).mean()": "1",
    "phase_diagram(saturating, color='xi_c')": "100_000",
    "check.inequality(f'expect(tanh({weight_var} * sqrt(q) * g)^2, g) < 1', {'q': (0, size)})": "100",
    "law.sample(1000 * size, seed=0)": "3000 * NEWTON * size",
    "law.compare(net.simulate(100 * size, 0))": "300 * NEWTON * size + 100 * size**3",
    "net.kernels(X[:, :1] * 3).ntk": "120 * rows + 6 * pairs",
    "net.simulate(100 * size, 0)": "100 * size**3",
    "g(10).simulate(1000 * size, 0)": "1000 * size",
    "deep.spectrum().plot()": "200 * NEWTON * depth",
    "g().plot_matrix(), g(20).plot_least_eigenvalue()": "20 * rows + 3 * pairs",
    "phase_diagram(activation)": "1000",
    "check.jacobian(Network(activation, size, weight_var, bias_var))": "100_000",
    "check.gram(g(4 * size))": "10_000 * size",
    "check.simulation(g(4), width=2000 * size)": "10_000 * size",
    "check.unit_diagonal(g(4 * size), 1)": "100",
    "check.psd(X @ X.T + X[0, 0] ** 2)": "size**3",
    "check.identity('softplus(x) - softplus(-x)', 'x'), check.corollary()": "0",
    "check.inequality(f'gelu({weight_var} * x) > -0.17', {'x': (-size, size)})": "0",
    "check.induction(0, f'sqrt({weight_var} + x)', '0 <= x < 2')": "0",
}

if find_spec("torch"):
    _MLP = "nn.Sequential(*(m for _ in range(10 * depth) for m in (nn.Linear(200, 200), nn.Tanh())))"
    OTHERS[f"from_torch({_MLP}, np.ones(200)).spectrum().log().mean()"] = "20 * depth"
    OTHERS[f"init_torch({_MLP}, Network.critical('tanh', 10 * depth, bias_var))"] = "20"

_NETWORK = "--depth={depth} --weight-var={weight_var} --bias-var={bias_var}"
_POINTS = "{file} --activation='{activation}' --depth=3 --normalize"

# The verbs, which take --digits if they end in {option}.
COMMANDS = {
    f"spectrum '{{activation}}' {_NETWORK} --pdf=0.5 --cdf=0.5 {{option}}": "depth * (2 + 2 * NEWTON)",
    f"spectrum '{{activation}}' {_NETWORK} {{option}}": "depth * (5 + 3 * NEWTON)",
    "critical '{saturating}' --bias-var={bias_var} {option}": "20",
    "propagate '{saturating}' --weight-var={weight_var} --bias-var={bias_var} {option}": "200",
    f"spectrum '{_BLOCKS}' --pdf=1.5 {{option}}": "depth * (2 + 3 * NEWTON)",
    f"gram {_POINTS} {{option}}": "20 * rows + 3 * pairs",
    f"table --activation='{{activation}}' {_NETWORK} {{option}}": "depth * (5 + NEWTON)",
    "check inequality 'expect(tanh({weight_var} * g)^2, g) < 1'": "100",
    "check moments '{activation}' {option}": "4",
    f"derive '{{activation}}' {_NETWORK}": "0",
    f"spectrum '{{activation}}' {_NETWORK} --plot={{file}}.png": "200 * NEWTON * depth",
}
