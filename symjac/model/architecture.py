"""Old names."""

from symjac.model.network import Dense as Layer  # noqa: F401  FORWARD
from symjac.model.network import Model

Architecture = Model.of_runs  # FORWARD
