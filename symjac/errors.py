"""What can go wrong, as exception classes."""


class SymjacError(Exception):
    """Base class of every error that symjac raises."""


class InputError(SymjacError, ValueError):
    """An argument is invalid. The message names it and the remedy."""


class HeavyTail(InputError):
    """An integral diverges, or converges too slowly to be summed."""

    def __str__(self) -> str:
        return "The tail is too heavy: a mean or a moment that is needed is infinite, or all but infinite."


class OutOfMemory(InputError, MemoryError):
    """The work asked for doesn't fit in this machine's memory."""


class FileError(SymjacError, OSError):
    """A file can't be read or written. It has the system's ``errno``, ``strerror`` and ``filename``."""


class MissingFile(FileError, FileNotFoundError):
    """A file or its folder doesn't exist."""


class MissingPackage(SymjacError, ImportError):
    """An optional package is not installed. The message names the extra that brings it."""


class InternalError(SymjacError):
    """Something failed that symjac didn't foresee. The exception that did is its ``__cause__``."""


class PrecisionError(SymjacError, ArithmeticError):
    """The promised accuracy can't be reached, or the result doesn't fit in float64."""


class NoClosedForm(SymjacError):
    """The formula asked for doesn't exist. The message names the numerical call."""


class LostPrecision(PrecisionError):
    """This arithmetic is too short for the job: `precision.deliver` retries in a longer one."""
