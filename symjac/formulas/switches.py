from symjac.prover.switches import *  # noqa: F403
