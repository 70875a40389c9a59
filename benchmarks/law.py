"""Fast-forwarding against plain stepping: 3,000 runs a side at points that span the prior."""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from same_law import compare
from wells import summaries_of_runs, well_settings

from gliofit.models.well import Well, run_arena

RUNS = 3000
TREATED = {"treatment_start_h": 24, "untreated_log10_diffusion": -0.8, "untreated_log10_proliferation": -5.1}
POINTS = {  # log10 D, log10 proliferation, radius
    "still, slow growth": ((-3.4, -5.7, 12), {}),
    "slow, small": ((-2.6, -5.3, 4), {}),
    "slow, crowded": ((-3.0, -5.0, 16), {}),
    "middle, crowded": ((-1.9, -4.95, 13), {}),
    "middle": ((-1.7, -5.35, 10), {}),
    "middle, large": ((-1.0, -5.5, 17), {}),
    "brisk, crowded": ((-0.6, -4.9, 19), {}),
    "fast": ((0.2, -5.3, 8), {}),
    "fastest, large": ((0.9, -5.15, 15), {}),
    "with death": ((-2.2, -5.1, 7), {"death_per_h": 0.015}),
    "treated": ((-2.4, -5.6, 9), TREATED | {"death_per_h": 0.004}),
}


def summaries(settings, first_seed):
    return summaries_of_runs(settings, range(first_seed, first_seed + RUNS))


def described(verdict, names):
    return (
        f"{'same' if verdict.same else 'DIFFERENT'}: largest shift {verdict.shift:.3f} SD "
        f"({names[verdict.worst]}; {verdict.allowed:.3f} allowed), classifier AUC {verdict.auc:.3f}"
    )


def measure():
    for name, ((diffusion, *others), extras) in POINTS.items():
        fast = well_settings(diffusion, *others, **extras)
        names, run = Well(fast).summary_names, run_arena(fast, 0)
        plain = summaries(fast.model_copy(update={"fast_forward": False}), 10**7)
        verdict = compare(plain, summaries(fast, 2 * 10**7), standard_errors=2)
        yield name, f"{described(verdict, names)}; {run.cell_moves / run.cell_steps:.0%} of the moves"
        if diffusion < -1.5 and "crowded" not in name:  # elsewhere the summaries hardly depend on D
            wrong = fast.model_copy(update={"log10_diffusion": diffusion + np.log10(1.2)})
            verdict = compare(plain, summaries(wrong, 3 * 10**7), standard_errors=2)
            yield "  with D 20 % too high", described(verdict, names)
