"""Start-up times of the command, and a sweep on two processes. Each figure is a new process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, seconds

REPEATS = 7


def _python(*arguments: str, repeats: int = REPEATS) -> float:
    command = [sys.executable, *arguments]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), repeats)


def _symjac(*arguments: str, repeats: int = REPEATS) -> float:
    return _python("-m", "symjac", *arguments, repeats=repeats)


def _start_up(rng: np.random.Generator) -> Iterator[Comparison]:
    allowed = 1.5 * _python("-c", "import numpy")
    yield Comparison("import symjac", _python("-c", "import symjac"), "1.5 × import numpy", allowed, 1)
    yield Comparison("symjac --help", _symjac("--help"), "1.5 × import numpy", allowed, 1)

    allowed = _python("-c", "import numpy, sympy, scipy.special") + 0.5
    weight_var, bias_var = f"--weight-var={rng.uniform(1, 2):.3f}", f"--bias-var={rng.uniform(0.05, 0.3):.3f}"
    for arguments in (
        ["spectrum", "relu", "--depth=8", weight_var, "--pdf=0.3"],
        ["spectrum", "tanh", "--depth=8", weight_var, bias_var, "--pdf=0.3"],
        ["spectrum", "gelu", "--depth=8", weight_var, bias_var],
        ["critical", "tanh", bias_var],
    ):
        task = f"first answer: symjac {' '.join(arguments)}"
        yield Comparison(task, _symjac(*arguments), "importing NumPy, SymPy, scipy.special + 0.5 s", allowed, 1)


def _sweep(rng: np.random.Generator) -> Comparison:
    weight_vars, bias_vars = rng.uniform(0.8, 2.5, 10), rng.uniform(0.01, 0.3, 5)
    grid = [
        "--activation=tanh,gelu,relu,elu",
        "--depth=1:5",
        f"--weight-var={','.join(f'{value:.4f}' for value in weight_vars)}",
        f"--bias-var={','.join(f'{value:.4f}' for value in bias_vars)}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = {jobs: Path(folder, f"{jobs}.csv") for jobs in (1, 2)}
        one, two = (_symjac("table", *grid, f"--jobs={n}", f"--output={files[n]}", repeats=1) for n in files)
        if files[1].read_bytes() != files[2].read_bytes():
            raise AssertionError("One process and two wrote different tables.")
    return Comparison("symjac table, 1,000 networks, --jobs 2", two, "--jobs 1", one, 1.7)


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    yield from _start_up(rng)
    yield _sweep(rng)
