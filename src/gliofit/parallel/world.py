"""The ranks that this process was started among, and ways to wait for them without spinning."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn, TypeVar

from gliofit.errors import GliofitError

T = TypeVar("T")

WORK_TAG, FAILURE_TAG = 1, 2
_LONGEST_NAP_S = 0.004
_PATIENCE_S = 5  # for rank 0 to tell of another rank's failure

# What mpiexec and srun tell a process: MPICH's and PMI-2's names, Open MPI's, PMIx's, Slurm's.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID")
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm numbers its batch, extern and interactive steps from here


class NoMpiError(GliofitError):
    """Tasks were started that MPI can't join."""


class World:
    """MPI's world, or with no communicator a single process that needs no MPI library."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.shared_error: BaseException | None = None  # the last one that every rank raised

    def share(self, task: Callable[[], T]) -> T:
        """Run `task` on rank 0. Every rank gets its result, or raises its GliofitError."""
        if self.size == 1:
            return task()
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = task()
            except GliofitError as error:
                outcome = error
            except Exception as error:  # the others would wait for ever
                outcome = GliofitError(failure(error, self.rank))
        self.barrier()
        outcome = self.comm.bcast(outcome)
        if isinstance(outcome, GliofitError):
            self.shared_error = outcome
            raise outcome
        return outcome

    def barrier(self) -> None:
        if self.size > 1:
            self.wait_for(self.comm.Ibarrier().Test)

    def wait_for(self, is_ready: Callable[[], T], nap: Callable[[float], object] = time.sleep) -> T:
        """Poll with growing naps, because a blocking MPI call takes a whole core while it waits."""
        seconds = 50e-6
        while not (ready := is_ready()):
            if self.rank == 0 and self.size > 1 and self.comm.iprobe(tag=FAILURE_TAG):
                raise GliofitError(self.comm.recv(tag=FAILURE_TAG))
            nap(seconds)
            seconds = min(1.5 * seconds, _LONGEST_NAP_S)
        return ready

    def abort(self, message: str, tell: Callable[[str], object]) -> NoReturn:
        """End every rank. However many fail at once, one of them tells the user."""
        if self.rank != 0:
            self.comm.send(message, dest=0, tag=FAILURE_TAG)
            time.sleep(_PATIENCE_S)
        tell(message)
        time.sleep(0.2)  # launchers drop output that is still on its way
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the library would add a message of its own
        self.comm.Abort(1)
        raise SystemExit(1)


def failure(error: BaseException, rank: int) -> str:
    cause = str(error) if isinstance(error, GliofitError) else f"{type(error).__name__}: {error}"
    return cause if " (rank " in cause else f"{cause} (rank {rank})"


@cache
def given_world() -> World | None:
    """The ranks that srun or mpiexec started, or None for a process that was started alone."""
    started = tasks_started()
    if started is None:
        return None
    if started == 1:
        return World()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        _refuse(f"{started} tasks were started, but no MPI library was found. {HOW_TO_GET_MPI}")
    if MPI.COMM_WORLD.size == 1:
        _refuse(
            f"{started} tasks were started, but MPI sees each as rank 0 of 1. Give srun the --mpi option "
            "that suits the library (pmi2 for MPICH, pmix for Open MPI), or use the library's own mpiexec."
        )
    return World(MPI.COMM_WORLD)


HOW_TO_GET_MPI = "Load the site's MPI module, or install one with `pip install mpich`."


def is_lead() -> bool:
    """Whether this process is the one that talks to the user."""
    return (tasks_started() or 1) == 1 or not _first_number(*_RANK_VARIABLES)


def tasks_started() -> int | None:
    if (size := _first_number(*_SIZE_VARIABLES)) is not None:
        return size
    step = _first_number("SLURM_STEP_ID")
    in_step = step is not None and step < _FIRST_SPECIAL_STEP
    tasks = _first_number("SLURM_STEP_NUM_TASKS", *(["SLURM_NTASKS"] if in_step else []))
    # A step of one task, such as an interactive shell, is free to start ranks on its own cores.
    return tasks if tasks and tasks > 1 else None


def _first_number(*variables: str) -> int | None:
    for variable in variables:
        with suppress(KeyError, ValueError):
            return int(os.environ[variable])
    return None


def _refuse(message: str) -> NoReturn:
    if not is_lead():
        time.sleep(2)  # or srun --kill-on-bad-exit may end the lead before it has spoken
    raise NoMpiError(message)
