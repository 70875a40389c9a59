"""From posteriors to the folder that `infer` writes."""

import json
import logging
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gliofit.inference.estimates import estimate_table
from gliofit.inference.likelihood import CENTRES, Likelihoods
from gliofit.inference.method import Reference
from gliofit.inference.pooling import join_fields, marginal_estimates, pool
from gliofit.inference.posteriors import Posteriors
from gliofit.models.base import Floats
from gliofit.outputs import Record, whole_folder
from gliofit.report.fit import Shown, choose_shown, draw_fit
from gliofit.report.page import Page
from gliofit.stages.design import Design
from gliofit.stages.observed import Observed
from gliofit.tables.text import write_table

POSTERIORS_FORMAT_VERSION = 1

log = logging.getLogger("gliofit")


def write_results(
    out: Path,
    reference: Reference,
    observed: Observed,
    design: Design,
    fits: Posteriors,
    fit_p: Floats,
    record: Record,
    draw_more: Callable[[Page], None] = lambda page: None,
) -> None:
    for note in reference.notes:
        log.warning(note)
    fields = np.bincount(design.well_of)
    first_fields = np.unique(design.well_of, return_index=True)[1]
    if fields.max() > 1:
        fits = join_fields(fits, design.well_of, reference.prior_density)
        least_p = pd.Series(fit_p).groupby(design.well_of).min().to_numpy()
        fit_p = 1 - (1 - least_p) ** fields  # Šidák's correction keeps it uniform
    flags = {
        flag: np.bincount(design.well_of, [flag in raised for raised in observed.flags]) > 0
        for flag in sorted({flag for raised in observed.flags for flag in raised})
    }
    estimates = estimate_table(
        reference, (fits.estimates, fits.low, fits.high), fits.log_likelihood, flags, fit_p
    )
    estimates.insert(0, "sample", design.wells)
    if fields.max() > 1:
        estimates.insert(len(estimates.columns) - 1, "fields", fields)
    is_misfit = estimates["flags"].str.startswith("misfit").to_numpy(bool)
    conditions = _conditions(reference, design, fits.likelihoods, ~is_misfit)

    with whole_folder(out, record) as folder:
        write_table(estimates, folder / "estimates.csv")
        if conditions is not None:
            write_table(conditions, folder / "conditions.csv")
        _write_posteriors(folder / "posteriors.h5", reference, design.wells, fits, record)
        page = Page(
            folder, "Fit of " + (design.wells[0] if len(fits) == 1 else f"{len(fits):,} samples"), record
        )
        page.text(
            " ".join(
                [f"Method: {record['options']['method']}. Bank: {reference.bank.path}.", *reference.notes]
            )
        )
        rows = choose_shown(estimates)
        shown = _shown(reference, estimates.iloc[rows], fits[rows], observed.summaries[first_fields[rows]])
        draw_fit(page, reference, estimates, conditions, shown)
        draw_more(page)
        page.write()
    for flag, raised in flags.items():
        meaning = reference.model.flag_meanings.get(flag, "")
        log.warning(f"Samples flagged {flag}: {raised.sum():,}. {meaning}")
    misfits = int(is_misfit.sum())
    doubt = f", of which the bank can't explain {misfits:,}" if misfits else ""
    log.info(f"Samples fitted: {len(fits):,}{doubt}. See {out / 'report.html'}")


def _conditions(
    reference: Reference, design: Design, wells: Likelihoods, fits: NDArray[np.bool_]
) -> pd.DataFrame | None:
    """A misfit's likelihood means nothing, so it is left out, unless its condition has no other well."""
    if design.conditions is None or (groups := design.condition_of) is None:
        return None
    all_misfit = np.bincount(groups, fits) == 0
    used = fits | all_misfit[groups]
    joint = pool(wells.rows(used), groups[used], identical=False)
    table = estimate_table(
        reference, marginal_estimates(joint, reference.prior_density), joint.log, {"misfit": all_misfit}
    )
    # Replicates may well differ in these.
    measured = [
        name for name, is_so in zip(reference.prior.names, reference.measurable, strict=True) if is_so
    ]
    table = table.drop(columns=[name + suffix for name in measured for suffix in ("", "_q05", "_q95")])
    counts = {"wells": np.bincount(groups[used]), "misfits_left_out": np.bincount(groups, ~used).astype(int)}
    return pd.concat([design.conditions.assign(**counts), table], axis=1)


def _write_posteriors(
    path: Path, reference: Reference, names: list[str], fits: Posteriors, record: Record
) -> None:
    prior = reference.prior
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update(format="gliofit posteriors", format_version=POSTERIORS_FORMAT_VERSION)
        file["provenance"] = json.dumps(record)
        file["sample"] = np.array(names, h5py.string_dtype())
        samples = file.create_dataset("samples", fits.samples.shape, np.float32)
        for first in range(0, len(fits), 1024):
            samples[first : first + 1024] = prior.at_shares(fits.samples[first : first + 1024])
        samples.attrs["names"] = list(prior.names)
        file["draws"], file["tolerance"] = fits.draws, fits.tolerance
        file["likelihood/grid"] = (prior.low + CENTRES[:, None] * (prior.high - prior.low)).T
        for name, array in fits.likelihoods._asdict().items():
            file[f"likelihood/{name}"] = array


def _shown(reference: Reference, estimates: pd.DataFrame, fits: Posteriors, summaries: Floats) -> Shown:
    model = reference.model
    names = model.curve.names if model.curve else ()
    accepted = reference.bank.summaries_of(fits.draws, names)
    observed = summaries[:, [model.summary_names.index(name) for name in names]]
    return Shown(estimates, fits.samples, observed, np.quantile(accepted, [0.05, 0.5, 0.95], axis=1))
