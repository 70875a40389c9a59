"""The errors that a user is meant to read."""


class GliofitError(Exception):
    """A mistake in the input or a fault of the surroundings. The message names the file and the cause."""

    exit_status = 1


class StoppedError(GliofitError):
    """The job stopped on request with its work saved. The same command carries on."""

    exit_status = 75  # EX_TEMPFAIL in sysexits.h; the job scripts requeue on it
