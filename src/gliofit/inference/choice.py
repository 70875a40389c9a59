"""Model choice: a classifier's scores are the summary, and the nearest draws vote."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from gliofit import kernels
from gliofit.bank.store import Table
from gliofit.inference.method import Reference
from gliofit.inference.scaling import Scaling, Singles
from gliofit.models.base import Floats

# A draw's part follows from its number, because banks with one seed have near twins under each number.
_PERIOD, _TRAINING, _HELD_OUT, _VOTING = 10, (0, 1, 2), (3,), (4, 5, 6, 7, 8, 9)
_TRAINING_END, _HELD_OUT_END = 50_000, 30_000  # those parts come from so many of a bank's first draws
_NEAR_SHARE, _FEWEST_NEAR, _MOST_NEAR = 0.04, 25, 500  # of the smallest bank
_PAIRS_AT_ONCE = 1 << 21


class Part(NamedTuple):
    """Usable draws of all the banks, shuffled so that ties favour none."""

    summaries: Singles
    models: NDArray[np.intp]
    tried: NDArray[np.intp]  # by bank: these draws and the ones that stopped early


class Choices(NamedTuple):
    probabilities: Floats  # by sample and model
    local_error: Floats  # by sample: how often the choice is wrong for held-out draws like it


def split(references: Sequence[Reference]) -> tuple[Part, Part, Part]:
    """Draws to train on, to hold out, and to vote."""
    tables = [reference.table(reference.model.summary_names) for reference in references]
    firsts = [reference.bank.header.first_draw for reference in references]

    def part(remainders: Sequence[int], end: int | None = None) -> Part:
        def chosen(table: Table, first: int) -> tuple[Singles, int]:
            draws = np.arange(first, first + table.tried)[:end]
            tried = draws[np.isin(draws % _PERIOD, remainders)]
            return table.summaries[np.isin(table.draws, tried)], len(tried)

        summaries, tried = zip(*map(chosen, tables, firsts), strict=True)
        models = np.repeat(np.arange(len(tables)), list(map(len, summaries)))
        order = np.random.default_rng(0).permutation(len(models))
        return Part(np.vstack(summaries)[order], models[order], np.array(tried))

    return part(_TRAINING, _TRAINING_END), part(_HELD_OUT, _HELD_OUT_END), part(_VOTING)


class Chooser:
    """For samples that have the summaries in `columns`. Each draw counts as 1 / its bank's draws tried."""

    def __init__(self, parts: tuple[Part, Part, Part], columns: Sequence[int]) -> None:
        training, self.held_out, self.voters = parts
        self.columns, self.scaling = list(columns), Scaling.of(training.summaries)
        # Unequal banks only shift the scores, which the votes don't notice.
        self.classifier = MLPClassifier(
            (64, 64), batch_size=64, learning_rate_init=2e-3, max_iter=40, early_stopping=True, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.classifier.fit(self._inputs(training.summaries), training.models)
        self._voter_scores = self._scores(self.voters.summaries)
        self._held_out_scores = self._scores(self.held_out.summaries)

        truth, count = self.held_out.models, len(training.tried)
        chosen = self._probabilities(self._held_out_scores).argmax(axis=1)
        self.confusion = np.bincount(truth * count + chosen, minlength=count**2).reshape(count, count)
        self._is_wrong, self._weights = chosen != truth, 1 / self.held_out.tried[truth]
        self.error_rate = float(np.average(self._is_wrong, weights=self._weights))

    def __call__(self, summaries: Singles) -> Choices:
        scores = self._scores(summaries)
        masses = np.column_stack([self._is_wrong * self._weights, self._weights])
        wrong, everyone = _sums_near(self.held_out, self._held_out_scores, masses, scores).T
        return Choices(self._probabilities(scores), wrong / everyone)

    def _probabilities(self, scores: Singles) -> Floats:
        ballots = np.eye(len(self.voters.tried))[self.voters.models]
        # Half a vote more (Jeffreys' prior), as no finite bank can rule its model out.
        rates = (_sums_near(self.voters, self._voter_scores, ballots, scores) + 0.5) / self.voters.tried
        return rates / rates.sum(axis=1, keepdims=True)

    def _inputs(self, summaries: Singles) -> Floats:
        return self.scaling.clipped(summaries)[:, self.columns].astype(float)

    def _scores(self, summaries: Singles) -> Singles:
        logs = np.log(self.classifier.predict_proba(self._inputs(summaries)) + 1e-12)
        return (logs - logs.mean(axis=1, keepdims=True)).astype(np.float32)


def _sums_near(part: Part, scores: Singles, values: Floats, targets: Singles) -> Floats:
    """Sum `values` over each target's nearest draws, of which even the smallest bank could have enough."""
    smallest = part.tried.min()
    near = np.clip(_NEAR_SHARE * smallest, _FEWEST_NEAR, _MOST_NEAR)
    keep = max(min(round(near * len(scores) / smallest), len(scores) // 4), 1)
    pieces = np.array_split(targets, min(len(targets) * keep // _PAIRS_AT_ONCE + 1, len(targets)))
    return np.vstack(
        [values[kernels.closest_rows(scores, piece, 1, keep)[0]].sum(axis=1) for piece in pieces]
    )
