import pytest

from symjac import tables


class Computed(list):
    """The rows that this process computes. After ``stop_after`` of them it is interrupted, as by Ctrl-C."""

    stop_after = None


@pytest.fixture
def computed(monkeypatch):
    rows, compute_row = Computed(), tables.compute_row

    def counted(row, **options):
        if len(rows) == rows.stop_after:
            raise KeyboardInterrupt
        rows.append(row)
        return compute_row(row, **options)

    monkeypatch.setattr(tables, "compute_row", counted)
    return rows
