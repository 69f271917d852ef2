from symjac.prover.regions import *  # noqa: F403
