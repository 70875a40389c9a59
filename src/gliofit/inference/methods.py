"""The ways of fitting, by name."""

from typing import Literal, get_args

from gliofit.errors import GliofitError
from gliofit.inference.classic import Regression, Rejection
from gliofit.inference.learned import Learned
from gliofit.inference.method import Method, Reference
from gliofit.inference.network import Network

MethodName = Literal["learned", "regression", "rejection"]
METHODS: tuple[MethodName, ...] = get_args(MethodName)


def check_method(name: str, share: float | None) -> None:
    if name not in METHODS:
        raise GliofitError(f"--method must be one of {', '.join(METHODS)}, not {name!r}.")
    if share is not None and not 0 < share <= 0.2:
        raise GliofitError(f"--accept is a share of the bank, above 0 and at most 0.2, not {share:g}.")


def make_method(
    name: MethodName, reference: Reference, share: float | None, network: Network | None
) -> Method:
    """Only `learned` needs the network."""
    if name == "learned":
        assert network
        return Learned(reference, share, network)
    return {"rejection": Rejection, "regression": Regression}[name](reference, share)
