"""Users' input as error messages quote it, and the names that they may have meant."""

import difflib


def plain_name(name: str) -> str:
    """A name without the letter case, ``_`` and ``-`` that don't matter."""
    return name.lower().replace("_", "").replace("-", "")


def suggestion(name: str, known: list[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_plain = {plain_name(candidate): candidate for candidate in known}
    close = difflib.get_close_matches(plain_name(name), by_plain, cutoff=0.6)
    close.sort(key=lambda candidate: sorted(candidate) != sorted(plain_name(name)))  # swapped letters first
    return f" Did you mean {by_plain[close[0]]!r}?" if close else ""


def shorten(text: object) -> str:
    """Input as it is quoted in a message."""
    try:
        shown = repr(text)
    except ValueError:  # Python won't print an integer of over 4,300 digits
        return "a very long number"
    return shown if len(shown) <= 80 else f"{shown[:77]}..."
