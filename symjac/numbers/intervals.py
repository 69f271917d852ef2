from symjac.prover.intervals import *  # noqa: F403
