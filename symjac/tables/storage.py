"""A table's file, and the journal beside it that holds finished rows until the last one is in."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from symjac.errors import InputError
from symjac.messages import shorten
from symjac.tables.plans import Cells, Plan
from symjac.tables.results import FORMATS, Table, recover

Save = Callable[[int, Cells], None]


class Destination:
    """FILE appears whole or not at all. FILE.partial has the plan on its first line, then a row on each."""

    def __init__(self, plan: Plan, output: Any, format: str | None, overwrite: bool) -> None:
        if not isinstance(output, str | os.PathLike):
            raise InputError(f"output must be a file's name; got {shorten(output)}.")
        self.name, self.path = str(output), Path(output).expanduser().resolve()
        by_ending = {ending: name for name, ending in FORMATS.items()}
        format = format or by_ending.get(Path(output).suffix.lower())
        if format not in FORMATS:
            raise InputError(
                f"Give {output} the ending {', '.join(by_ending)}, or choose the format {', '.join(FORMATS)}."
            )
        if not self.path.parent.is_dir() or (self.path.exists() and not self.path.is_file()):
            raise InputError(f"{output} must be an ordinary file in a folder that exists.")
        self.plan, self.format, self.overwrite = plan, str(format), overwrite
        self.journal = self.path.with_name(f"{self.path.name}.partial")
        self.header = json.dumps(plan.description()).encode() + b"\n"

    def _occupied(self, name: str) -> InputError:
        return InputError(
            f"{name} exists and holds something else. "
            "Choose another name, or replace it with --overwrite (overwrite=True)."
        )

    def _present(self) -> str:
        """What the file holds that must not be lost."""
        keep = self.path.exists() and not self.overwrite
        return self.path.read_bytes().decode(errors="replace") if keep else ""

    def finished(self) -> Table | None:
        """The table, if the file has it already. A file with anything else is refused before any work."""
        text = self._present()
        if text and self.format in ("csv", "json"):
            if table := recover(self.plan, text, self.format):
                return table
            raise self._occupied(self.name)
        # LaTeX and text aren't read back. One that opens as ours would is made again, and then compared.
        opening = Table(self.plan, ()).render(self.format).splitlines()[:3]
        if text and text.splitlines()[:3] != opening:
            raise self._occupied(self.name)
        return None

    @contextmanager
    def journalled(self) -> Iterator[tuple[dict[int, Cells], Save]]:
        """The rows of earlier runs, and a function that saves one more."""
        content = self.journal.read_bytes() if self.journal.exists() else b""
        if not self.header.startswith(content[: len(self.header)]):
            if not self.overwrite:
                raise self._occupied(f"{self.name}.partial")
            content = b""
        done: dict[int, Cells] = {}
        intact = len(self.header) if content.startswith(self.header) else 0
        for line in content[len(self.header) :].split(b"\n")[:-1]:  # a kill or a full disk may tear the last
            intact += len(line) + 1
            try:
                index, *cells = json.loads(line)
            except (ValueError, TypeError):
                continue
            if index in range(len(self.plan)) and len(cells) == len(self.plan.columns):
                done[index] = tuple(cells)
        with self.journal.open("ab") as file:

            def append(line: bytes) -> None:
                file.write(line)
                file.flush()

            file.truncate(intact)
            append(b"" if intact else self.header)
            yield done, lambda index, cells: append(json.dumps([index, *cells]).encode() + b"\n")

    def commit(self, table: Table) -> None:
        """Put the file in place. The journal goes only once that has worked."""
        text = table.render(self.format)
        if self._present() not in ("", text):
            raise self._occupied(self.name)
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
        self.journal.unlink(missing_ok=True)
