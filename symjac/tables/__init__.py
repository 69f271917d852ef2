"""Tables of reference values over a grid of activations, depths and variances."""

import os
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from typing import Any

from symjac.errors import InputError
from symjac.tables import workers
from symjac.tables.plans import Cells, compute_row, make_plan
from symjac.tables.results import Table
from symjac.tables.storage import Destination

__all__ = ["Table", "table"]


def table(
    activation: Any,
    quantities: Any = ("mean", "variance", "edges"),
    *,
    depth: Any = None,
    weight_var: Any = None,
    bias_var: Any = None,
    input_var: Any = None,
    weights: Any = None,
    q: Any = None,
    digits: int | None = None,
    output: str | os.PathLike[str] | None = None,
    format: str | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Table:
    """The quantities at every combination of the inputs, each of which is one value or a list.

    Inputs have `Network`'s defaults, and ``weight_var="critical"`` asks for `Network.critical`. ``q`` is the
    variance for Gaussian moments and gains (1 by default); given without ``bias_var``, it also picks the
    critical point. A cell that can't be computed holds its error: see `Table.ok`.

    With ``output``, rows are saved as they finish and the same call resumes. The file's ending gives its
    format. Rows run in ``jobs`` local processes, in an ``executor``, or on the Dask cluster at ``scheduler``.

    >>> table("relu", ["moment(2)", "gain_sd"], depth=[1, 2], weight_var=2, digits=12).rows[1]["gain_sd"]
    '1.71285855045'
    """
    inputs = {"activation": activation, "depth": depth, "weight_var": weight_var, "bias_var": bias_var}
    plan = make_plan(inputs | {"input_var": input_var, "weights": weights, "q": q}, quantities, digits)
    pool = workers.choose(jobs, executor, scheduler)
    if output is None and format is not None:
        raise InputError("format is for the output file. Without one, call to_csv, to_json or to_latex.")
    destination = None if output is None else Destination(plan, output, format, overwrite)
    if destination and (finished := destination.finished()):
        return finished

    journal: Any = destination.journalled() if destination else nullcontext(({}, lambda index, cells: None))
    with pool as chosen, journal as (done, record), workers.progress_bar(len(plan), len(done), progress) as step:

        def save(index: int, cells: Cells) -> None:
            record(index, cells)
            done[index] = cells
            step()

        compute = partial(compute_row, asked=plan.columns, digits=plan.digits, version=plan.version)
        workers.run(chosen, compute, (task for task in enumerate(plan.rows()) if task[0] not in done), save)
    result = Table(plan, tuple(done[index] for index in range(len(plan))))
    if destination:
        destination.commit(result)
    return result
