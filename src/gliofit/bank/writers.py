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
WRITERS = ("mpio", "mpi-io")


def rank_writer(
    world: World, path: Path, first_draw: int, offsets: dict[str, int]
) -> AbstractContextManager[Write]:
    """Parallel HDF5 where h5py has it, else MPI-IO at the datasets' offsets. Every rank calls this."""
    if world.size == 1:
        return file_writer(path, first_draw, offsets)
    if writer_name() == "mpio":
        return _hdf5_writer(world, path, first_draw)
    return _mpi_writer(world, path, first_draw, offsets)


def writer_name() -> str:
    available = WRITERS if h5py.get_config().mpi else WRITERS[1:]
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

    @contextmanager
    def mpi_explained() -> Iterator[None]:
        try:
            yield
        except MPI.Exception as error:
            raise GliofitError(f"{path}: {MPI.Get_error_string(error.Get_error_class()).strip()}.") from error

    with mpi_explained():
        file = MPI.File.Open(world.comm, _plain_name(path), MPI.MODE_RDWR)
        yield _at_offsets(file.Write_at, first_draw, offsets)
        file.Close()


@contextmanager
def _hdf5_writer(world: World, path: Path, first_draw: int) -> Iterator[Write]:
    file = h5py.File(_plain_name(path), "r+", driver="mpio", comm=world.comm)
    _OPEN_FILES.append(file)
    datasets = dict(file.items())

    def write(draws: range, rows: Rows) -> None:
        for name, values in rows.items():
            datasets[name][draws.start - first_draw : draws.stop - first_draw] = values

    yield write
    _OPEN_FILES.pop().close()


_OPEN_FILES: list[h5py.File] = []  # kept from the garbage collector, which would close them too


def _at_offsets(write_at: Callable[[int, bytes], object], first_draw: int, offsets: dict[str, int]) -> Write:
    def write(draws: range, rows: Rows) -> None:
        for name, offset in offsets.items():
            write_at(offset + (draws.start - first_draw) * rows[name][:1].nbytes, rows[name].tobytes())

    return write


def _plain_name(path: Path) -> str:
    """MPI-IO takes whatever stands before a colon for the kind of file system."""
    return f"ufs:{path}" if ":" in str(path) else str(path)
