from symjac.prover.expressions import Tail  # noqa: F401  FORWARD
