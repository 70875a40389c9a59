"""Wells for tests and benchmarks."""

import numpy as np

from gliofit.models.well import Well, WellSettings


def well_settings(log10_diffusion=-1.5, log10_proliferation=-5.35, radius_um=8, **others):
    """The paper's experiment, unless `others` says otherwise."""
    paper = {"duration_h": 96, "field_um": (702, 702), "seeding_per_mm2": 120}
    rates = {"log10_diffusion": log10_diffusion, "log10_proliferation": log10_proliferation}
    return WellSettings(**(paper | rates | others), radius_um=radius_um)


def summaries_of_runs(settings, seeds):
    model = Well(settings)
    return np.array([model.summarize(model.simulate(settings, seed)) for seed in seeds])
