"""How banks scale with draws and with ranks. It needs two quiet cores, and 4 GB in the temporary folder."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import conftest  # noqa: F401 (installs the toy models)
import toy_jobs
from banks import overwrite, toy_config

from gliofit.bank.config import read_config
from gliofit.bank.simulator import Simulator
from gliofit.bank.store import create
from gliofit.parallel.farm import block_seconds
from gliofit.parallel.launch import on_ranks
from gliofit.stages.bank_build import _request

WELL = Path(__file__).parents[1] / "configs" / "well-paper.yaml"
PROJECTED_DRAWS = 10**7
PROJECTION = (
    "efficiency = T / (T + S + F + b) x (R - 1) / R x min(b / (b + w), b / ((R - 1) c)), for R ranks; T is "
    "the draws' core time / (R - 1), S the start-up, F the file's creation, b a block's time (once more for "
    "the last stragglers), w a worker's wait for a block and c the master's cost per block. It assumes cores "
    "like these, and that S, F, w and c stay as measured on one node with a local disk: a network, a shared "
    "file system and the start of many nodes are not measured."
)


def measure(quick: bool = False) -> Iterable[tuple[str, str]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        free, creation_s_per_draw = _free_model(folder, 200_000 if quick else 10**7)
        well, draw_s = _well_model(folder, 100 if quick else 10_000)
        sleeping = _sleeping_model(folder, *((4, 2) if quick else (64, 60)))
    figures = free | well | sleeping

    began = time.time()
    master, *_ = on_ranks(toy_jobs.naps, {"seconds": 0, "count": (blocks := 2000 if quick else 20_000)}, 2)
    start_s, master_s = master["began"] - began, master["cpu_s"] / blocks
    # After a long block the master's naps are at their longest.
    _, worker = on_ranks(toy_jobs.naps, {"seconds": 0.1, "count": (blocks := 10 if quick else 100)}, 2)
    wait_s = worker["wall_s"] / blocks - 0.1
    figures["start-up of 2 ranks (S)"] = f"{start_s:.2f} s"
    figures["master's CPU time per block (c)"] = f"{master_s * 1e6:.0f} µs"
    figures["a worker's wait for a block (w)"] = f"{wait_s * 1e3:.1f} ms"
    for ranks in (1000, 10_000):
        block_s, work_s = block_seconds(ranks), PROJECTED_DRAWS * draw_s / (ranks - 1)
        running = (ranks - 1) / ranks * block_s / max(block_s + wait_s, (ranks - 1) * master_s)
        whole = work_s / (work_s + start_s + PROJECTED_DRAWS * creation_s_per_draw + block_s)
        figures[f"projected efficiency, {PROJECTED_DRAWS:,} wells on {ranks:,} ranks"] = (
            f"{whole * running:.1%} of a job with T = {work_s:,.0f} s; {running:.1%} once it is running"
        )
    return (figures | {"the projection": PROJECTION}).items()


def _free_model(folder: Path, draws: int) -> tuple[dict[str, str], float]:
    config, out, figures = toy_config(folder), folder / "free.h5", {}
    for size in (draws // 10, draws):
        out.unlink(missing_ok=True)
        seconds, ranks = _build(config, out, size, 2)
        figures[f"free model, {size:,} draws on 2 cores"] = f"{size / seconds:,.0f} draws/s"
        figures[f"peak memory a rank, {size:,} draws"] = f"{max(rank['peak_mb'] for rank in ranks):.0f} MB"
    overwrite(out, "status", draws - 1000, bytes(1000))
    seconds, _ = _build(config, out, draws, 2)
    figures[f"resuming {draws:,} draws that lack the last 1,000"] = f"{seconds:.1f} s"
    out.unlink()
    header = Simulator(read_config(config)).header(range(draws))
    creation_s, _ = _timed(lambda: create(out, header, lambda block: header.blank_rows(len(block))))
    figures[f"creating the file for {draws:,} draws (F)"] = f"{creation_s:.1f} s"
    out.unlink()
    return figures, creation_s / draws


def _well_model(folder: Path, draws: int) -> tuple[dict[str, str], float]:
    """Whole commands, start-up included."""
    command = [sys.executable, "-m", "gliofit", "bank", "build", WELL, f"--draws={draws}"]
    run = partial(subprocess.run, check=True, capture_output=True)
    one, two = (
        _timed(partial(run, [*command, f"--out={folder}/{n}.h5", f"--workers={n}"]))[0] for n in (1, 2)
    )
    return {
        f"well model, {draws:,} draws on 1 core": f"{draws / one:.1f} draws/s",
        "well model, 2 cores against 1": f"{one / two:.2f} times",
    }, one / draws


def _sleeping_model(folder: Path, workers: int, seconds: float) -> dict[str, str]:
    sleep_s = 0.05
    config = toy_config(folder, "sleeping", sleep_s=sleep_s, corner_factor=1)
    total_s, ranks = _build(config, folder / "sleeping.h5", round(workers * seconds / sleep_s), workers)
    master, label = ranks[0], f"sleeping model, {workers} workers on {len(os.sched_getaffinity(0))} cores"
    return {
        f"{label}: efficiency after start-up": f"{seconds / master['wall_s']:.1%} over {seconds} s",
        f"{label}: master's load": f"{master['cpu_s'] / master['wall_s']:.1%} of a core",
        f"{label}: start-up and end": f"{total_s - master['wall_s']:.1f} s",
    }


def _build(config: Path, out: Path, draws: int, workers: int) -> tuple[float, list[dict[str, float]]]:
    return _timed(
        lambda: on_ranks(toy_jobs.measured_build, _request(config, out, draws, None, None), workers)
    )


def _timed(task: Callable[..., Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = task()
    return time.perf_counter() - began, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")
    for label, figure in measure(parser.parse_args().quick):
        print(f"{label}: {figure}")


if __name__ == "__main__":
    main()
