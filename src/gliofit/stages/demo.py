import logging
from pathlib import Path

import pandas as pd

from gliofit.models.well import Well
from gliofit.outputs import check_free
from gliofit.parallel.launch import on_lead
from gliofit.resources import shipped
from gliofit.stages.bank_build import bank_build
from gliofit.stages.infer import infer
from gliofit.stages.simulate import simulate

_CULTURES = {
    "slow": {"log10_diffusion": -2.6, "log10_proliferation": -5.3, "radius_um": 8},
    "fast": {"log10_diffusion": -0.6, "log10_proliferation": -5.3, "radius_um": 8},
}
_WELLS_EACH = 4

log = logging.getLogger("gliofit")


def demo(
    *, out: str | Path, draws: int = 8000, workers: int | None = None, overwrite: bool = False
) -> pd.DataFrame:
    """Build a small bank and fit generated wells against it. Returns the estimates, with `true_` columns."""
    out, config = Path(out), shipped("configs", "well-paper.yaml")
    on_lead(check_free)(out / "fit", overwrite, folder=True)
    log.info(f"Simulating {_WELLS_EACH} wells each of slow and of fast cells.")
    wells = [
        simulate(config, out=out / f"{name}.csv", set=truth, runs=_WELLS_EACH, seed=seed, overwrite=overwrite)
        for seed, (name, truth) in enumerate(_CULTURES.items())
    ]
    log.info(f"Building a bank of {draws:,} draws.")
    bank = bank_build(config, out=out / "bank.h5", draws=draws, workers=workers)
    estimates = infer(bank, *wells, out=out / "fit", overwrite=overwrite)

    truths = pd.DataFrame([_CULTURES[sample.partition("/")[0]] for sample in estimates["sample"]])
    truths = truths.assign(
        **{name: unit.convert(truths[unit.parameter]) for name, unit in Well.units.items()}
    )
    return pd.concat([estimates, truths.add_prefix("true_")], axis=1)
