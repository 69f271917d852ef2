from symjac.prover.signs import *  # noqa: F403
