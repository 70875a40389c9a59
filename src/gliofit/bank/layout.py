"""What a bank file holds. docs/bank-format.md is the specification."""

import zlib
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = "gliofit bank"
FORMAT_VERSION = 1
PENDING, OK = 0, 1  # statuses; a model's reasons to stop early follow

_CHUNK_BYTES = 8 << 20

Rows = dict[str, NDArray[Any]]
"""Consecutive rows of each dataset, in the order of Header.datasets."""


@dataclass(frozen=True)
class Header:
    config: dict[str, Any]
    model_version: int
    first_draw: int  # 0 except in a shard
    rows: int
    summary_names: list[str]
    status_names: list[str]
    arrays: dict[str, tuple[str, list[int]]]
    history: list[dict[str, Any]] = field(default_factory=list)  # provenance, oldest first

    @property
    def draws(self) -> range:
        return range(self.first_draw, self.first_draw + self.rows)

    @property
    def parameter_names(self) -> list[str]:
        return list(self.config["priors"])

    @property
    def datasets(self) -> dict[str, tuple[np.dtype[Any], tuple[int, ...]]]:
        """The type and shape of a row of each, in the order of writing: a row counts once it has a status."""
        return {
            "parameters": (np.dtype("<f8"), (len(self.parameter_names),)),
            "summaries": (np.dtype("<f4"), (len(self.summary_names),)),
            **{name: (np.dtype(kind), tuple(shape)) for name, (kind, shape) in self.arrays.items()},
            "checksum": (np.dtype("<u4"), ()),
            "status": (np.dtype("u1"), ()),
        }

    @property
    def row_bytes(self) -> int:
        return sum(kind.itemsize * prod(shape) for kind, shape in self.datasets.values())

    @property
    def chunk_rows(self) -> int:
        """As many rows as are worth holding in memory at once."""
        return max(_CHUNK_BYTES // max(self.row_bytes, 128), 1)

    def chunks(self, draws: range | None = None) -> list[range]:
        draws = self.draws if draws is None else draws
        return [draws[first : first + self.chunk_rows] for first in range(0, len(draws), self.chunk_rows)]

    def blank_rows(self, count: int) -> Rows:
        return {
            name: np.full((count, *shape), np.nan if kind.kind == "f" else 0, kind)
            for name, (kind, shape) in self.datasets.items()
        }


def checksums(rows: Rows, draws: range) -> NDArray[np.uint32]:
    """The CRC-32 of each draw's number and values."""
    columns = [np.arange(draws.start, draws.stop, dtype="<u8")]
    columns += [values for name, values in rows.items() if name != "checksum"]
    packed = np.hstack([column.reshape(len(draws), -1).view(np.uint8) for column in columns])
    records = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    return np.fromiter(map(zlib.crc32, records), "<u4", len(draws))


def spans_where(is_wanted: NDArray[np.bool_], first: int = 0) -> list[range]:
    """The runs of wanted rows, numbered from `first`."""
    edges = first + np.flatnonzero(np.diff(is_wanted, prepend=False, append=False))
    return [range(*ends) for ends in edges.reshape(-1, 2).tolist()]
