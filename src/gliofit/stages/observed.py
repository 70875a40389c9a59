"""Observed samples, from any mix of files, summarised just as a bank's simulations are."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gliofit.bank.config import Config
from gliofit.errors import GliofitError, explained
from gliofit.models.base import AnyModel
from gliofit.observations import Cells, Summarized
from gliofit.outputs import record_beside
from gliofit.parallel.farm import Work, farm
from gliofit.parallel.progress import Progress
from gliofit.parallel.stopping import StopRequest, stopped
from gliofit.parallel.world import World

_IMAGES = (".tif", ".tiff", ".png")
_TABLES = (".csv", ".tsv", ".txt")

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Observed:
    samples: list[str]
    summaries: NDArray[np.float32]  # a column for each of the model's; NaN where a file doesn't give it
    flags: list[list[str]]
    sources: list[Path]  # by sample
    known_settings: dict[str, object]  # those that every file's record agrees on


def list_files(given: Sequence[Paths], plate_map: str | Path | None = None) -> list[Path]:
    """A folder stands for the files in it that can hold samples, which the plate map doesn't."""
    paths: list[Any] = [
        path for each in given for path in (each if isinstance(each, list | tuple) else [each])
    ]
    if not paths:
        raise GliofitError("Name at least one observed file.")
    for path in [*paths, *([] if plate_map is None else [plate_map])]:
        if not isinstance(path, str | Path):
            raise GliofitError(f"Give the path of a file, not a {type(path).__name__}.")
    files, aside = [], plate_map and Path(plate_map).resolve()
    for path in map(Path, paths):
        with explained(path):
            path.stat()
            inside = [path]
            if path.is_dir():
                inside = sorted(
                    file for file in path.iterdir() if _holds_samples(file) and file.resolve() != aside
                )
        if not inside:
            raise GliofitError(f"{path}: it has no tables, label images or JSON wells.")
        files += inside
    return files


def usual_workers(files: Sequence[Path], workers: int | None) -> int | None:
    """Starting ranks takes about a second, which a small job would not win back."""
    is_small = len(files) < 100 and sum(file.stat().st_size for file in files) < 8e6
    return 1 if workers is None and is_small else workers


def read_observed(
    world: World, stop: StopRequest, files: Sequence[Path], config: Config, pixel_size_um: float | None
) -> Observed:
    """Every rank calls this, reads its share of the files, and gets all the samples."""
    model = config.make_model()
    parts: dict[int, Observed | GliofitError] = {}

    def read(index: int) -> Observed | GliofitError:
        try:
            return _read_file(files[index], config, model, pixel_size_um)
        except GliofitError as error:
            return error  # to be raised on every rank

    def collect(block: range, results: list[Observed | GliofitError]) -> None:
        parts.update(zip(block, results, strict=True))
        if any(isinstance(result, GliofitError) for result in results):
            stop.make("a file can't be used")

    def join() -> Observed:
        if pixel_size_um is not None and not any(file.suffix.lower() in _IMAGES for file in files):
            raise GliofitError("--pixel-size-um is for label images. A table must be in micrometres already.")
        good = []
        for index in range(len(files)):
            if isinstance(part := parts.get(index) or stopped(stop), GliofitError):
                raise part
            good.append(part)
        return _joined(good)

    work = Work(lambda block: list(map(read, block)), collect=collect)
    farm(world, work, [range(len(files))], Progress("files", len(files)), stop)
    return world.share(join)


def _read_file(path: Path, config: Config, model: AnyModel, pixel_size_um: float | None) -> Observed:
    samples = _read(path, model, pixel_size_um)
    settings = _checked_record(path, config, model, isinstance(next(iter(samples.values())), Summarized))
    flags, rows = [], np.empty((len(samples), len(model.summary_names)), np.float32)
    for row, (name, sample) in enumerate(samples.items()):
        try:
            flags.append(
                list(sample.flags) if isinstance(sample, Summarized) else model.check_observed(sample)
            )
            rows[row] = _summaries(sample, model)
            flags[-1] += model.summary_flags(rows[row])
        except GliofitError as error:
            raise GliofitError(f"{path}: sample {name!r} doesn't match the bank: {error}.") from None
    return Observed(list(samples), rows, flags, [path] * len(samples), settings)


