from symjac.prover.expressions import Prover  # noqa: F401  FORWARD
