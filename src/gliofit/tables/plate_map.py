"""Plate maps: which well, culture and treatment each sample has, and which of its settings are known."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from gliofit.errors import GliofitError
from gliofit.tables.text import Columns, column_key, has_columns, read_table, refuse_rows
from gliofit.tables.well_names import WELL, Place, place_in, plates_in

CONDITION_COLUMNS: Columns = {"condition": str, "culture": str, "drug": str, "concentration_um": float}
_PLACE: Columns = {"sample": str, "plate": str, "well": str}
# Ignoring one of these would pool wells that were treated differently.
_OTHER_NAMES = {
    "drug": ("compound", "treatment", "inhibitor", "drug"),
    "concentration_um": ("dose", "conc", "concentration"),
    "culture": ("cell_line", "cellline", "line", "patient", "culture"),
}

log = logging.getLogger("gliofit")


def read_plate_map(path: Path, settings: Collection[str] = ()) -> pd.DataFrame:
    """A long table. Each of `settings` may have a column, and its uncertainty one named NAME_sd."""
    key = "sample" if has_columns(path, ["sample"]) else "well"
    if not has_columns(path, [key]):
        raise GliofitError(f"{path}: a plate map needs a column named sample or well, and a row for each.")
    numbers = dict.fromkeys([name + suffix for name in settings for suffix in ("", "_sd")], float)
    known = {**_PLACE, **CONDITION_COLUMNS, **numbers}
    table = read_table(path, {key: str}, known, others=str)
    _refuse_near_misses(path, table, known, {**_OTHER_NAMES, **{name: (_stem(name),) for name in settings}})
    if unread := [column for column in table if column not in known]:
        log.warning(f"{path}: it is read without {_some(unread)}, which so tell no conditions apart.")
    table = table[[name for name in known if name in table]]
    table = table.astype({name: str for name in table if known[name] is str})

    refuse_rows(path, table[key] == "", f"names no {key}")
    if "well" in table:
        parts = table["well"].str.extract(f"^{WELL}$")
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
        lines = _lines_by_well(path, table, samples)

    unused = table.index.difference([line for line in lines if line is not None])
    labels = table.loc[unused, "sample" if "sample" in table else "well"].tolist()
    if missing := [sample for sample, line in zip(samples, lines, strict=True) if line is None]:
        others = f" It has rows with no sample: {_some(labels)}." if labels else ""
        raise GliofitError(f"{path}: it has no row for {_some(missing)}.{others}")
    if labels:
        log.warning(f"{path}: no sample matches {_some(labels)}.")
    return table.loc[lines]


def _lines_by_well(path: Path, table: pd.DataFrame, samples: Sequence[str]) -> list[int | None]:
    row_plates = table.get("plate", [""] * len(table))
    line_of = dict(zip(zip(row_plates, table["well"], strict=True), table.index, strict=True))
    plates = {plate: column_key(plate) for plate in row_plates}
    places = [place_in(sample, set(plates.values())) for sample in samples]
    named = {before: plates_in(before, plates) for before in {place.before for place in places if place}}
    # The names of a single plate's samples need not mention it, if they all start alike.
    if len(plates) == 1 and len(named) == 1:
        named = {before: list(plates) for before in named}
    elif "plate" not in table and len(named) > 1:
        raise GliofitError(
            f"{path}: the samples' names start in several ways ({_some(sorted(named))}), as those of "
            "several plates do; add a plate column, or a sample column."
        )

    lines: list[int | None] = []
    first_of: dict[int | None, tuple[str, Place | None]] = {}
    for sample, place in zip(samples, places, strict=True):
        is_clear = place and len(named[place.before]) == 1
        lines.append(line_of.get((named[place.before][0], place.well)) if place and is_clear else None)
        other, others_place = first_of.setdefault(lines[-1], (sample, place))
        if lines[-1] is not None and place != others_place:
            raise GliofitError(
                f"{path}: {other!r} and {sample!r} both match line {lines[-1]}, but don't look like two "
                "fields of one well (B02_s1, B02_s2); add a sample column."
            )
    return lines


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
