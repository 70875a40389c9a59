"""Whether two sets of summaries come from one law."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

TOLERANCE = 0.1  # standard deviations


class Verdict(NamedTuple):
    worst: int  # the summary whose mean differs most
    shift: float  # by this many standard deviations
    allowed: float
    auc: float  # of a classifier, on runs that it was not trained on
    classifier_p: float

    @property
    def same(self):
        return self.shift <= self.allowed and self.classifier_p > 0.001


def compare(first, second, standard_errors):
    both = np.vstack([first, second])
    spread = np.sqrt((first.var(axis=0) + second.var(axis=0)) / 2)
    spread[spread == 0] = 1
    shifts = abs(first.mean(axis=0) - second.mean(axis=0)) / spread
    allowed = TOLERANCE + standard_errors * np.sqrt(1 / len(first) + 1 / len(second))

    # With the squares it sees changes of spread too.
    scores = np.clip((both - both.mean(axis=0)) / spread, -4, 4)
    is_second = np.arange(len(both)) >= len(first)
    classifier = LogisticRegression(C=0.003, max_iter=1000)
    guesses = cross_val_predict(
        classifier, np.hstack([scores, scores**2 / 2]), is_second, method="decision_function"
    )
    auc = roc_auc_score(is_second, guesses)
    # Folds share their training runs, which can double the variance of the Mann-Whitney statistic.
    z = (auc - 0.5) / np.sqrt(2 * (len(both) + 1) / (12 * len(first) * len(second)))
    return Verdict(int(shifts.argmax()), shifts.max(), allowed, auc, norm.sf(z))
