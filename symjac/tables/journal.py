"""The rows that are finished so far, and the journal that keeps them through a kill or a full disk.

A journal is JSON with one value on each line. The first is the table's `heading`. Each of the others is a row,
``[tag, version, index, *cells]``, whose tag is a hash of the plan: a row counts only beneath its own plan, whoever
wrote it there. In format 1 a row is ``[index, *cells]``.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from symjac import __version__, limits
from symjac.errors import InputError
from symjac.numerics.caching import cached_property
from symjac.tables.plans import ERROR, Cells, Plan
from symjac.tables.results import FORMAT, Table, heading

OPENING = '{"symjac": "'  # of every journal
_TAG_LENGTH = 12  # hexadecimal digits, which tell apart all the plans that one file will see


def saved_plan(saved: Mapping[str, Any]) -> Plan:
    """The plan in a `heading` of any format up to this version's."""
    if float(saved.get("format", 1)) > FORMAT:
        raise InputError(f"it has format {saved['format']}, from symjac {saved['symjac']}. Upgrade symjac to read it.")
    return Plan.from_call(saved["call"])


@dataclass
class Progress:
    """A plan, its finished rows by their index, and the versions of symjac that have worked on it."""

    plan: Plan
    done: dict[int, Cells] = field(default_factory=dict)
    versions: list[str] = field(default_factory=lambda: [__version__])
    _journal: BinaryIO | None = None

    @cached_property
    def tag(self) -> str:
        return hashlib.sha256(json.dumps(self.plan.call()).encode()).hexdigest()[:_TAG_LENGTH]

    @classmethod
    def read(cls, text: str) -> "Progress":
        """What a journal holds. A line that is torn, or belongs to another plan, is left out."""
        first, *lines = text.split("\n")
        saved = json.loads(first)
        state, is_format_1 = cls(saved_plan(saved), versions=[str(saved["symjac"])]), "format" not in saved
        limits.at_most(size := len(state.plan), limits.TABLE_ROWS, "a table's rows")
        untagged: set[tuple[int, Cells]] = set()
        for line in lines[:-1]:
            try:
                row = json.loads(line)
                has_tag = row[0] == state.tag
                version, index, *cells = row[1:] if has_tag else [saved["symjac"], *row]
            except (ValueError, LookupError, TypeError):
                continue
            if type(index) is int and 0 <= index < size and len(cells) == len(state.plan.columns):
                if has_tag:
                    state._keep(index, tuple(map(str, cells)), str(version))
                elif is_format_1:
                    untagged.add((index, tuple(map(str, cells))))
        if len(dict(untagged)) == len(untagged):  # two answers for one row would show that two tables wrote here
            state.done = dict(untagged) | state.done
        return state

    def _keep(self, index: int, cells: Cells, version: str) -> None:
        self.done[index] = cells
        if version not in self.versions:
            self.versions.append(version)

    def _append(self, value: object) -> None:
        if self._journal:
            self._journal.write(json.dumps(value).encode() + b"\n")
            self._journal.flush()

    @contextmanager
    def saved_in(self, path: Path, intact: int) -> Iterator[None]:
        """Append new rows to a journal, after its first ``intact`` bytes."""
        with path.open("ab") as self._journal:
            self._journal.truncate(intact)
            if not intact:
                self._append(heading(self.plan, __version__, self.plan.conventions))
            yield

    def add(self, index: int, cells: Cells) -> None:
        """Keep a row that this version has computed."""
        self._append([self.tag, __version__, index, *cells])
        self._keep(index, cells, __version__)

    def table(self) -> Table:
        """The table so far. The cells of an unfinished row hold an error."""
        missing = (f"{ERROR}not computed yet. The call that made this table resumes it.",) * len(self.plan.columns)
        cells = tuple((*row.values(), *self.done.get(index, missing)) for index, row in enumerate(self.plan.rows()))
        return Table(self.plan, cells, ", ".join(self.versions), self.plan.conventions)
