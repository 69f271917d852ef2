"""A table's file, which appears whole or not at all, and never replaces anything else unasked.

While FILE is being made, FILE.partial is its journal and FILE.partial.lock keeps other writers out. The lock is
the operating system's, so it ends with the process that holds it.
"""

import os
import re
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from symjac.errors import InputError
from symjac.messages import shorten
from symjac.reports.escaping import latex_text
from symjac.tables.journal import OPENING, Progress
from symjac.tables.plans import Plan
from symjac.tables.reading import first_rounded, load
from symjac.tables.results import WRITERS, Table

_ENDINGS = {".csv": "csv", ".json": "json", ".tex": "latex", ".txt": "text"}
_UNIT_Q_VERSION = "0.1.0"  # its default q is 1 in critical rows too


class Destination:
    """Where a call saves its table.

    ``at_unit_q`` gives the plan that the same call had in symjac 0.1.0. A file from then keeps that plan to the
    end, so that its q column has one meaning.
    """

    def __init__(
        self, output: object, format: str | None, overwrite: bool, plan: Plan, at_unit_q: Callable[[], Plan]
    ) -> None:
        if not isinstance(output, str | os.PathLike) or "\0" in str(output):
            raise InputError(f"output must be a file's name; got {shorten(output)}.")
        self.name, self.path = str(output), Path(output).expanduser().resolve()
        self.format = str(format or _ENDINGS.get(Path(output).suffix.lower()))
        if self.format not in WRITERS:
            raise InputError(
                f"Give {output} the ending {', '.join(_ENDINGS)}, or choose the format {', '.join(WRITERS)}."
            )
        if not self.path.parent.is_dir() or (self.path.exists() and not self.path.is_file()):
            raise InputError(f"{output} must be an ordinary file in a folder that exists.")
        self.overwrite, self.plan, self.at_unit_q = overwrite, plan, at_unit_q
        self.journal = self.path.with_name(f"{self.path.name}.partial")

    def make(self, finish: Callable[[Progress], Table]) -> Table:
        """The table from its file, or else from ``finish``, which computes the rows that are missing."""
        if saved := self._finished():
            return saved
        with self._locked():
            state, intact = self._unfinished()
            with state.saved_in(self.journal, intact):
                table = finish(state)
            self._commit(table)
            self.journal.unlink(missing_ok=True)
        return table

    @contextmanager
    def _locked(self) -> Iterator[None]:
        import filelock

        path = self.path.with_name(f"{self.journal.name}.lock")
        try:
            held = filelock.FileLock(path).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another run is writing {self.name}. Wait for it, or choose another name.") from None
        with held:
            try:
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release instead
                    path.unlink()

    def _occupied(self, name: str) -> InputError:
        return InputError(
            f"{name} exists and holds something else. "
            "Choose another name, or replace it with --overwrite (overwrite=True)."
        )

    def _adopts(self, version: str, fits: Callable[[Plan], bool]) -> bool:
        """Whether a file that this version wrote, and whose plan ``fits`` tests for, belongs to the call."""
        if fits(self.plan):
            return True
        if self.overwrite or _UNIT_Q_VERSION not in version.split(", ") or not fits(earlier := self.at_unit_q()):
            return False
        warnings.warn(
            f"{self.name} was begun by symjac {_UNIT_Q_VERSION}, which took q = 1 in critical rows, and so it stays. "
            "For each row's critical q, replace it with --overwrite (overwrite=True).",
            stacklevel=6,
        )
        self.plan = earlier
        return True

    def _present(self) -> str:
        """What the file holds that must not be lost."""
        return self.path.read_text("utf-8", errors="replace") if self.path.exists() and not self.overwrite else ""

    def _finished(self) -> Table | None:
        """The table, if the file has it already. A file with anything else is refused before any work."""
        if not (text := self._present()):
            return None
        if self.format in ("csv", "json"):
            with suppress(InputError):
                table = load(self.path)
                if not first_rounded(table) and self._adopts(table.version, lambda plan: _follows(table, plan)):
                    return table
        # LaTeX and text aren't read back. One that opens as ours would is made again, and then compared.
        elif opening := re.match(r"(?:% )?digits: (.*)\n(?:% )?symjac: (.*)\n(?:% )?conventions: (.*)\n", text):
            digits, version, conventions = opening.groups()
            if self._adopts(version, lambda p: (str(p.digits or "float64"), p.conventions) == (digits, conventions)):
                return None
        raise self._occupied(self.name)

    def _unfinished(self) -> tuple[Progress, int]:
        """The rows of earlier runs, and the length of the journal up to its last whole line."""
        content = self.journal.read_bytes() if self.journal.exists() else b""
        text, intact = content.decode(errors="replace"), content.rfind(b"\n") + 1
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            state = Progress.read(text)
            if intact and self._adopts(state.versions[0], state.plan.__eq__):
                return state, intact
        is_torn_heading = not intact and OPENING.startswith(text[: len(OPENING)])
        if not (self.overwrite or is_torn_heading):
            raise self._occupied(f"{self.name}.partial")
        return Progress(self.plan), 0

    def _commit(self, table: Table) -> None:
        """Put the file in place, unless it is there already."""
        text = table.render(self.format)
        if present := self._present():
            if _content(present) not in (_content(text), _content(_latex_of_format_1(table))):
                raise self._occupied(self.name)
            return
        draft = self.path.with_name(f".symjac-{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                if self.path.exists():
                    draft.chmod(self.path.stat().st_mode)
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)


def _follows(table: Table, plan: Plan) -> bool:
    """Whether a table has this plan's columns and rows, in their order."""
    same_columns = (table.plan.inputs, table.plan.columns, table.plan.digits) == (
        plan.inputs,
        plan.columns,
        plan.digits,
    )
    return same_columns and [cells[: len(plan.axes)] for cells in table.cells] == [(*r.values(),) for r in plan.rows()]


def _latex_of_format_1(table: Table) -> str:
    sheet, notes = table._with_footnotes()
    return sheet.latex() + "\n".join(map(latex_text, notes))


def _content(text: str) -> list[str]:
    """The lines of a LaTeX or text table, but for the version and the errors' wording, which may have changed."""
    return [line for line in text.splitlines() if not re.match(r"$|(% )?symjac: |error \d+: ", line)]
