"""Ceilings on input, well above real use. Past one, the refusal is immediate."""

from symjac.errors import InputError

FORMULA_LENGTH = 2_000  # characters
FORMULA_NESTING = 40
FORMULA_SIZE = 1_000  # operations and operands, with named functions written out
FORMULA_PIECES = 200
EXPONENT = 1_000  # of a power in a formula
NUMBER_DIGITS = 20_000  # of an exact number's numerator or denominator
COEFFICIENT_DIGITS = 4_000  # of a number in a formula, which SymPy must be able to print
ROOT_DIGITS = 300  # of an exact number under a root, which SymPy tries to factor
DIGITS = 5_000
DEPTH = 1_000_000
DISTINCT_LAYERS = 20_000  # layers that must be computed one by one
ORDER = 1_000  # of a moment, a cumulant or a series
POINTS = 10_000_000  # in one call
GRAM_ROWS = 30_000  # points of a Gram matrix or a kernel
PRECISE_ROWS = 2_000  # the same, in multiprecision
PRECISE_EIGENVALUE_ROWS = 600  # points whose least eigenvalue needs a multiprecision inverse
SIMULATED_FEATURES = 200_000_000  # width × points of a simulated Gram matrix
ATOMS = 20_000  # values in a mixture, or measured eigenvalues
TABLE_ROWS = 1_000_000
TABLE_COLUMNS = 10_000
RANGE = 50_000  # values in one FIRST:LAST:STEP of the command
JOBS = 512  # local processes
WIDTH = 20_000  # of a simulated layer


def at_most(size: int, limit: int, what: str) -> None:
    """Refuse a size past its limit."""
    if size > limit:
        shown = f"{size:,}" if size < 10**18 else "far more"
        raise InputError(f"The limit on {what} is {limit:,}; got {shown}.")
