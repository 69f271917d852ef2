"""The theory of deep random networks: derived with SymPy, solved to any precision, and checked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that `import symjac` and `symjac --help` don't pay for SymPy.
_HOMES = {
    "SymjacError": "errors",
    "InputError": "errors",
    "PrecisionError": "errors",
    "NoClosedForm": "errors",
    "Activation": "api.activations",
    "activation": "api.activations",
    "Network": "api.networks",
    "CriticalPoint": "api.criticality",
    "critical_point": "api.criticality",
    "critical_points": "api.criticality",
    "Shaping": "api.shaping",
    "shape": "api.shaping",
    "isometry": "api.isometries",
    "Law": "api.spectra",
    "diamond": "api.spectra",
    "free_product": "api.spectra",
    "phase_diagram": "plots.phases",
    "Gram": "api.grams",
    "gram": "api.grams",
    "Kernels": "api.kernels",
    "free_sum": "api.spectra",
    "Discrepancy": "api.samples",
    "sequential": "api.sequential",
    "read_network": "api.sequential",
    "fixed_point": "api.fixed_points",
    "FixedPoint": "api.fixed_points",
    "from_torch": "api.pytorch",
    "init_torch": "api.pytorch",
    "Table": "tables",
    "table": "tables",
    "read_table": "tables",
}
_SUBMODULES = ("check", "laws", "layers", "symbols")
__all__ = [*_HOMES, *_SUBMODULES]

if TYPE_CHECKING:
    from symjac import check as check
    from symjac import laws as laws
    from symjac import layers as layers
    from symjac import symbols as symbols
    from symjac.api.activations import Activation as Activation
    from symjac.api.activations import activation as activation
    from symjac.api.criticality import CriticalPoint as CriticalPoint
    from symjac.api.criticality import critical_point as critical_point
    from symjac.api.criticality import critical_points as critical_points
    from symjac.api.fixed_points import FixedPoint as FixedPoint
    from symjac.api.fixed_points import fixed_point as fixed_point
    from symjac.api.grams import Gram as Gram
    from symjac.api.grams import gram as gram
    from symjac.api.isometries import isometry as isometry
    from symjac.api.kernels import Kernels as Kernels
    from symjac.api.networks import Network as Network
    from symjac.api.pytorch import from_torch as from_torch
    from symjac.api.pytorch import init_torch as init_torch
    from symjac.api.samples import Discrepancy as Discrepancy
    from symjac.api.sequential import read_network as read_network
    from symjac.api.sequential import sequential as sequential
    from symjac.api.shaping import Shaping as Shaping
    from symjac.api.shaping import shape as shape
    from symjac.api.spectra import Law as Law
    from symjac.api.spectra import diamond as diamond
    from symjac.api.spectra import free_product as free_product
    from symjac.api.spectra import free_sum as free_sum
    from symjac.errors import InputError as InputError
    from symjac.errors import NoClosedForm as NoClosedForm
    from symjac.errors import PrecisionError as PrecisionError
    from symjac.errors import SymjacError as SymjacError
    from symjac.plots.phases import phase_diagram as phase_diagram
    from symjac.tables import Table as Table
    from symjac.tables import read_table as read_table
    from symjac.tables import table as table


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"symjac.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'symjac' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"symjac.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
