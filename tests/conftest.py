import gc
import os
from collections import namedtuple

import pytest

# Set before NumPy and Matplotlib load, and inherited by the processes that tests start.
os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
# The caches of a long run hold millions of SymPy objects, which each search for garbage would visit.
gc.set_threshold(100_000)


def _relative_approx(expected, rel=None, abs=None, *, approx=pytest.approx):
    """pytest's own adds an absolute 1e-12, which any tiny value passes. Ours holds the promise by default."""
    return approx(expected, rel=1e-10 if rel is None and abs is None else rel, abs=abs or 0)


pytest.approx = _relative_approx

Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture
def symjac_command(capsys):
    """Run the command in this process."""
    from symjac.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
