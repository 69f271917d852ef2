"""Tables of reference values over a grid of activations, depths and variances.

A call becomes a `Plan`: the grid and the columns, as text. Workers turn each row of the grid into cells, which are
text too, so that a table is the same wherever it was computed. A `Destination` saves the rows as they arrive.
"""

import os
from concurrent.futures import Executor
from functools import partial
from typing import Any

from symjac import __version__
from symjac.api.networks import Network
from symjac.boundary import public_without_lock
from symjac.errors import InputError
from symjac.inputs.lists import is_network_text
from symjac.progress import rows_bar
from symjac.tables import workers
from symjac.tables.journal import Progress
from symjac.tables.plans import Cells, compute_row, listed_quantities, make_plan
from symjac.tables.reading import read_table
from symjac.tables.results import Table
from symjac.tables.storage import Destination

__all__ = ["Table", "read_table", "table"]


@public_without_lock
def table(
    activation: Any = None,
    quantities: Any = ("mean", "variance", "edges"),
    *,
    network: Any = None,
    depth: Any = None,
    weight_var: Any = None,
    bias_var: Any = None,
    input_var: Any = None,
    weights: Any = None,
    q: Any = None,
    side: Any = None,
    assume_free: Any = None,
    digits: int | None = None,
    certify: bool = False,
    output: str | os.PathLike[str] | None = None,
    format: str | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    **parameters: Any,
) -> Table:
    """The quantities at every combination of the inputs, each of which is one value or a list.

    ``activation``, ``depth``, ``weights``, ``weight_var``, ``bias_var`` and ``input_var`` are `Network`'s, with its
    defaults, and ``weight_var="critical"`` asks for `Network.critical`. Other keywords give the values of an
    activation's ``parameters``.

    ``q`` is the variance at which Gaussian moments and gains are taken: by default the fixed variance q* in a critical
    row, and 1 in any other. Given without ``bias_var``, it picks the critical point.

    A cell that can't be computed holds its error: see `Table.ok`.
    ``certify`` proves each number that can be proved, and adds the column ``proved``, which says which were.

    A ``network``, or its Python text, may stand in place of the activation. The other keywords then give values to the
    names in it, as ``L=[2, 4]`` does in ``Repeat(L, ...)``. ``side`` and ``assume_free`` are `Network.spectrum`'s.

    With ``output``, rows are saved as they finish and the same call resumes. The file's ending gives its
    ``format``, and ``overwrite`` replaces a file that holds something else. Rows run in ``jobs`` local
    processes, in an ``executor``, or on the Dask cluster at ``scheduler``. ``progress`` shows or hides the bar.

    >>> table("relu", ["moment(2)", "gain_sd"], depth=[1, 2], weight_var=2, digits=12).rows[1]["gain_sd"]
    '1.71285855045'
    >>> table("max(x, a*x)", "slope_moment(1)", a=[0, 0.5]).values("slope_moment(1)")  # (1 + a²)/2
    [0.5, 0.625]
    """
    first = activation[0] if isinstance(activation, list | tuple) and activation else activation
    if network is None and (isinstance(first, Network) or (isinstance(first, str) and is_network_text(first))):
        activation, network = None, activation
    inputs = {
        "activation": activation,
        "network": network,
        "weights": weights,
        "depth": depth,
        "weight_var": weight_var,
    }
    inputs |= {"bias_var": bias_var, "input_var": input_var, "q": q, "side": side}
    inputs["assume_free"] = None if assume_free is False else assume_free
    quantities = [*listed_quantities(quantities), "proved"] if certify else quantities
    plan = make_plan(inputs, parameters, quantities, digits)
    pool = workers.choose(jobs, executor, scheduler)

    def finish(state: Progress) -> Table:
        compute = partial(compute_row, asked=state.plan.columns, digits=state.plan.digits, version=__version__)
        missing = (task for task in enumerate(state.plan.rows()) if task[0] not in state.done)
        with pool as chosen, rows_bar(len(state.plan), len(state.done), progress) as step:

            def save(index: int, cells: Cells) -> None:
                state.add(index, cells)
                step()

            workers.run(chosen, compute, missing, save)
        return state.table()

    if output is None:
        if format is not None:
            raise InputError("format is for the output file. Without one, call to_csv, to_json or to_latex.")
        return finish(Progress(plan))
    at_unit_q = partial(make_plan, inputs, parameters, quantities, digits, default_q="1")
    return Destination(output, format, overwrite, plan, at_unit_q).make(finish)
