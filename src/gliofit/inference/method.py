"""What every way of fitting shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gliofit.bank.prior import Prior
from gliofit.bank.store import Bank, Table
from gliofit.errors import GliofitError
from gliofit.inference.evidence import Evidence, Kind
from gliofit.inference.likelihood import BINS, Likelihoods, binned, blurred
from gliofit.inference.posteriors import Posteriors
from gliofit.inference.scaling import Singles
from gliofit.models.base import Floats

FEWEST_USABLE = 100
FEWEST_ACCEPTED = 30


class Reference:
    """A bank as inference sees it: the model, the prior, and tables of the first `most_draws` draws."""

    def __init__(self, bank: Bank, most_draws: int | None = None) -> None:
        self.bank, self.most_draws = bank, most_draws
        self.model = bank.config.make_model()
        self.prior = Prior(bank.config, self.model)
        names = self.model.summary_names
        if missing := [name for name in names if name not in bank.header.summary_names]:
            raise GliofitError(f"{bank.path}: it lacks the summary {missing[0]}, which its model now has.")
        self.distance_columns = [names.index(name) for name in self.model.distance_names]
        self.measurable = np.isin(self.prior.names, self.model.experiment_settings)
        self.notes: dict[str, None] = {}  # what the user should know of the tables so far, once each

    def table(
        self,
        names: Sequence[str],
        transform: Callable[[Floats, Singles], Floats] | None = None,
        most_draws: int | None = None,
    ) -> Table:
        """`transform` gets the draws' parameters, as shares, and their summaries."""
        limit = min(filter(None, [most_draws, self.most_draws, self.bank.header.rows]))
        of_shares = transform and (
            lambda parameters, summaries: transform(self.prior.shares(parameters), summaries)
        )
        table = self.bank.table(names, of_shares, limit)
        if most_draws is None:
            self.notes |= dict.fromkeys(self._notes_on(table, limit))
        if len(table.draws) < FEWEST_USABLE:
            raise GliofitError(
                f"{self.bank.path}: only {len(table.draws)} of its first {table.tried:,} draws are usable, "
                f"and a fit needs {FEWEST_USABLE}; finish or extend it."
            )
        return table

    def _notes_on(self, table: Table, wanted: int) -> Iterator[str]:
        if table.tried < wanted:
            yield f"{self.bank.path} is unfinished, so only its first {table.tried:,} draws are used."
        if table.unusable:
            names = ", ".join(table.not_finite)
            yield f"{self.bank.path}: {table.unusable:,} draws with no finite {names} are left out."

    @cached_property
    def prior_density(self) -> Floats:
        """Each parameter's marginal, by bin of its range."""
        if not self.prior.is_constrained:
            return np.ones((len(self.prior.names), BINS))
        shares = self.prior.shares(self.prior.draw(range(50_000))[0])
        return blurred(binned(shares[None], BINS)[0] * (BINS / len(shares)), 0.02) + 1e-3

    def inside_prior(self, adjusted: Floats, original: Floats) -> Floats:
        """Reflect shares at the prior's ends. Any that break a constraint go back towards their draws."""
        adjusted = 1 - abs(abs(adjusted) % 2 - 1)
        for step in (0.5, 0.5, 0.5, 1) if self.prior.is_constrained else ():
            outside = ~self.prior.contains(self.prior.at_shares(adjusted))
            adjusted[outside] += step * (original[outside] - adjusted[outside])
        return adjusted


class Accepted(NamedTuple):
    samples: Floats  # equally weighted shares
    estimates: Floats
    draws: NDArray[np.int64]
    tolerance: Singles


class Method(ABC):
    def __init__(self, reference: Reference, share: float | None) -> None:
        """`share` of the usable draws is accepted; None leaves it to the method."""
        self.reference, self.share = reference, share

    @abstractmethod
    def accept(self, evidence: Evidence, kind: Kind) -> Accepted:
        """For samples of one kind."""

    def fit(self, evidence: Evidence) -> Posteriors:
        everyone = None
        for kind, rows in evidence.kinds():
            accepted = _held_to_measurements(self.accept(evidence[rows], kind), evidence[rows])
            likelihoods = Likelihoods.of(accepted.samples, evidence.sd[rows], self.reference.prior_density)
            posteriors = Posteriors.of(*accepted, likelihoods)
            everyone = everyone or posteriors.with_room_for(len(evidence))
            everyone[rows] = posteriors
        assert everyone
        return everyone

    def count_to_accept(self, usable: int, usual: float, fewest: int = FEWEST_ACCEPTED) -> int:
        return min(max(round(self.share * usable if self.share else usual), fewest), usable)


def _held_to_measurements(accepted: Accepted, evidence: Evidence) -> Accepted:
    """A bank has too few draws to match a sharp measurement, which is then itself the better posterior."""
    samples = accepted.samples
    mean, spread = samples.mean(axis=1), samples.std(axis=1)
    is_sharper = evidence.sd < spread
    if not is_sharper.any():
        return accepted
    shrink = np.divide(evidence.sd, spread, out=np.ones_like(spread), where=is_sharper)
    centre = np.clip(evidence.measured, 0, 1)
    held = np.clip(centre[:, None] + shrink[:, None] * (samples - mean[:, None]), 0, 1)
    return accepted._replace(
        samples=np.where(is_sharper[:, None], held, samples),
        estimates=np.where(is_sharper, centre, accepted.estimates),
    )
