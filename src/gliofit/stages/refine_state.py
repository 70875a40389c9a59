"""What `refine` keeps between runs: its inputs, and each generation's plan and finished simulations."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from gliofit.bank.layout import checksums, spans_where
from gliofit.bank.lock import locked
from gliofit.errors import GliofitError, explained
from gliofit.inference.scaling import Singles
from gliofit.inference.smc import Plan
from gliofit.outputs import Record, whole_file, write_record

STATE = "refine-state"


@contextmanager
def held_state(out: Path, inputs: Record, overwrite: bool) -> Iterator[None]:
    """Lock the state, and make sure that it belongs to these inputs."""
    folder, path = out / STATE, out / STATE / "inputs.json"
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            earlier = None
            with suppress(FileNotFoundError, ValueError, TypeError):
                earlier = dict(json.loads(path.read_bytes()))
            if earlier != inputs:
                if path.exists() and not overwrite:
                    name = next(
                        (name for name in inputs if inputs[name] != (earlier or {}).get(name)), "form"
                    )
                    raise GliofitError(
                        f"{out}: it holds a run that differs in its {name}; choose another name, "
                        "or add --overwrite to start afresh."
                    )
                for file in folder.glob("generation-*"):
                    file.unlink()
                with whole_file(path) as draft:
                    write_record(inputs, draft)
            yield


class Journal:
    """One generation. Each simulation has a fixed place and a checksum, so a torn one is just done again."""

    def __init__(self, out: Path, generation: int, propose: Callable[[], Plan], summaries: int) -> None:
        self.path = out / STATE / f"generation-{generation:03}.rows"
        self.row = np.dtype([("summaries", "<f4", (summaries,)), ("checksum", "<u4")])
        # The plan is kept because another kind of CPU might round it differently.
        try:
            with self.path.with_suffix(".npz").open("rb") as file:
                self.plan = Plan(**np.load(file, allow_pickle=False))
        except (OSError, ValueError, TypeError, EOFError, BadZipFile):
            self.plan = propose()
            with whole_file(self.path.with_suffix(".npz")) as draft, draft.open("wb") as file:
                np.savez(file, **self.plan._asdict())
        with explained(self.path):
            self.path.touch()

    def write(self, block: range, summaries: Singles) -> None:
        rows = np.empty(len(block), self.row)
        rows["summaries"], rows["checksum"] = summaries, self._checksums(block, summaries)
        with explained(self.path), self.path.open("r+b") as file:
            file.seek(block.start * self.row.itemsize)
            file.write(rows.tobytes())

    def read(self, count: int) -> tuple[Singles, list[range]]:
        """The first `count` simulations' summaries, and which of them are still to do."""
        with explained(self.path):
            rows = np.frombuffer(self.path.read_bytes().ljust(count * self.row.itemsize), self.row, count)
        summaries = rows["summaries"].copy()
        missing = rows["checksum"] != self._checksums(range(count), summaries)
        return summaries, spans_where(missing)

    def _checksums(self, block: range, summaries: Singles) -> NDArray[np.uint32]:
        return checksums({"points": self.plan.points[block], "summaries": summaries}, block)
