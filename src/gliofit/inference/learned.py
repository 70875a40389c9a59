"""Acceptance in the space of a network's outputs, and where that network is kept."""

import logging
import os

import numpy as np
from platformdirs import user_cache_path

from gliofit import kernels
from gliofit.bank.store import Table
from gliofit.inference.evidence import Evidence, Kind, measure
from gliofit.inference.method import Accepted, Method, Reference
from gliofit.inference.network import SD_RANGE, Network, errors, unstandardized
from gliofit.inference.scaling import Singles
from gliofit.models.base import Floats
from gliofit.outputs import provenance
from gliofit.parallel.stopping import StopRequest

_USUAL_SHARE, _FEWEST, _MOST = 0.02, 300, 1000
_SPREAD_WEIGHT = 0.5

log = logging.getLogger("gliofit")


class Learned(Method):
    """The nearest draws lend their errors, which are put to the sample's own mean and spread.

    So the network is trusted for differences between neighbours only (Blum and François 2010), and the
    posterior's shape comes from the bank.
    """

    def __init__(self, reference: Reference, share: float | None, network: Network) -> None:
        super().__init__(reference, share)
        self.network = network
        self.scales = np.repeat([1, _SPREAD_WEIGHT], len(reference.prior.names))
        self._tables: dict[tuple[float, ...], Table] = {}

    def accept(self, evidence: Evidence, kind: Kind) -> Accepted:
        table = self.table_for(kind)
        usable = len(table.draws)
        keep = self.count_to_accept(usable, np.clip(_USUAL_SHARE * usable, min(_FEWEST, usable / 4), _MOST))
        outputs = self.network(evidence.summaries, kind.complete, evidence.measured, evidence.sd)
        rows, distances = kernels.closest_rows(table.summaries, outputs, self.scales, keep)
        theirs, original = table.summaries[rows], self.reference.prior.shares(table.parameters[rows])
        samples = self.adjust(outputs, theirs, original)
        return Accepted(samples, samples.mean(axis=1), table.draws[rows], distances[:, -1])

    def adjust(self, outputs: Singles, theirs: Singles, original: Floats) -> Floats:
        """Posterior samples, from the samples' outputs and their accepted draws' outputs and shares."""
        # Beyond the bank a network says anything.
        means, log_spreads = np.split(
            np.clip(outputs, theirs.min(axis=1), theirs.max(axis=1))[:, None], 2, axis=2
        )
        adjusted = unstandardized(
            means + np.exp(log_spreads) * self.network.optimism * errors(theirs, original)
        )
        return self.reference.inside_prior(adjusted, original)

    def table_for(self, kind: Kind) -> Table:
        """The bank's draws as the network sees samples of this kind."""
        random = np.random.default_rng(0)

        def outputs(shares: Floats, summaries: Singles) -> Singles:
            return self.network(summaries, kind.complete, measure(shares, sd, random), sd)

        # The network allows for how good a measurement is, so the draws' need only be roughly as good.
        sd = 4.0 ** np.round(np.log2(np.clip(kind.sd, SD_RANGE[0], np.inf)) / 2)
        key = (kind.complete, *sd.tolist())
        if key not in self._tables:
            self._tables[key] = self.reference.table(self.reference.model.summary_names, outputs)
        return self._tables[key]


def network_of(reference: Reference, stop: StopRequest) -> Network:
    """The bank's network: from beside it or from the user's cache, or else trained now and kept."""
    bank = reference.bank
    fingerprint = bank.fingerprint()
    beside = bank.path.with_name(bank.path.name + ".network")
    cached = user_cache_path("gliofit") / f"{fingerprint[:32]}.network"
    for path in (beside, cached):
        if (network := Network.load(path)) and network.bank_fingerprint == fingerprint:
            return network

    from gliofit.inference.training import train

    # Only an outdated network of ours is replaced.
    is_ours = not beside.exists() or Network.load(beside) is not None
    path = beside if is_ours and os.access(beside.parent, os.W_OK) else cached
    log.info(f"Training a network on {bank.path}, once; it will be kept as {path}.")
    network = train(reference, fingerprint, stop)
    network.save(path, provenance("train", {"bank": bank.path}))
    return network
