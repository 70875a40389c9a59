"""Every method against closed-form posteriors. Errors are in the true posterior's standard deviations."""

import h5py
import numpy as np
import pandas as pd
import pytest
from conjugate import bank_of, table_of
from scipy import stats

import gliofit

READINGS = np.array([-1.5, 0, 2, 4.6])  # the last lies against the prior's end
OFFSET, OFFSET_SD = 1.0, 0.3


def normal_posterior(mean, variance, end=5):
    sd = np.sqrt(variance)
    return stats.truncnorm((-end - mean) / sd, (end - mean) / sd, mean, sd)


def assert_close(out, name, exact, within, column=0):
    """The posterior samples' mean, and both ends of the interval."""
    estimates = pd.read_csv(out / "estimates.csv")
    with h5py.File(out / "posteriors.h5") as file:
        found = [
            file["samples"][:, :, column].mean(axis=1),
            estimates[f"{name}_q05"],
            estimates[f"{name}_q95"],
        ]
    wanted = np.reshape([exact.mean(), exact.ppf(0.05), exact.ppf(0.95)], (3, -1))
    error = np.max(abs(np.array(found) - wanted) / exact.std())
    print(f"largest error: {error:.2f} sd")
    assert error < within


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return bank_of(tmp_path_factory.mktemp("plain") / "bank", "normal", {"mu": [-5, 5]}, 60_000)


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    priors = {"mu": [-5, 5], "offset": [-2, 4]}
    return bank_of(tmp_path_factory.mktemp("shifted") / "bank", "normal", priors, 50_000)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """The classic methods need a small tolerance, which in two dimensions takes many draws."""
    priors = {"mu": [-5, 5], "offset": [-2, 4]}
    return bank_of(tmp_path_factory.mktemp("crowded") / "bank", "normal", priors, 600_000)


def known_offset(folder, count):
    return table_of(folder / "plate.csv", offset=[OFFSET] * count, offset_sd=OFFSET_SD)


@pytest.mark.parametrize(("method", "accept"), [("rejection", 0.03), ("regression", 0.1)])
def test_normal_mean(plain, tmp_path, method, accept):
    observed = table_of(tmp_path / "observed.csv", first=READINGS)
    gliofit.infer(plain, observed, out=tmp_path / "fit", method=method, accept=accept)
    assert_close(tmp_path / "fit", "mu", normal_posterior(READINGS, 1), 0.2)


def test_binomial_by_rejection(tmp_path):
    bank, successes = bank_of(tmp_path / "bank", "binomial", {"p": [0, 1]}, 40_000), np.array([2, 15, 24])
    observed = table_of(tmp_path / "observed.csv", successes=successes)
    gliofit.infer(bank, observed, out=tmp_path / "fit", method="rejection", accept=0.028)
    assert_close(tmp_path / "fit", "p", stats.beta(1 + successes, 31 - successes), 0.25)


@pytest.mark.parametrize(
    ("method", "accept", "readings"),
    [("rejection", 0.003, 1), ("regression", 0.005, 1), ("learned", 0.02, 1), ("learned", 0.02, 2)],
)
def test_known_setting(shifted, crowded, tmp_path, method, accept, readings):
    """Without the plate map, the offset's range would hide mu."""
    bank = shifted if method == "learned" else crowded
    values = READINGS + OFFSET
    columns = {"first": values} if readings == 1 else {"first": values - 0.5, "second": values + 0.5}
    observed, plate_map = table_of(tmp_path / "observed.csv", **columns), known_offset(tmp_path, len(values))
    gliofit.infer(bank, observed, out=tmp_path / "fit", method=method, accept=accept, plate_map=plate_map)
    assert_close(tmp_path / "fit", "mu", normal_posterior(READINGS, 1 / readings + OFFSET_SD**2), 0.25)


