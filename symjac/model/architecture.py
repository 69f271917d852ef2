"""Old names."""

from symjac.model.network import Model

Architecture = Model.of_runs  # FORWARD
