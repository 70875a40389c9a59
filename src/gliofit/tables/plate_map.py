"""Plate maps: which well, culture and treatment each sample has, and which of its settings are known."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from gliofit.errors import GliofitError
from gliofit.tables.text import Columns, column_key, has_columns, read_table, refuse_rows

CONDITION_COLUMNS: Columns = {"condition": str, "culture": str, "drug": str, "concentration_um": float}
_PLACE: Columns = {"sample": str, "plate": str, "well": str}
_WELL = r"([A-Za-z]|A[A-F])0*([1-9]\d?)"
_WELL_IN_NAME = re.compile(rf"(?<![A-Za-z0-9]){_WELL}(?![A-Za-z0-9])")
# Ignoring one of these would pool wells that were treated differently.
_OTHER_NAMES = {
    "drug": ("compound", "treatment", "inhibitor", "drug"),
    "concentration_um": ("dose", "conc", "concentration"),
    "culture": ("cell_line", "cellline", "line", "patient", "culture"),
}


def read_plate_map(path: Path, settings: Collection[str] = ()) -> pd.DataFrame:
    """A long table. Each of `settings` may have a column, and its uncertainty one named NAME_sd."""
    key = "sample" if has_columns(path, ["sample"]) else "well"
    if not has_columns(path, [key]):
        raise GliofitError(f"{path}: a plate map needs a column named sample or well, and a row for each.")
    numbers = dict.fromkeys([name + suffix for name in settings for suffix in ("", "_sd")], float)
    known = {**_PLACE, **CONDITION_COLUMNS, **numbers}
    table = read_table(path, {key: str}, known, others=str)
    _refuse_near_misses(path, table, known, {**_OTHER_NAMES, **{name: (_stem(name),) for name in settings}})
    table = table[[name for name in known if name in table]]
    table = table.astype({name: str for name in table if known[name] is str})

    refuse_rows(path, table[key] == "", f"names no {key}")
    if "well" in table:
        parts = table["well"].str.extract(f"^{_WELL}$")
        refuse_rows(path, parts[0].isna(), "has no well such as A1 or P24")
        table["well"] = parts[0].str.upper() + parts[1].str.zfill(2)
    keys = ["sample"] if key == "sample" else [name for name in ("plate", "well") if name in table]
    refuse_rows(path, table.duplicated(keys), f"repeats an earlier {key}; keep one row for each")
    for name in settings:
        if f"{name}_sd" in table:
            if name not in table:
                raise GliofitError(f"{path}: it has {name}_sd but no {name}.")
            refuse_rows(path, table[f"{name}_sd"] < 0, f"has a negative {name}_sd")
    return table


def rows_for(path: Path, table: pd.DataFrame, samples: Sequence[str]) -> pd.DataFrame:
    """Each sample's row, by its name or else by the well and plate in its name. The index is the line."""
    if "sample" in table:
        by_name = dict(zip(table["sample"], table.index, strict=True))
        lines = [by_name.get(sample) for sample in samples]
    else:
        plates = table["plate"] if "plate" in table else [""] * len(table)
        by_well: dict[str, dict[str, int]] = {}
        for line, plate, well in zip(table.index, plates, table["well"], strict=True):
            by_well.setdefault(well, {})[f"_{column_key(plate)}_"] = line
        one_plate = len(set(plates)) == 1
        lines = [_line_of(path, sample, by_well, one_plate) for sample in samples]

    unused = table.index.difference([line for line in lines if line is not None])
    labels = table.loc[unused, "sample" if "sample" in table else "well"].tolist()
    if missing := [sample for sample, line in zip(samples, lines, strict=True) if line is None]:
        others = f" It has rows with no sample: {_some(labels)}." if labels else ""
        raise GliofitError(f"{path}: it has no row for {_some(missing)}.{others}")
    if labels:
        logging.getLogger("gliofit").warning(f"{path}: no sample matches {_some(labels)}.")
    return table.loc[lines]


def _line_of(path: Path, sample: str, by_well: dict[str, dict[str, int]], one_plate: bool) -> int | None:
    wells = {row.upper() + column.zfill(2) for row, column in _WELL_IN_NAME.findall(sample)}
    words = f"_{column_key(sample)}_"
    lines = [
        line for well in wells for plate, line in by_well.get(well, {}).items() if one_plate or plate in words
    ]
    if len(lines) > 1:
        raise GliofitError(
            f"{path}: the sample {sample!r} could be that of line {min(lines)} or {max(lines)}; "
            "add a sample column."
        )
    return lines[0] if lines else None


def _refuse_near_misses(
    path: Path, table: pd.DataFrame, known: Collection[str], starts: dict[str, tuple[str, ...]]
) -> None:
    for column in table.columns.difference(list(known)):
        for name, words in starts.items():
            if name not in table and f"{column_key(column)}_".startswith(tuple(f"{word}_" for word in words)):
                raise GliofitError(
                    f"{path}: the column {column!r} is not read. If it holds the {name}, give it that name "
                    "and unit; if not, give it a name that starts otherwise."
                )


def _stem(name: str) -> str:
    """Without its unit: seeding_per_mm2 gives seeding."""
    return name.partition("_per_")[0] if "_per_" in name else name.rpartition("_")[0] or name


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
