"""The errors that a user is meant to read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GliofitError(Exception):
    """A mistake in the input or a fault of the surroundings. The message names the file and the cause."""

    exit_status = 1


class StoppedError(GliofitError):
    """The job stopped on request with its work saved. The same command carries on."""

    exit_status = 75  # EX_TEMPFAIL in sysexits.h; the job scripts requeue on it


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn the system's complaints into a message about this file."""
    try:
        yield
    except OSError as error:
        raise GliofitError(f"{path}: {os.strerror(error.errno) if error.errno else error}.") from error


def nearest_key(wrong: str, valid: Iterable[str]) -> str:
    """The valid key that was most likely meant. One that differs in its unit alone comes first."""
    valid, wrong = list(valid), wrong.lower().strip()
    same_stem = [key for key in valid if key.removeprefix("log10_").split("_")[0] == wrong.split("_")[0]]
    return get_close_matches(wrong, same_stem or valid, n=1, cutoff=0)[0]
