"""Old names."""

from symjac.model.gram_network import GramNetwork as Recursion  # noqa: F401  FORWARD
from symjac.model.signal import Signal as State  # noqa: F401  FORWARD
