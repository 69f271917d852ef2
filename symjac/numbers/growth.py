from symjac.prover.growth import *  # noqa: F403
