"""What every public call promises, whatever happens inside it: its turn, its progress, and only our errors.

SymPy and mpmath keep their precision in globals that all threads share, and SymPy changes them as it builds an
expression. So a call holds the one lock from start to end, and not only while it computes.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

from symjac.errors import FileError, InputError, InternalError, MissingFile, MissingPackage, OutOfMemory, SymjacError
from symjac.messages import shorten
from symjac.numerics.arithmetic import LOCK
from symjac.progress import shown

Public = TypeVar("Public", bound=Callable[..., Any])

_SPECIAL_METHODS = {"__init__", "__call__", "__add__", "__radd__", "__sub__", "__rsub__", "__mul__", "__rmul__"}
_SPECIAL_METHODS |= {"__repr__", "__str__"}


@contextmanager
def _turn() -> Iterator[None]:
    """The lock. Meanwhile Python prints integers of any length, since `limits` already bounds ours."""
    with LOCK:
        saved = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            yield
        finally:
            sys.set_int_max_str_digits(saved)


def _guarded(function: Callable[..., Any], *, locked: bool = True) -> Callable[..., Any]:
    name = function.__qualname__
    flags = {key for key, kind in function.__annotations__.items() if kind in (bool, "bool")}

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for key in flags.intersection(keywords):  # overwrite="no" would count as true
            if getattr(value := keywords[key], "ndim", 0) or value not in (True, False, None):
                raise InputError(f"{key} must be True or False; got {shorten(value)}.")
        try:
            with _turn() if locked else nullcontext(), shown(name, draws=locked):
                return function(*arguments, **keywords)
        except (SymjacError, Warning, TimeoutError, ConnectionError):  # the last two are the caller's alarm or pipe
            raise
        except OSError as error:
            kind = MissingFile if isinstance(error, FileNotFoundError) else FileError
            raise kind(*error.args, *filter(None, [error.filename])) from None
        except ImportError as error:
            raise MissingPackage(str(error), name=error.name) from error
        except MemoryError as error:
            raise OutOfMemory(f"{name} needs more memory than there is. {error}".strip()) from None
        except RecursionError:
            raise InputError(f"An argument of {name} is nested too deeply.") from None
        except Exception as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise  # Python's own complaint about the call's arguments
            raise InternalError(
                f"{name} failed with {type(error).__name__}: {error}. "
                "If the arguments are as the manual describes, this is a fault in symjac."
            ) from error

    return call


def _guarded_member(member: Any) -> Any:
    if isinstance(member, classmethod | staticmethod):
        return type(member)(_guarded(member.__func__))
    if isinstance(member, property) and member.fget:
        return member.getter(_guarded(member.fget))
    if hasattr(member, "compute"):  # a cached property
        return type(member)(_guarded(member.compute))
    return _guarded(member) if inspect.isfunction(member) else None


def public(subject: Public) -> Public:
    """Guard a function, or the public methods and properties that a class defines."""
    if not isinstance(subject, type):
        return cast(Public, _guarded(subject))
    for name, member in list(vars(subject).items()):
        if (name in _SPECIAL_METHODS or not name.startswith("_")) and (guarded := _guarded_member(member)):
            setattr(subject, name, guarded)
    return subject


def public_without_lock(function: Public) -> Public:
    """The same for a function that waits for other threads, which need the lock, and that shows its own progress."""
    return cast(Public, _guarded(function, locked=False))