def _joined(parts: list[Observed]) -> Observed:
    sources = [source for part in parts for source in part.sources]
    return Observed(
        _distinct([name for part in parts for name in part.samples], sources),
        np.vstack([part.summaries for part in parts]),
        [flags for part in parts for flags in part.flags],
        sources,
        {
            name: value
            for name, value in parts[0].known_settings.items()
            if all(part.known_settings.get(name) == value for part in parts)
        },
    )


def _holds_samples(path: Path) -> bool:
    is_record = path.suffix == ".json" and (Path(path.stem).suffix in _TABLES or path.stem == "provenance")
    is_aside = path.name.startswith(".") or path.stem.upper() in ("LICENSE", "LICENCE", "README")
    return (
        path.is_file()
        and path.suffix.lower() in (*_IMAGES, *_TABLES, ".json")
        and not (is_record or is_aside)
    )


def _read(path: Path, model: AnyModel, pixel_size_um: float | None) -> Mapping[str, Cells | Summarized]:
    # Each reader is imported when it is needed: together they take a second.
    if path.suffix.lower() in _IMAGES:
        from gliofit.imaging.labels import read_label_image

        return read_label_image(path, pixel_size_um)
    from gliofit.tables.cells import read_cells
    from gliofit.tables.summaries import read_pcf_json, read_summaries
    from gliofit.tables.text import has_columns

    if path.suffix.lower() == ".json":
        wells = read_pcf_json(path)
        expected = len(model.curve.names) if model.curve else 0
        for well in wells.values():
            if (bins := len(well.values) - 1) != expected:
                raise GliofitError(f"{path}: its PCF has {bins} bins, but the bank's has {expected}.")
        return wells
    if has_columns(path, ["sample", model.summary_names[0]]) and not has_columns(path, ["x_um"]):
        return read_summaries(path, model.summary_names)
    return read_cells(path)


def _summaries(sample: Cells | Summarized, model: AnyModel) -> ArrayLike:
    if not isinstance(sample, Summarized):
        return model.summarize(sample)
    for name in model.distance_names:
        if name not in sample.values:
            raise GliofitError(f"it has no value for {name}")
    values = np.array([sample.values.get(name, np.nan) for name in model.summary_names])
    if (wrong := (values < model.least_summary) | (abs(values) > 1e30)).any():
        raise GliofitError(f"its {model.summary_names[wrong.argmax()]} can't be {values[wrong.argmax()]:g}")
    return values


def _checked_record(path: Path, config: Config, model: AnyModel, summarized: bool) -> dict[str, object]:
    """The settings that gliofit recorded beside a table of its own. They must suit the bank's."""
    try:
        with explained(record_beside(path)):
            if not record_beside(path).is_file():
                return {}
            recorded = dict(json.loads(record_beside(path).read_bytes())["settings"])
    except (ValueError, KeyError, TypeError, RecursionError):
        logging.getLogger("gliofit").warning(
            f"{record_beside(path)} is not a record of gliofit's; it is ignored."
        )
        return {}
    names = [*model.experiment_settings, *(model.summary_settings if summarized else ())]
    settings = {name: recorded[name] for name in names if name in recorded}
    for name, value in settings.items():
        if complaint := config.contradiction(name, value):
            raise GliofitError(
                f"{path}: it doesn't match the bank: {complaint} (see {record_beside(path).name})."
            )
    return settings


def _distinct(names: list[str], sources: list[Path]) -> list[str]:
    """If files share a sample's name, every name gets as much of its file's path as tells the files apart."""
    if len(set(names)) == len(names):
        return names
    for depth in range(1, max(len(source.parts) for source in sources) + 1):
        files = ["/".join(source.with_suffix("").parts[-depth:]) for source in sources]
        longer = [
            file if name == source.stem else f"{file}/{name}"
            for file, name, source in zip(files, names, sources, strict=True)
        ]
        if len(set(longer)) == len(longer):
            return longer
    repeated = next(source for at, source in enumerate(sources) if longer.index(longer[at]) != at)
    raise GliofitError(f"{repeated}: it is given twice, or has the name and samples of another file.")