@pytest.mark.parametrize(("distance", "readings"), [("classic", 1), ("learned", 2)])
def test_smc_with_a_known_setting(shifted, tmp_path, distance, readings):
    observed = table_of(tmp_path / "observed.csv", first=[2 + OFFSET], second=[2 + OFFSET])
    options = {"simulations": 40_000, "particles": 1500, "plate_map": known_offset(tmp_path, 1)}
    gliofit.refine(shifted, observed, out=tmp_path / "fit", distance=distance, workers=1, **options)
    assert_close(tmp_path / "fit", "mu", normal_posterior(2, 1 / readings + OFFSET_SD**2), 0.3)


def refined(folder, model, priors, **summaries):
    """From a bank that is far too small to give the answer."""
    bank, observed = (
        bank_of(folder / "bank", model, priors, 400),
        table_of(folder / "observed.csv", **summaries),
    )
    options = {"simulations": 60_000, "particles": 2000, "distance": "classic", "workers": 1}
    gliofit.refine(bank, observed, out=folder / "fit", **options)
    return folder / "fit"


def test_smc_normal_mean(tmp_path):
    out = refined(tmp_path, "normal", {"mu": [-50, 50]}, first=[3])
    assert_close(out, "mu", stats.norm(3), 0.2)


def test_smc_binomial(tmp_path):
    out = refined(tmp_path, "binomial", {"p": [0, 1]}, successes=[3])
    assert_close(out, "p", stats.beta(4, 28), 0.2)
    assert pd.read_csv(out / "generations.csv")["tolerance"].iloc[-1] == 0


def test_smc_with_a_constraint_a_whole_number_and_early_stops(tmp_path):
    out = refined(tmp_path, "wedge", {"x": [0, 1], "n": [0, 6]}, x_read=[0.5], n_read=[5.2])
    edges = np.linspace(0, 1, 1001)
    x, n = edges[1:, None] - 0.0005, np.arange(7)
    mass = (x + n / 10 <= 1) * (1 - x) * stats.norm.pdf(0.5, x, 0.15) * stats.norm.pdf(5.2, n)
    assert_close(out, "x", stats.rv_histogram((mass.sum(axis=1), edges), density=False), 0.2)
    with h5py.File(out / "posteriors.h5") as file:
        found = (file["samples"][0, :, 1:] == n).mean(axis=0)
    assert found == pytest.approx(mass.sum(axis=0) / mass.sum(), abs=0.05)


@pytest.mark.parametrize("readings", [1, 2])
def test_model_choice(tmp_path, readings):
    """The banks differ in size, and half of one's draws stop early, which halves its evidence."""
    narrow = bank_of(tmp_path / "narrow", "normal", {"mu": [-1, 1]}, 12_000, lost_share=0.5)
    wide = bank_of(tmp_path / "wide", "normal", {"mu": [-4, 4]}, 30_000)
    values = np.linspace(-3, 3, 13)
    observed = table_of(tmp_path / "observed.csv", **dict.fromkeys(["first", "second"][:readings], values))
    choices = gliofit.compare(narrow, wide, observed=[observed], out=tmp_path / "out")

    def evidence(mean):
        noise = stats.norm(mean, readings**-0.5)
        return np.array(
            [share * (noise.cdf(end) - noise.cdf(-end)) / end for share, end in [(0.5, 1), (1, 4)]]
        )

    exact, everywhere = evidence(values) / evidence(values).sum(axis=0), evidence(np.linspace(-9, 9, 1000))
    error_rate = pd.read_csv(tmp_path / "out" / "confusion.csv")["error_rate"][0]
    least_rate = everywhere.min(axis=0).sum() / everywhere.sum()
    print(f"largest error: {max(abs(choices['p_narrow'] - exact[0])):.3f}; rates {error_rate}, {least_rate}")
    assert choices["p_narrow"].to_numpy() == pytest.approx(exact[0], abs=0.07)
    assert choices["local_error_rate"].to_numpy() == pytest.approx(exact.min(axis=0), abs=0.15)
    assert error_rate == pytest.approx(least_rate, abs=0.025)
