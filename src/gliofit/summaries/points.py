"""Summaries of the cell centres in a rectangular field."""

import numpy as np

from gliofit import kernels
from gliofit.kernels import Floats

_WIDE_BINS = 20
_WIDE_FIRST_EDGE_UM = 4.0
_WIDE_SHARE_OF_FIELD = 1 / 3.2
_MOST_WIDE_CENTRES = 512  # keeps the cost linear in the number of cells
_NEIGHBOURS = (1, 2, 3, 6)
_PERCENTILES = (5, 20, 50, 80, 95)
_PROBES = 400


class PointSummaries:
    """The count and pair correlation function (PCF) of Rosen et al. (2023), then richer statistics.

    Every value is finite for any number of cells, and none depends on the cells' order.
    """

    def __init__(self, field_um: tuple[float, float], bins: int, bin_um: float, margin_um: float) -> None:
        self.field_um = field_um
        self.area_um2 = field_um[0] * field_um[1]
        self.margin_um = margin_um
        self.edges_um = np.arange(bins + 1, dtype=np.float64) * bin_um
        widest = min(field_um) * _WIDE_SHARE_OF_FIELD
        self.wide_edges_um = np.r_[0, np.geomspace(min(_WIDE_FIRST_EDGE_UM, widest / 8), widest, _WIDE_BINS)]
        self.probes_um = _even_grid(field_um, _PROBES)
        self.pcf_names = tuple(f"pcf_{index:02}" for index in range(bins))
        self.names = (
            "count",
            *self.pcf_names,
            *(f"wide_pcf_{index:02}" for index in range(_WIDE_BINS)),
            *(f"neighbour{rank}_q{share:02}_um" for share in _PERCENTILES for rank in _NEIGHBOURS),
            *(f"empty_q{share:02}_um" for share in _PERCENTILES),
        )

    def __call__(self, points: Floats) -> Floats:
        neighbours = kernels.nearest_distances(points, self.field_um, points, max(_NEIGHBOURS) + 1)
        empty = kernels.nearest_distances(points, self.field_um, self.probes_um, 1)
        return np.concatenate(
            [
                [len(points)],
                self.pcf(points),
                self.wide_pcf(points),
                self._percentiles(neighbours[:, _NEIGHBOURS]),  # column 0 is the cell itself
                self._percentiles(empty),
            ]
        )

    def pcf(self, points: Floats) -> Floats:
        """The paper's estimator: only cells a margin inside the field serve as centres."""
        inside = (points >= self.margin_um) & (points <= np.subtract(self.field_um, self.margin_um))
        centres = points[inside[:, 0] & inside[:, 1]]
        pairs = kernels.pair_histogram(points, self.field_um, centres, self.edges_um, translated=False)
        return pairs * self.area_um2 / (max(len(centres) * len(points), 1) * _ring_areas(self.edges_um))

    def wide_pcf(self, points: Floats) -> Floats:
        """On logarithmic bins, with the translation correction (Ohser 1983) in place of a margin."""
        centres = points
        if len(points) > _MOST_WIDE_CENTRES:
            spread = np.arange(_MOST_WIDE_CENTRES) * len(points) // _MOST_WIDE_CENTRES
            centres = points[np.lexsort(points.T)[spread]]
        pairs = kernels.pair_histogram(points, self.field_um, centres, self.wide_edges_um, translated=True)
        expected = max(len(centres) * (len(points) - 1), 1) * _ring_areas(self.wide_edges_um)
        return np.maximum(pairs, 0) * self.area_um2**2 / expected

    def _percentiles(self, distances: Floats) -> Floats:
        """Of each column, by nearest rank. A neighbour that doesn't exist is a diagonal away."""
        diagonal = np.hypot(*self.field_um)
        if not len(distances):
            return np.full(len(_PERCENTILES) * distances.shape[1], diagonal)
        ranks = [share * len(distances) // 100 for share in _PERCENTILES]
        return np.minimum(np.sort(distances, axis=0)[ranks], diagonal).ravel()


def _ring_areas(edges: Floats) -> Floats:
    return np.pi * (edges[1:] ** 2 - edges[:-1] ** 2)


def _even_grid(field_um: tuple[float, float], wanted: int) -> Floats:
    spacing = np.sqrt(field_um[0] * field_um[1] / wanted)
    counts = [min(max(round(side / spacing), 1), wanted) for side in field_um]
    axes = [(np.arange(count) + 0.5) * side / count for side, count in zip(field_um, counts, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
