"""Time every public call, through the library and the command, on inputs drawn from the seed.

Each runs in a process of its own, so caches are cold and the peak memory is its own. Calls are ranked by their
distance from the arithmetic: their time over that of the elementary operations which the answer needs.
"""

import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import peak_megabytes, seconds

TIME_LIMIT = 10  # seconds for one call
PRECISIONS = (None, 30, 300)


@dataclass(frozen=True)
class Inputs:
    activation: str
    weight_var: float
    bias_var: float
    digits: int | None
    scale: int  # 1 for a usual input, and 10 for a large one

    @property
    def count(self) -> int:
        return self.scale * {None: 100, 30: 3, 300: 1}[self.digits]

    @property
    def rows(self) -> int:
        return self.scale * {None: 50, 30: 3, 300: 2}[self.digits]

    def levels(self) -> np.ndarray:
        return np.linspace(0.55, 0.95, self.count).round(6)

    def data(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((self.rows, 8)).round(4)

    def network(self, depth: int = 3) -> Any:
        import symjac as sj

        return sj.Network(self.activation, depth, self.weight_var, self.bias_var)

    def gram(self) -> Any:
        import symjac as sj

        return sj.gram(self.data(), self.activation, depth=3, normalize=True, digits=self.digits)


def _drawn_activation(rng: np.random.Generator, family: int) -> str:
    a, b = (f"{value:.2f}" for value in rng.uniform(0.2, 0.9, 2))
    return str(
        rng.choice(
            [
                ["tanh", "gelu", "silu", "softplus", "mish", "erf"],
                ["relu", "hard_tanh", "selu", "hard_swish", f"Max(x - {a}, {b}*x)"],
                ["sin", f"x + {a}*sin(x)^2", f"tanh(x) + {a}*sin({b}*x)"],
                [f"atan({a}*x) + {b}*x", f"x/sqrt({a} + x^2)", f"x*sigmoid({a}*x)"],
            ][family % 4]
        )
    )


def _library_calls() -> dict[str, tuple[Callable[[Inputs], object], Callable[[Inputs], int], bool]]:
    """Each call, how many Gaussian integrals or matrix entries its answer holds, and whether it takes digits."""
    import symjac as sj

    def of_law(method: str, shift: complex = 0) -> Callable[[Inputs], object]:
        return lambda i: getattr(i.network().spectrum(), method)(i.levels() + shift, digits=i.digits)

    def whole_law(method: str) -> Callable[[Inputs], object]:
        return lambda i: getattr(i.network(3 * i.scale).spectrum(), method)(digits=i.digits)

    def of_phi(method: str, *first: float) -> Callable[[Inputs], object]:
        return lambda i: getattr(sj.activation(i.activation), method)(*first, i.levels(), digits=i.digits)

    def diamond(i: Inputs) -> Any:
        return sj.diamond(sj.laws.slope_law(i.activation), sj.laws.marchenko_pastur(0.5))

    numerical: dict[str, tuple[Callable[[Inputs], object], Callable[[Inputs], int]]] = {
        **{f"phi.{name}": (of_phi(name), lambda i: i.count) for name in ("mean", "second_moment")},
        "phi.slope_moment": (of_phi("slope_moment", 2), lambda i: i.count),
        **{f"phi.{name}": (of_phi(name, 1, 1.5), lambda i: 10 * i.count) for name in ("dual", "slope_dual")},
        "critical_points": (
            lambda i: sj.critical_points(i.activation, i.bias_var, digits=i.digits),
            lambda i: 20,
        ),
        "isometry": (lambda i: sj.isometry("tanh", 30 * i.scale, i.bias_var, digits=i.digits), lambda i: 20),
        "net.variances": (lambda i: i.network(5 * i.scale).variances(digits=i.digits), lambda i: 5 * i.scale),
        **{f"law.{name}": (of_law(name), lambda i: 6 * i.count) for name in ("pdf", "logpdf", "cdf", "ccdf", "icdf")},
        **{f"law.{name}": (of_law(name, 0.5j), lambda i: 6 * i.count) for name in ("stieltjes", "mgf")},
        "law.s_transform": (of_law("s_transform", -1), lambda i: 6 * i.count),
        **{
            f"law.{name}": (whole_law(name), lambda i: 12 * i.scale)
            for name in ("support", "intervals", "atoms", "variance")
        },
        "law.moment": (
            lambda i: i.network().spectrum().moment(4 * i.scale, digits=i.digits),
            lambda i: 12 * i.scale,
        ),
        "singular_values().mean": (
            lambda i: i.network().spectrum().singular_values().mean(digits=i.digits),
            lambda i: 600,
        ),
        "subordination": (
            lambda i: diamond(i).subordination(i.levels() + 1j, digits=i.digits),
            lambda i: 2 * i.count,
        ),
        "gram": (lambda i: i.gram().least_eigenvalue(), lambda i: 3 * i.rows**2),
        "net.kernels": (
            lambda i: i.network().kernels(i.data(), digits=i.digits).ntk,
            lambda i: 3 * i.rows**2,
        ),
        "table": (
            lambda i: sj.table(i.activation, depth=range(1, 1 + 2 * i.scale), quantities=["variance"], digits=i.digits),
            lambda i: 6 * i.scale**2,
        ),
    }
    others: dict[str, Callable[[Inputs], object]] = {
        "phi.derive": lambda i: str(sj.activation(i.activation).derive()),
        "net.derive": lambda i: i.network(3 * i.scale).derive().latex(),
        "d.moment": lambda i: i.network().derive().moment(2 * i.scale),
        "d.verify": lambda i: i.network(i.scale).derive().verify(digits=20),
        "net.simulate": lambda i: i.network().simulate(100 * i.scale, 0),
        "law.plot": lambda i: i.network(3 * i.scale).spectrum().plot(),
        "phase_diagram": lambda i: sj.phase_diagram(i.activation),
        "check.gram": lambda i: sj.check.gram(sj.gram(i.data()[: 4 * i.scale], i.activation, depth=3, normalize=True)),
        "check.least_eigenvalue": lambda i: sj.check.least_eigenvalue(
            sj.gram(i.data()[: 4 * i.scale], i.activation, depth=3, normalize=True), digits=20
        ),
        "check.psd": lambda i: sj.check.psd(np.eye(10 * i.scale, dtype=int) + 1),
        "check.jacobian": lambda i: sj.check.jacobian(i.network(1 + i.scale // 4)),
    }
    return {name: (*pair, True) for name, pair in numerical.items()} | {
        name: (call, lambda i: 100 * i.scale, False) for name, call in others.items()
    }


def _commands(i: Inputs, folder: str) -> Iterator[tuple[str, list[str]]]:
    network = [f"--depth={3 * i.scale}", f"--weight-var={i.weight_var}", f"--bias-var={i.bias_var}"]
    digits, file = [f"--digits={i.digits}"] * bool(i.digits), Path(folder, "points.csv")
    np.savetxt(file, i.data(), fmt="%.4f", delimiter=",")
    points = [str(file), f"--activation={i.activation}", "--depth=3", "--normalize"]
    yield "symjac spectrum", ["spectrum", i.activation, *network, "--pdf=0.5", "--cdf=0.5", *digits]
    yield "symjac critical", ["critical", "tanh", f"--bias-var={i.bias_var}", *digits]
    yield "symjac gram", ["gram", *points, *digits]
    yield (
        "symjac table",
        ["table", f"--activation={i.activation}", *network, "--quantities=variance", *digits],
    )
    if not i.digits:
        yield "symjac derive", ["derive", i.activation, *network]
        yield "symjac check", ["check", "moments", i.activation]


def _integral_seconds(digits: int | None) -> float:
    """One Gaussian integral's arithmetic: an exponential and a division at two nodes for each bit."""
    from symjac.numbers.arithmetic import FLOAT
    from symjac.numbers.precision import bits_for, multi

    with (multi(bits_for(digits) + 32) if digits else FLOAT).working() as ar:
        nodes = ar.array(np.linspace(0, 9, 2 * ar.bits))
        return seconds(lambda: (ar.exp(-nodes * nodes) / (1 + nodes)).sum(), 9)


def _in_child(name: str, inputs: Inputs, command: list[str] | None, results: Connection) -> None:
    import symjac as sj
    from symjac.cli import main

    start, note = time.perf_counter(), ""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            main(command) if command else _library_calls()[name][0](inputs)
    except (sj.SymjacError, SystemExit) as error:
        note = "" if getattr(error, "code", 1) in (0, None) else "refused"
    results.send((time.perf_counter() - start, peak_megabytes(), note))


def _measured(name: str, inputs: Inputs, command: list[str] | None) -> tuple[float, float, str]:
    """A library call starts with its imports made. A command makes its own."""
    context = multiprocessing.get_context("spawn" if command else "forkserver")
    context.set_forkserver_preload(["symjac.api.networks", "scipy.special", "scipy.linalg", "matplotlib.pyplot"])
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_in_child, args=(name, inputs, command, sender))
    child.start()
    result = receiver.recv() if receiver.poll(TIME_LIMIT) else (TIME_LIMIT, float("nan"), "stopped")
    if child.exitcode:
        raise RuntimeError(f"{name} crashed on {inputs}.")
    child.kill()
    child.join()
    return result


def report(rng: np.random.Generator) -> None:
    unit, rows = {digits: _integral_seconds(digits) for digits in PRECISIONS}, []

    def draw(digits: int | None, scale: int) -> Inputs:
        variances = round(rng.uniform(1, 2), 3), round(rng.uniform(0.05, 0.4), 3)
        return Inputs(_drawn_activation(rng, len(rows) + len(rows) // 4), *variances, digits, scale)

    def record(name: str, inputs: Inputs, integrals: int, command: list[str] | None = None) -> None:
        elapsed, memory, note = _measured(name, inputs, command)
        # No call in Python is quicker than its fixed costs, which are taken as 10 ms, or 0.5 s with imports.
        floor = integrals * unit[inputs.digits] + (0.5 if command else 0.01)
        rows.append((elapsed / floor, name, inputs, elapsed, memory, note))

    for digits in PRECISIONS:
        for scale in (1, 10):
            for name, (_, integrals, takes_digits) in _library_calls().items():
                if takes_digits or digits is None:
                    record(name, inputs := draw(digits, scale), integrals(inputs))
            with tempfile.TemporaryDirectory() as folder:
                for name, command in _commands(inputs := draw(digits, scale), folder):
                    record(name, inputs, 30 * scale, command)
    print("| Distance | Call | Activation | Digits | Size | Seconds | Peak MB | |\n|---|---|---|---|---|---|---|---|")
    for distance, name, inputs, elapsed, memory, note in sorted(rows, key=lambda row: -row[0]):
        cells = f"{name} | `{inputs.activation}` | {inputs.digits or 'float64'} | ×{inputs.scale}"
        print(f"| {distance:.0f} | {cells} | {elapsed:.3g} | {memory:.0f} | {note} |")
