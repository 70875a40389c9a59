"""What a plate map adds to observed samples: measured settings, fields of one well, and replicates."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gliofit.bank.config import number_type
from gliofit.errors import GliofitError
from gliofit.inference.evidence import Evidence
from gliofit.inference.method import Reference
from gliofit.inference.pooling import Groups
from gliofit.stages.observed import Observed
from gliofit.tables.plate_map import CONDITION_COLUMNS, read_plate_map, rows_for
from gliofit.tables.text import refuse_rows

_MOST_SDS_OUTSIDE = 4  # how far a measurement may lie beyond a prior's range


@dataclass(frozen=True)
class Design:
    evidence: Evidence  # by observed sample
    well_of: Groups  # by observed sample
    wells: list[str]
    condition_of: Groups | None = None  # by well
    conditions: pd.DataFrame | None = None


def read_design(plate_map: Path | None, observed: Observed, reference: Reference) -> Design:
    evidence = Evidence.unmeasured(observed.summaries, len(reference.prior.names))
    well_of, wells = np.arange(len(evidence)), observed.samples
    if plate_map is None:
        return Design(evidence, well_of, wells)
    model = reference.model
    settings = [name for name in model.experiment_settings if number_type(model.settings_type, name)]
    rows = rows_for(plate_map, read_plate_map(plate_map, settings), observed.samples)
    for name in settings:
        if name in rows:
            _add_measurements(plate_map, rows, name, reference, evidence)

    _refuse_copies(observed)
    if "well" in rows:
        places = rows["plate"] + "/" + rows["well"] if "plate" in rows else rows["well"]
        if places.duplicated().any():
            well_of, names = pd.factorize(places)
            wells = names.tolist()
    treatments = rows[[name for name in CONDITION_COLUMNS if name in rows]]
    if treatments.columns.empty:
        return Design(evidence, well_of, wells)
    _refuse_two_spellings(plate_map, treatments)
    condition = treatments.groupby(list(treatments), sort=False, dropna=False).ngroup().to_numpy()
    condition_of = condition[np.unique(well_of, return_index=True)[1]]
    is_torn = pd.Series(condition != condition_of[well_of], rows.index)
    refuse_rows(
        plate_map,
        is_torn,
        "gives its well another condition than an earlier line; a plate column may be missing",
    )
    conditions = treatments.iloc[np.unique(condition, return_index=True)[1]].reset_index(drop=True)
    return Design(evidence, well_of, wells, condition_of, conditions)


def _add_measurements(
    path: Path, rows: pd.DataFrame, name: str, reference: Reference, evidence: Evidence
) -> None:
    sd = rows[f"{name}_sd"].fillna(0) if f"{name}_sd" in rows else pd.Series(0.0, rows.index)
    for line, value, error in rows[[name]].assign(sd=sd.to_numpy()).dropna().drop_duplicates().itertuples():
        if complaint := reference.bank.config.contradiction(name, value, slack=_MOST_SDS_OUTSIDE * error):
            raise GliofitError(f"{path}: line {line} doesn't match the bank: {complaint}.")
    if name in (prior := reference.prior).names:
        at, known = prior.names.index(name), rows[name].notna().to_numpy()
        width = prior.high[at] - prior.low[at]
        evidence.measured[known, at] = (rows[name].to_numpy()[known] - prior.low[at]) / width
        evidence.sd[known, at] = sd.to_numpy()[known] / width


def _refuse_copies(observed: Observed) -> None:
    """One picture that came in twice, say as cells and as summaries, would be pooled with itself."""
    first_with: dict[bytes, int] = {}
    for row, summaries in enumerate(observed.summaries):
        first = first_with.setdefault(summaries.tobytes(), row)
        # Nearly empty wells can be alike by chance.
        if first != row and len(np.unique(summaries)) > len(summaries) / 2 > 10:
            raise GliofitError(
                f"{observed.sources[row]}: its sample {observed.samples[row]!r} is a copy of "
                f"{observed.samples[first]!r} in {observed.sources[first]}; give each picture once."
            )


def _refuse_two_spellings(path: Path, treatments: pd.DataFrame) -> None:
    for name in treatments.select_dtypes(exclude=float):
        spellings = treatments[name].drop_duplicates()
        if (repeats := spellings.str.casefold().duplicated()).any():
            text = spellings[repeats].iloc[0]
            refuse_rows(
                path,
                repeats,
                f"has the {name} {text!r}, which is spelt in another case above; use one spelling",
            )
