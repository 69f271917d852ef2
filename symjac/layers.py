"""The layers of `symjac.sequential`. An activation, as a name, a formula or a callable, is a layer as it stands.

>>> Repeat(12, Residual(LayerNorm(), Linear(4, weight_var=2), "gelu", Dropout(0.1), Linear(1), scale="1/2")).depth
24
"""

from symjac.model.containers import Repeat, Residual
from symjac.model.leaves import Dropout, LayerNorm, Linear, RMSNorm, Scale

__all__ = ["Dropout", "LayerNorm", "Linear", "RMSNorm", "Repeat", "Residual", "Scale"]
