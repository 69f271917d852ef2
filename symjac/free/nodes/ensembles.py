"""Old names."""

from symjac.free.nodes.explicit import gaussian_matrix as gaussian_matrix  # FORWARD
