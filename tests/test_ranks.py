"""Real MPI ranks: the same bits however many there are, work on demand, and clean stops."""

import signal
from pathlib import Path

import pytest
import toy_jobs
from banks import (
    WRITERS,
    build,
    complaint,
    completed,
    contents,
    finish,
    run,
    started,
    succeed,
    toy_config,
    wait_until,
)

import gliofit
from gliofit.parallel import launch
from gliofit.parallel.launch import on_ranks

WELL = Path(__file__).parents[1] / "configs" / "well-paper.yaml"


@pytest.mark.writers
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("model", "draws", "ranks", "options"),
    [
        ("patchy", 500, 1, {}),
        ("patchy", 500, 2, {"shard": "1/2"}),
        ("patchy", 500, 5, {}),
        ("patchy", 3, 4, {}),
        ("well", 12, 2, {}),
        ("well", 12, 5, {}),
    ],
)
def test_a_bank_is_the_same_on_any_number_of_ranks(tmp_path, writer, model, draws, ranks, options):
    config, out = WELL if model == "well" else toy_config(tmp_path, model), tmp_path / "ranks.h5"
    flags = [f"--{name}={value}" for name, value in options.items()]
    succeed(
        "bank", "build", config, "--out", out, "--draws", draws, *flags, ranks=ranks, GLIOFIT_WRITER=writer
    )
    assert contents(out) == contents(build(config, tmp_path / "alone.h5", draws=draws, **options))


@pytest.mark.writers
@pytest.mark.parametrize("writer", WRITERS)
def test_workers_build_and_extend_the_same_bank_under_an_awkward_name(tmp_path, monkeypatch, writer):
    monkeypatch.setenv("GLIOFIT_WRITER", writer)
    monkeypatch.chdir(tmp_path)
    config, out = toy_config(tmp_path, "patchy"), Path("run 12:30/é: bank.h5")
    gliofit.bank_build(config, out=out, draws=100, workers=2)
    gliofit.bank_build(config, out=out, workers=3)
    assert contents(out) == contents(build(config, tmp_path / "alone.h5"))
    assert list(out.parent.iterdir()) == [out]


def test_no_draw_of_a_slow_corner_is_dropped(tmp_path):
    out = gliofit.bank_build(toy_config(tmp_path, "sleeping", draws=400), out=tmp_path / "a.h5", workers=4)
    assert contents(out) == contents(build(toy_config(tmp_path, draws=400), tmp_path / "free.h5"))


def test_work_is_handed_out_on_demand(tmp_path):
    owners = on_ranks(toy_jobs.owners, {"folder": str(tmp_path), "count": 30}, 3)
    assert len(owners) == 30
    assert owners.count(owners[1]) <= 2  # the others took over while it was held up


def test_waiting_ranks_sleep():
    """The master waits for a worker, and the other worker for both. Spinning would take most of a core."""
    ranks = on_ranks(toy_jobs.naps, {"seconds": 1.5, "count": 1}, 3)
    assert len(ranks) == 3
    assert all(rank["cpu_s"] < 0.15 * rank["wall_s"] for rank in ranks)


def test_a_large_request_and_result_pass_through_the_launcher():
    request = {"paths": [f"plate/é {index}.tif" for index in range(50_000)]}
    assert on_ranks(toy_jobs.echo, request, 2) == request


def test_one_rank_speaks_for_all(tmp_path):
    bank = build(toy_config(tmp_path), tmp_path / "bank.h5")
    assert succeed("bank", "info", bank, ranks=2).stdout.count("200 of 200 draws") == 1


@pytest.mark.parametrize(
    ("cause", "ranks", "workers"),
    [
        *((cause, None, 1) for cause in ["SIGTERM", "SIGUSR1", "SIGINT", "time budget"]),
        *((cause, None, 2) for cause in ["SIGINT", "time budget"]),
        *(pytest.param(cause, 2, 1, marks=pytest.mark.writers) for cause in ["SIGTERM", "SIGUSR1"]),
        *((cause, 2, 1) for cause in ["SIGINT", "time budget"]),
    ],
)
def test_a_stop_gives_status_75_and_loses_nothing(tmp_path, monkeypatch, cause, ranks, workers):
    config, out = toy_config(tmp_path, "sleeping", draws=50_000, corner_factor=1), tmp_path / "bank.h5"
    budget = ["--max-minutes", 0.01] if cause == "time budget" else []
    with started(
        "bank", "build", config, "--out", out, "--workers", workers, *budget, ranks=ranks
    ) as process:
        if not budget:
            wait_until(lambda: completed(out), process)
            process.send_signal(signal.Signals[cause])
        message = complaint(finish(process), status=75)
    assert cause in message
    assert f"stopped at {completed(out):,} of 50,000 draws" in message
    monkeypatch.setenv("TOY_HURRY", "1")
    assert contents(build(config, out)) == contents(build(config, tmp_path / "unbroken.h5"))


@pytest.mark.writers
@pytest.mark.parametrize("writer", WRITERS)
def test_ranks_end_with_their_launcher_and_others_resume(tmp_path, monkeypatch, writer):
    config, out = toy_config(tmp_path, "sleeping", draws=100_000, corner_factor=1), tmp_path / "bank.h5"
    monkeypatch.setenv("GLIOFIT_WRITER", writer)
    with started("bank", "build", config, "--out", out, "--workers", 2, TMPDIR=str(tmp_path)) as process:
        wait_until(lambda: completed(out), process)
        process.kill()
        finish(process)
    done = completed(out)
    assert 0 < done < 100_000
    monkeypatch.setenv("TOY_HURRY", "1")
    assert f"has {done:,} of" in succeed("bank", "build", config, "--out", out, ranks=3).stderr
    assert contents(out) == contents(build(config, tmp_path / "unbroken.h5"))


@pytest.mark.parametrize("missing", ["mpiexec", "library"])
def test_without_mpi_one_process_builds_and_says_how_to_get_more(tmp_path, monkeypatch, caplog, missing):
    monkeypatch.setenv("MPI4PY_MPIABI", "absent")
    if missing == "mpiexec":
        monkeypatch.setattr(launch.shutil, "which", lambda *args, **kwargs: None)
    assert completed(gliofit.bank_build(toy_config(tmp_path), out=tmp_path / "bank.h5", workers=2)) == 200
    assert "pip install mpich" in caplog.text


def test_srun_starting_every_task_as_rank_0_of_1_is_refused_before_any_write(tmp_path):
    config, step = toy_config(tmp_path), {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    lead, other = (
        run("bank", "build", config, "--out", tmp_path / "bank.h5", SLURM_PROCID=task, **step)
        for task in "03"
    )
    assert "--mpi" in complaint(lead)
    assert (other.returncode, other.stderr) == (1, "")
    assert list(tmp_path.iterdir()) == [config]


def test_a_lone_process_in_a_batch_script_works(tmp_path):
    job = {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_CPUS_ON_NODE": "2"}
    succeed("bank", "build", toy_config(tmp_path), "--out", tmp_path / "bank.h5", **job)
    assert completed(tmp_path / "bank.h5") == 200
