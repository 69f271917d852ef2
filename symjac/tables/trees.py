"""Networks in a table. Each is kept as its Python text, in which the names that the table sweeps get their values."""

import re
from collections.abc import Mapping
from typing import Any

from symjac.api.networks import Network
from symjac.api.sequential import read_network
from symjac.errors import InputError
from symjac.messages import shorten

_NAME = re.compile(r"(?<![\w.])[A-Za-z]\w*\b(?!\s*(?:\(|\.|=(?!=)))")  # but not that of a call or of a keyword


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)


def network_at(text: str, values: Mapping[str, str]) -> Network:
    """The network with these values for its names. It is read afresh, so each value is checked where it stands."""
    net = read_network(_NAME.sub(lambda name: f"({values[name[0]]})" if values.get(name[0]) else name[0], text))
    net.model.require_numeric()
    return net


def network_text(source: Any) -> str:
    """Text that reads as this network."""
    if isinstance(source, str):
        return " ".join(source.split())
    if not isinstance(source, Network):
        raise InputError(f"network must be a Network, or its Python text; got {shorten(source)}.")
    text = str(source.model)
    try:
        if read_network(text).model.tree == source.model.tree and source.model.fixed_point is None:
            return text
    except InputError:
        pass
    raise InputError(f"A table can't record {shorten(source)} exactly. Give the call that makes it, as text.")
