"""Two sweeps, profiles or reports, instruction by instruction."""

from pathlib import Path

import pandas as pd

from gnn_numba import InputError, migrations
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.options import NAMES
from gnn_numba.storage import PathLike

from .. import fits
from .points import SHAPES

_FILES = ("sweep.csv", "profile.csv", "scaling.csv")
_REPORT_KEYS = ("model", "sweep", "size")
"""The columns that name a point in the scaling.csv of `reproduce`."""


def _table_file(path: Path) -> Path:
    """The path itself, or the one table of costs in that folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return path
    files = [path / name for name in _FILES if (path / name).is_file()]
    if not files:
        raise InputError(f"{path} has none of {', '.join(_FILES)}")
    if len(files) > 1:
        raise InputError(f"{path} has both {files[0].name} and {files[1].name}: name one")
    return files[0]


def _checked(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The table with every column that a comparison needs. `name` stands for it in messages."""
    for column in ("instruction", "flops", "seconds", "bound"):
        if column not in table:
            raise InputError(f"{name} has no column {column!r}, so it is not a profile")
    if table.empty:
        raise InputError(f"{name} has no rows, so it is not a profile")
    table = migrations.table_of_costs(table)
    for column in ("flops", "seconds", "bound", "bytes_read", "bytes_written"):
        values = table[column]
        is_text = pd.to_numeric(values, errors="coerce").isna() & values.notna()
        if is_text.any():
            row = is_text.argmax()
            raise InputError(f"{name}, row {row + 1}: {column} is {values.iloc[row]!r}, not a number")
    return table


def _read(source: PathLike | pd.DataFrame) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return _checked(source, "the table")
    file = _table_file(Path(source))
    try:
        table = pd.read_csv(file)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    return _checked(table, str(file))


def _keys(table: pd.DataFrame) -> list[str]:
    """The columns that say which point a row belongs to. A profile has one point, and so none."""
    if set(_REPORT_KEYS) <= set(table):
        return list(_REPORT_KEYS)
    if "repeat" not in table:
        return []
    varied = table.columns[: list(table).index("repeat")]
    return [name for name in varied if name in (*SHAPES, *NAMES)]


def _point_names(table: pd.DataFrame, keys: list[str]) -> pd.Series:
    return table[keys].map(fits.plain).agg(" ".join, axis=1)


def shared_points(a: pd.DataFrame, b: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The rows of each table at the points that both have, and the columns that name those points."""
    keys = [name for name in _keys(a) if name in _keys(b)]
    for side, table in (("first", a), ("second", b)):
        for name in _keys(table):
            if name not in keys and table[name].nunique() > 1:
                raise InputError(f"only the {side} varies {name}, so its points have no partners")
    if not keys:
        return a, b, keys
    points_a = _point_names(a, keys)
    points_b = _point_names(b, keys)
    if not points_a.isin(points_b).any():
        raise InputError(f"the two have no value of {', '.join(keys)} in common")
    return a[points_a.isin(points_b)], b[points_b.isin(points_a)], keys


def _sums_over_points(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row for each instruction and for the total, and a column for each measure."""
    by_instruction = fits.totals(table, keys).groupby("instruction", sort=False)
    return by_instruction[list(fits.MEASURES)].sum(min_count=1)


def _in_epoch_order(measured: list[str]) -> list[str]:
    """Each name once: the known instructions in their order, then any others, and then the total."""
    known = [name for name in INSTRUCTIONS if name in measured]
    others = [name for name in dict.fromkeys(measured) if name not in known and name != fits.TOTAL]
    return [*known, *others, fits.TOTAL]


def compare(a: PathLike | pd.DataFrame, b: PathLike | pd.DataFrame) -> pd.DataFrame:
    """Compare the costs of two runs, instruction by instruction.

    Args:
        a, b: Each is a folder that `sweep` or the commands `profile` or `reproduce` wrote, its CSV file, or a table
            from `profile` or `SweepResult.table`.

    Returns:
        A table with a row for each `instruction` and a last one for the total. Its columns are `flops_a`, `flops_b`
        and `flops_ratio` (b ÷ a), the same three for bytes and for seconds, and `points`. The figures are those of an
        epoch, summed over that many points, which are the ones that both runs measured.

    Raises:
        InputError: If either is not a table of costs, or if the two have no point in common.

    Examples:
        Three times the steps cost three times the flops in the loops, and the same elsewhere.

        >>> from gnn_numba import GNN
        >>> from gnn_numba.instrumentation import compare, sweep
        >>> short = sweep({"nodes": [20, 40]}, GNN(schedule="table", tol=0, max_iter=2))
        >>> long = sweep({"nodes": [20, 40]}, GNN(schedule="table", tol=0, max_iter=6))
        >>> table = compare(short.table, long.table).set_index("instruction")
        >>> table.loc[["transition", "output"], "flops_ratio"].tolist()
        [3.0, 1.0]
    """
    rows_a, rows_b, keys = shared_points(_read(a), _read(b))
    sums_a = _sums_over_points(rows_a, keys)
    sums_b = _sums_over_points(rows_b, keys)
    instructions = _in_epoch_order([*sums_a.index, *sums_b.index])
    result = pd.DataFrame({"instruction": instructions})
    for measure in fits.MEASURES:
        before = sums_a[measure].reindex(instructions).reset_index(drop=True)
        after = sums_b[measure].reindex(instructions).reset_index(drop=True)
        ratio = after / before.where(before > 0)
        result[f"{measure}_a"] = before
        result[f"{measure}_b"] = after
        result[f"{measure}_ratio"] = ratio.mask((before == 0) & (after == 0), 1.0)
    result["points"] = len(rows_a[keys].drop_duplicates()) if keys else 1
    return result
