"""Ranks writing their own rows into one bank file. Whichever way they take, the bytes are the same."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import h5py

from gliofit.bank.layout import Rows
from gliofit.errors import GliofitError
from gliofit.parallel.world import World

Write = Callable[[range, Rows], None]


def rank_writer(
    world: World, path: Path, first_draw: int, offsets: dict[str, int]
) -> AbstractContextManager[Write]:
    """Parallel HDF5 where h5py has it, else MPI-IO at the datasets' offsets. Every rank calls this."""
    if world.size == 1:
        return file_writer(path, first_draw, offsets)
    if writer_name() == "mpio":
        return _hdf5_writer(world, path, first_draw)
    return _mpi_writer(world, path, first_draw, offsets)


def available_writers() -> tuple[str, ...]:
    return ("mpio", "mpi-io") if h5py.get_config().mpi else ("mpi-io",)


def writer_name() -> str:
    available = available_writers()
    name = os.environ.get("GLIOFIT_WRITER") or available[0]
    if name not in available:
        raise GliofitError(f"GLIOFIT_WRITER is {name}, but this h5py allows {' or '.join(available)}.")
    return name


@contextmanager
def file_writer(path: Path, first_draw: int, offsets: dict[str, int]) -> Iterator[Write]:
    with path.open("r+b") as file:

        def write_at(offset: int, data: bytes) -> None:
            file.seek(offset)
            file.write(data)
            file.flush()

        yield _at_offsets(write_at, first_draw, offsets)


# The parallel writers close their files only on success: closing is collective, and would hang a rank
# that fails alone.


@contextmanager
def _mpi_writer(world: World, path: Path, first_draw: int, offsets: dict[str, int]) -> Iterator[Write]:
    from mpi4py import MPI

    def write_at(offset: int, data: bytes) -> None:
        status = MPI.Status()
        file.Write_at(offset, data, status)
        if status.Get_count() != len(data):  # a library may say so in the count alone
            raise _unwritten(path, "it was cut short")

    try:
        file = MPI.File.Open(world.comm, _plain_name(path), MPI.MODE_RDWR)
        yield _at_offsets(write_at, first_draw, offsets)
        file.Close()
    except MPI.Exception as error:
        raise _unwritten(path, error) from error


@contextmanager
def _hdf5_writer(world: World, path: Path, first_draw: int) -> Iterator[Write]:
    def write(draws: range, rows: Rows) -> None:
        for name, values in rows.items():
            datasets[name][draws.start - first_draw : draws.stop - first_draw] = values

    try:
        file = h5py.File(_plain_name(path), "r+", driver="mpio", comm=world.comm)
        _OPEN_FILES.append(file)
        datasets = dict(file.items())
        yield write
        _OPEN_FILES.pop().close()
    except OSError as error:
        raise _unwritten(path, error) from error


_OPEN_FILES: list[h5py.File] = []  # kept from the garbage collector, which would close them too


def _at_offsets(write_at: Callable[[int, bytes], object], first_draw: int, offsets: dict[str, int]) -> Write:
    def write(draws: range, rows: Rows) -> None:
        for name, offset in offsets.items():
            write_at(offset + (draws.start - first_draw) * rows[name][:1].nbytes, rows[name].tobytes())

    return write


def _unwritten(path: Path, cause: object) -> GliofitError:
    """The last line of MPICH's error stack has the system's own words."""
    words = str(cause).strip().rpartition("\n")[2].rpartition("): ")[2].rstrip("') ")
    return GliofitError(f"{path}: a write failed ({words}). Is the disk or the quota full?")


def _plain_name(path: Path) -> str:
    """MPI-IO takes whatever stands before a colon for the kind of file system."""
    return f"ufs:{path}" if ":" in str(path) else str(path)
