"""The well simulator beside the NumPy reference and LAMMPS, on one core, in CPU time.

LAMMPS is `lmp` on the PATH, or the program that $LAMMPS names. It needs `fix brownian`.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import qmc

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from reference import well as reference  # noqa: E402
from wells import well_settings  # noqa: E402

from gliofit import kernels  # noqa: E402
from gliofit.models import EarlyStopError  # noqa: E402
from gliofit.models.well import Well, run_arena  # noqa: E402

LOW, HIGH = (-3.5, -6, 2), (1, -4.8, 20)
OTHER_CONFIGS = {
    "ten times the area": {"field_um": (2220, 2220), "max_cells": 20_000},
    "an oblong field, 2,000 x 250 um": {"field_um": (2000, 250)},
    "ten times the seeding": {"seeding_per_mm2": 1200, "max_cells": 20_000},
    "a tenth of the seeding": {"seeding_per_mm2": 12},
    "24 h": {"duration_h": 24},
    "10 days": {"duration_h": 240},
}
LAMMPS_INPUT = """
units lj
dimension 2
atom_style atomic
boundary f f p
region arena block 0 {side} 0 {side} -0.5 0.5
create_box 1 arena
create_atoms 1 random {cells} 1 NULL
set group all z 0
mass 1 1
pair_style soft {reach}
pair_coeff 1 1 {energy}
neighbor {skin} bin
neigh_modify every 1 delay 0 check yes one 10000
fix move all brownian {diffusion} 1 gamma_t 1 rng gaussian
fix walls all wall/reflect xlo EDGE xhi EDGE ylo EDGE yhi EDGE
timestep 50
run 3000
"""


def spread_over_prior(count):
    return qmc.scale(qmc.Sobol(3, seed=1).random(count), LOW, HIGH)


def cpu_seconds(task, *arguments):
    started = time.process_time()
    task(*arguments)
    return time.process_time() - started


def reference_draw(settings):
    cells = reference.simulate(settings, np.random.default_rng(1))
    if cells is not None:
        reference.pcf(cells, settings.field_um)


def our_draws(settings, runs):
    model = Well(settings)
    for seed in range(runs):
        try:
            model.summarize(model.simulate(settings, seed))
        except EarlyStopError:
            continue


def speed_up(wells, runs):
    theirs = sum(cpu_seconds(reference_draw, well) for well in wells)
    return theirs / (sum(cpu_seconds(our_draws, well, runs) for well in wells) / runs)


def bank_seconds_a_draw(draws):
    """The whole command: start-up, simulation, summaries and writing."""
    with TemporaryDirectory() as folder:
        before = os.times()
        options = ["--out", f"{folder}/bank.h5", "--draws", str(draws), "--workers", "1"]
        command = [
            sys.executable,
            "-m",
            "gliofit",
            "bank",
            "build",
            ROOT / "configs/well-paper.yaml",
            *options,
        ]
        subprocess.run(command, check=True, capture_output=True)
        after = os.times()
    return (sum(after[2:4]) - sum(before[2:4])) / draws


def kernel_ns(wells, runs=1):
    """For each of the model's cell-steps."""
    started = time.process_time()
    steps = sum(run_arena(well, seed).cell_steps for well in wells for seed in range(runs))
    return 1e9 * (time.process_time() - started) / steps


def lammps_ns(program, wells):
    """Each well with its mean number of cells, no births, and the best of three neighbour skins."""
    seconds, steps = 0, 0
    for well in wells:
        cell_steps = run_arena(well, 0).cell_steps
        cells, reach = round(cell_steps / 6912), 2 * well.radius_um
        # The soft potential is E (1 + cos(pi r / reach)); this E gives the model's mean force.
        well_values = {"side": well.arena_um[0], "cells": cells, "reach": reach, "energy": 0.1 * reach / 2}
        loops = []
        for skin in (0, 10, 30):
            script = LAMMPS_INPUT.format(skin=skin, diffusion=10**well.log10_diffusion, **well_values)
            log = subprocess.run(
                [program, "-log", "none"], input=script, capture_output=True, text=True, check=True
            )
            loop, use = re.search(r"Loop time of (\S+).*?([\d.]+)% CPU use", log.stdout, re.DOTALL).groups()
            loops.append(float(loop) * float(use) / 100)
        seconds, steps = seconds + min(loops) * 6912 / 3000, steps + cells * 6912
    return 1e9 * seconds / steps


def noise_floor_ns():
    flags = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-march=native"]
    with TemporaryDirectory() as folder:
        sources = [ROOT / "benchmarks/noise_floor.c", ROOT / "src/kernels/cells.c"]
        subprocess.run(
            ["cc", *flags, f"-I{ROOT}/src/kernels", *sources, "-o", f"{folder}/floor", "-lm"], check=True
        )
        return float(subprocess.check_output(f"{folder}/floor"))


def measure():
    theirs = np.mean([cpu_seconds(reference_draw, well_settings(*point)) for point in spread_over_prior(32)])
    ours = bank_seconds_a_draw(4000)
    yield "vector path", kernels.VECTOR_PATH
    yield "the reference", f"{theirs:.2f} s a draw"
    yield (
        "bank build",
        f"{1000 * ours:.2f} ms a draw, {1 / ours:.0f} draws a second: {theirs / ours:.0f} times",
    )

    wells = [well_settings(*point) for point in spread_over_prior(128)]
    fast, plain = (
        kernel_ns(wells),
        kernel_ns([well.model_copy(update={"fast_forward": False}) for well in wells]),
    )
    floor = noise_floor_ns()
    yield "a cell-step", f"{fast:.2f} ns; {plain:.2f} ns in plain steps"
    yield (
        "its random numbers and move alone",
        f"{floor:.2f} ns: {fast / floor:.1f} and {plain / floor:.1f} times less",
    )
    if program := os.environ.get("LAMMPS") or shutil.which("lmp"):
        peer, ours = lammps_ns(program, wells[:16]), kernel_ns(wells[:16], runs=5)
        yield "LAMMPS", f"{peer:.0f} ns a cell-step against {ours:.2f} ns: {peer / ours:.0f} times"
    else:
        yield "LAMMPS", "not installed"

    for corner in itertools.product(*zip(LOW, HIGH, strict=True)):
        yield f"corner {corner}", f"{speed_up([well_settings(*corner)], runs=10):.0f} times"
    for name, changes in OTHER_CONFIGS.items():
        wells = [well_settings(*point, **changes) for point in spread_over_prior(8)]
        yield name, f"{speed_up(wells, runs=3):.0f} times"
    for cells in (100, 1000, 10_000, 100_000):
        side = 702 * np.sqrt(cells / 100)
        size = {"field_um": (side, side), "max_cells": 20 * cells}
        wells = [well_settings(*point, **size) for point in [(-2.5, -5.6, 8), (0.5, -5.6, 8)]]
        yield f"{cells:,} cells seeded", f"{kernel_ns(wells, runs=max(3000 // cells, 1)):.2f} ns a cell-step"
