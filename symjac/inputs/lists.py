"""Lists, and lists of layers, typed as text. This module loads nothing heavy, since the command's options import it."""

import re

from symjac.errors import InputError


def split_list(given: str | list[str] | None) -> list[str]:
    """The items of one or several lists with commas. A comma inside brackets belongs to its item.

    >>> split_list(["relu, Max(x, x/10)", "tanh"])
    ['relu', 'Max(x, x/10)', 'tanh']
    """
    items = []
    for text in [given] if isinstance(given, str) else given or []:
        if re.search(r"[0-9],0[0-9]", text):
            raise InputError(f"{text!r} has a decimal comma. Write decimals with a point; commas make lists.")
        level = start = 0
        for index, character in enumerate(text):
            level += (character == "(") - (character == ")")
            if character == "," and level == 0:
                items.append(text[start:index].strip())
                start = index + 1
        items.append(text[start:].strip())
    return items


def is_network_text(text: str) -> bool:
    """Whether text describes a network as in Python, and not an activation such as ``Linear`` or ``linear(2*x)``."""
    return bool(re.search(r"\b(sequential|Network|Residual|Repeat)\b|\bLinear\((?![^()]*\bx\b)", text))
