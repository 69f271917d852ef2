"""`Claim` and `Report`: what a check found, and how far it can be trusted."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NoReturn

from symjac.boundary import public
from symjac.errors import InputError
from symjac.messages import shorten, suggestion
from symjac.reports import layout
from symjac.reports.sheets import Sheet, json_text

Kind = Literal["hypothesis", "conclusion"]


class Status(StrEnum):
    """A verdict. It compares equal to its word.

    >>> Status.PROVED == "proved"
    True
    """

    PROVED = "proved"  # by exact algebra or ball arithmetic
    SUPPORTED = "supported"  # by numerical or statistical evidence
    REFUTED = "refuted"  # with a witness
    UNDECIDED = "undecided"  # with the reason

    def __repr__(self) -> str:
        return repr(self.value)


@public
@dataclass(frozen=True, repr=False)
class Claim:
    """One statement and its verdict.

    ``scope`` says what was covered and ``detail`` gives the argument. ``bounds`` is a proved interval,
    ``witness`` a counterexample, and ``evidence`` holds measured figures by name.

    >>> Claim("2 is prime", "proved", "the integers").ok
    True
    """

    name: str
    status: Status
    scope: str = ""
    detail: str = ""
    kind: Kind = "conclusion"
    bounds: tuple[Any, Any] | None = None
    witness: Any = None
    evidence: Mapping[str, Any] = field(default_factory=dict, hash=False)
    digits: int = 15  # shown of bounds, witness and evidence

    def __post_init__(self) -> None:
        if self.status not in tuple(Status):
            raise InputError(f"status must be one of {', '.join(Status)}; got {shorten(self.status)}.")
        object.__setattr__(self, "status", Status(self.status))

    def __bool__(self) -> NoReturn:
        raise TypeError("A claim is not true or false. Test claim.status == 'proved', or claim.ok.")

    @property
    def ok(self) -> bool:
        """Whether the claim is proved or supported."""
        return self.status in (Status.PROVED, Status.SUPPORTED)

    def to_dict(self) -> dict[str, Any]:
        """Plain data. Numbers that a float can't hold are text, and bounds are rounded outwards.

        >>> Claim("2 is prime", "proved").to_dict()["status"]
        'proved'
        """
        return {
            "name": self.name,
            "kind": self.kind,
            "status": self.status.value,
            "scope": self.scope,
            "detail": self.detail,
            "bounds": None if self.bounds is None else layout.outwards(self.bounds, self.digits),
            "witness": layout.plain(self.witness, self.digits),
            "evidence": layout.plain(self.evidence, self.digits),
        }

    def to_json(self) -> str:
        """`to_dict` as JSON text.

        >>> Claim("2 is prime", "proved").to_json().splitlines()[1]
        '  "name": "2 is prime",'
        """
        return json_text(self.to_dict())

    def sheet(self) -> Sheet:
        """The claim as one row, for ``.csv()`` or ``.latex()``.

        >>> Claim("2 is prime", "proved").sheet().records()[0]["status"]
        'proved'
        """
        return layout.sheet([self.to_dict()], {})

    def __repr__(self) -> str:
        return layout.text_claim(self.to_dict())

    def _repr_html_(self) -> str:
        return layout.html_table("", [self.to_dict()], "")


@public
@dataclass(frozen=True, repr=False)
class Report:
    """Claims in the order of their proof. Index it by position or by name.

    >>> report = Report("Primes", [Claim("2 is prime", "proved"), Claim("4 is prime", "refuted")])
    >>> report.ok, report.summary, report.failures[0].name
    (False, 'NOT ok (conclusions: 1 proved, 1 refuted)', '4 is prime')
    """

    title: str
    claims: tuple[Claim, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "claims", tuple(self.claims))

    def __bool__(self) -> NoReturn:
        raise TypeError("A report is not true or false. Test report.ok.")

    def __iter__(self) -> Iterator[Claim]:
        return iter(self.claims)

    def __len__(self) -> int:
        return len(self.claims)

    def __getitem__(self, key: int | str) -> Claim:
        """The claim at a position, or the one whose name is or contains the text."""
        if not isinstance(key, str):
            return self.claims[key]
        found = [claim for claim in self if claim.name == key] or self.select(key).claims
        if len(found) == 1:
            return found[0]
        hint = " Use select() for all of them." if found else suggestion(key, [claim.name for claim in self])
        raise KeyError(f"{len(found)} claims have {key!r} in their name.{hint}")

    def select(self, text: str = "", *, kind: Kind | None = None, status: str | None = None) -> "Report":
        """The claims that have this text in their name, and this kind and status.

        >>> len(Report("Primes", [Claim("2 is prime", "proved")]).select("prime", status="refuted"))
        0
        """
        chosen = (c for c in self if text in c.name and kind in (None, c.kind) and status in (None, c.status))
        return Report(self.title, tuple(chosen))

    @property
    def failures(self) -> tuple[Claim, ...]:
        """The conclusions that are refuted or undecided."""
        return tuple(claim for claim in self if claim.kind == "conclusion" and not claim.ok)

    @property
    def ok(self) -> bool:
        """Whether no conclusion is refuted or undecided. Hypotheses don't count."""
        return not self.failures

    @property
    def summary(self) -> str:
        """One line: whether it is `ok`, and how many claims have each status."""
        tallies = []
        for kind, label in (("conclusion", "conclusions"), ("hypothesis", "hypotheses")):
            counts = Counter(claim.status for claim in self if claim.kind == kind)
            if counts:
                tallies.append(f"{label}: " + ", ".join(f"{counts[s]} {s}" for s in Status if counts[s]))
        return f"{'ok' if self.ok else 'NOT ok'} ({'; '.join(tallies) or 'no claims'})"

    def to_dict(self) -> dict[str, Any]:
        """Plain data: the title, `ok` and each claim.

        >>> Report("Primes", [Claim("2 is prime", "proved")]).to_dict()["ok"]
        True
        """
        return {"title": self.title, "ok": self.ok, "claims": [claim.to_dict() for claim in self]}

    def to_json(self) -> str:
        """`to_dict` as JSON text.

        >>> Report("Primes", [Claim("2 is prime", "proved")]).to_json().splitlines()[1]
        '  "title": "Primes",'
        """
        return json_text(self.to_dict())

    def sheet(self) -> Sheet:
        """The claims as rows, for ``.csv()`` or ``.latex()``.

        >>> len(Report("Primes", [Claim("2 is prime", "proved")]).sheet().rows)
        1
        """
        return layout.sheet(self.to_dict()["claims"], {"report": self.title, "verdict": self.summary})

    def __repr__(self) -> str:
        return layout.text_table(self.title, self.to_dict()["claims"], self.summary)

    def _repr_html_(self) -> str:
        return layout.html_table(self.title, self.to_dict()["claims"], self.summary)
