"""Models whose posteriors and evidence have closed forms."""

import os
import random
import time

from gliofit.models import EarlyStopError, Model, Settings


class NormalSettings(Settings):
    mu: float
    offset: float = 0
    lost_share: float = 0
    unit: str = "um"


class Normal(Model):
    """Two readings of mu + offset, each with sd 1. A share of the runs stops early, whatever mu is.

    NORMAL_LOG names a file that gets a line for each run, which then takes a while.
    """

    settings_type = NormalSettings
    summary_names = ("first", "second")
    distance_names = ("first",)
    stop_reasons = ("lost",)
    experiment_settings = ("offset",)
    summary_settings = ("unit",)

    def simulate(self, settings, seed):
        if "NORMAL_LOG" in os.environ:
            time.sleep(0.005)
            with open(os.environ["NORMAL_LOG"], "a") as log:  # noqa: PTH123
                print(seed, file=log)
        noise = random.Random(seed)
        if noise.random() < settings.lost_share:
            raise EarlyStopError("lost")
        return [noise.gauss(settings.mu + settings.offset, 1) for _ in self.summary_names]

    def summarize(self, sample):
        return sample


class BinomialSettings(Settings):
    p: float


class Binomial(Model):
    """Successes in 30 trials: distances tie, and the posterior is a beta."""

    settings_type = BinomialSettings
    summary_names = ("successes",)

    def simulate(self, settings, seed):
        noise = random.Random(seed)
        return [sum(noise.random() < settings.p for _ in range(30))]

    def summarize(self, sample):
        return sample


class WedgeSettings(Settings):
    x: float
    n: int


class Wedge(Model):
    """Noisy readings of x and of a whole number n, with x + n / 10 <= 1. A run stops early with chance x."""

    settings_type = WedgeSettings
    summary_names = ("x_read", "n_read")
    stop_reasons = ("lost",)

    def allows(self, values):
        return values["x"] + values["n"] / 10 <= 1

    def simulate(self, settings, seed):
        assert isinstance(settings.n, int)
        assert self.allows(dict(settings))
        noise = random.Random(seed)
        if noise.random() < settings.x:
            raise EarlyStopError("lost")
        return noise.gauss(settings.x, 0.15), noise.gauss(settings.n, 1)

    def summarize(self, sample):
        return sample
