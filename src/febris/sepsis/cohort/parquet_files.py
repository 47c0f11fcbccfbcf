"""The Parquet tables of a cohort folder, written in batches so that memory stays flat."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from febris.sepsis.patient.sofa import ORGANS
from febris.sepsis.timeline import OUTCOMES, STATICS, Ending, Layout, Timeline

_TEXT, _TIME, _NUMBER = pa.string(), pa.timestamp("us"), pa.float32()
_ROWS_PER_GROUP = 100_000
_WIDER = {_TEXT: pa.large_string()}  # as other tools save text
_NEVER_EMPTY = ("subject_id", "code", "kind", "start", "hour")
_NEVER_EMPTY_GRIDS = ("treatment_", "cover_", "earlier_", "chance_", "fact_")
_IDS = {"subject_id": _TEXT, "stay_id": _TEXT}
_STAGES = ("by_creatinine", "by_urine", "by_dialysis", "stage")
_TIMES = ("onset", "time_zero", "admission", "end")
TABLES = {
    name: pa.schema(_IDS | columns)
    for name, columns in {
        "sofa": {"time": _TIME, "sofa": pa.float64()} | dict.fromkeys(ORGANS, pa.int8()),
        "kdigo": {"time": _TIME, "creatinine": pa.float64()} | dict.fromkeys(_STAGES, pa.int8()),
        "stays": dict.fromkeys(_TIMES, _TIME)
        | {"ending": _TEXT, "exclusion": _TEXT, "is_derived": pa.bool_()},
    }.items()
}
# The first columns' values, the same in each row, and then arrays of one column or several.
StayRows = tuple[Sequence[Any], Sequence[np.ndarray]]


def _grid_columns(layout: Layout) -> dict[str, list[str]]:
    """For each of a timeline's grids that is stored, the names of its columns."""
    grids = {
        "inputs": [f"input_{code}" for code in layout.variables],
        "outcomes": [f"outcome_{code}" for code in OUTCOMES],
        "treatment": [f"treatment_{drug}" for drug in layout.drugs],
        "cover": [f"cover_{drug}" for drug in layout.drugs],
    }
    if layout.facts:  # The paper's layout has neither.
        grids["earlier"] = [f"earlier_{drug}" for drug in layout.drugs]
        grids["facts"] = [f"fact_{fact}" for fact in layout.facts]
    if layout.antibiogram:
        grids["chance"] = [f"chance_{drug}" for drug in layout.drugs]
    if layout.combinations:
        grids["joint_chance"] = [f"chance_{name}" for name in layout.combination_names]
    return grids


def timeline_schema(layout: Layout) -> pa.Schema:
    """One row for each stay and hour."""
    columns = _IDS | {"start": _TIME, "ending": _TEXT} | dict.fromkeys(STATICS, _NUMBER)
    columns["hour"] = pa.int32()
    for grid, names in _grid_columns(layout).items():
        columns |= dict.fromkeys(names, pa.bool_() if grid == "treatment" else _NUMBER)
    return pa.schema(columns)


class TableWriter(pq.ParquetWriter):  # type: ignore[misc]
    """Gathers stays into row groups, and never splits one between two. NaN becomes null."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._stays: list[StayRows] = []
        self._rows = 0
        super().__init__(path, schema)

    def add(self, stay: StayRows) -> None:
        self._stays.append(stay)
        self._rows += len(stay[1][0])
        if self._rows >= _ROWS_PER_GROUP:
            self._flush()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and self._rows:
            self._flush()
        self.close()

    def _flush(self) -> None:
        constants, blocks = zip(*self._stays, strict=True)
        stay = np.arange(len(blocks)).repeat([len(own[0]) for own in blocks])
        by_column = zip(*constants, strict=True)
        columns = [pa.array(values, from_pandas=True).take(stay) for values in by_column]
        for parts in zip(*blocks, strict=True):
            block = np.concatenate([np.atleast_2d(part.T) for part in parts], axis=1)
            columns += (pa.array(column, from_pandas=True) for column in block)
        self.write_table(pa.table(columns, names=self.schema.names).cast(self.schema), self._rows)
        self._stays, self._rows = [], 0


def write_timelines(timelines: Iterable[Timeline], path: Path, layout: Layout) -> None:
    """Timelines that have this layout's columns."""
    grids = ["hours", *(grid for grid, names in _grid_columns(layout).items() if names)]
    with TableWriter(path, timeline_schema(layout)) as writer:
        for one in timelines:
            stay = one.subject_id, one.stay_id, one.start, one.ending.value, *one.static.tolist()
            writer.add((stay, [getattr(one, grid) for grid in grids]))


class DamagedColumn(ValueError):
    """Its text names the column."""


def check_columns(path: Path, schema: pa.Schema, optional: Sequence[str]) -> None:
    """From the file's footer alone: every column has its type, and none of `_NEVER_EMPTY` a gap."""
    metadata = pq.read_metadata(path)
    stored = {field.name: field.type for field in metadata.schema.to_arrow_schema()}
    for field in (one for one in schema if one.name in stored or one.name not in optional):
        if stored.get(field.name) not in (field.type, _WIDER.get(field.type, field.type)):
            raise DamagedColumn(f"no column {field.name} of type {field.type}")
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            name, counts = column.path_in_schema, column.statistics
            if name.startswith(_NEVER_EMPTY + _NEVER_EMPTY_GRIDS) and counts and counts.null_count:
                raise DamagedColumn(f"empty cells in the column {name}")


def read_timelines(path: Path, layout: Layout) -> Iterator[Timeline]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield from _timelines(file.read_row_group(group), layout)


def _timelines(table: pa.Table, layout: Layout) -> Iterator[Timeline]:
    def block(names: Sequence[str], kind: type = np.float32) -> np.ndarray:
        columns: np.ndarray = np.array([table[name].to_numpy() for name in names], kind)
        return columns.reshape(len(names), len(table)).T.copy()

    hours = table["hour"].to_numpy().astype(np.float32)
    is_first = hours == 0
    if len(hours) and not (is_first[0] and (is_first[1:] | (np.diff(hours) == 1)).all()):
        raise DamagedColumn("the column hour is out of order")
    firsts = np.flatnonzero(is_first)
    stays = table.select(["subject_id", "stay_id", "start", "ending"]).take(firsts).to_pylist()
    statics = block(STATICS)[firsts]
    grids: dict[str, Any] = {
        grid: block(names, bool if grid == "treatment" else np.float32)
        for grid, names in _grid_columns(layout).items()
    }
    for stay, static, edges in zip(stays, statics, pairwise([*firsts, len(hours)]), strict=True):
        rows = slice(*edges)
        yield Timeline(
            **stay | {"ending": Ending(stay["ending"])},
            hours=hours[rows],
            static=static,
            layout=layout,
            **{grid: values[rows] for grid, values in grids.items()},
        )
