from symjac.prover.vanishing import *  # noqa: F403
