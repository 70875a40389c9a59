"""Cell centres from a label image, in which 0 is background and every cell has a number of its own."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile
from skimage import measure

from gliofit.errors import GliofitError
from gliofit.observations import Cells

MAX_PIXELS = 8192 * 8192
_MAX_STATED_PIXEL_UM = 50  # coarser than any cell: a print resolution, such as 72 or 300 dpi, in other units
_UM_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ["um", "\u00b5m", "\u03bcm", r"\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0
)

PixelSize = tuple[float, float]  # along x and y, in micrometres


def read_label_image(path: Path, pixel_size_um: float | None) -> dict[str, Cells]:
    """One sample, named after the file. The centre of the first pixel is half a pixel from the corner."""
    image, stated = _read(path)
    labels = _whole_numbers(path, image)
    rows, columns = np.nonzero(labels)
    _, cell, areas = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    _refuse_other_images(path, labels, areas)
    size_x, size_y = _pixel_size(path, pixel_size_um, stated)
    centres = np.column_stack([np.bincount(cell, columns), np.bincount(cell, rows)]) / areas[:, None]
    height, width = labels.shape
    name = re.sub(r"(?i)\.ome$", "", path.stem)
    return {name: Cells((centres + 0.5) * (size_x, size_y), (width * size_x, height * size_y))}


def _read(path: Path) -> tuple[NDArray[Any], PixelSize | None]:
    try:
        with path.open("rb") as file:
            is_png = file.read(4) == b"\x89PNG"
        return (_read_png(path), None) if is_png else _read_tiff(path)
    except GliofitError:
        raise
    except Exception as error:  # each decoder fails on a damaged file in ways of its own
        cause = getattr(error, "strerror", None) or f"it is cut short, damaged or another format: {error}"
        raise GliofitError(f"{path}: it can't be read as a TIFF or PNG image ({cause}).") from error


def _read_png(path: Path) -> NDArray[Any]:
    with PngImageFile(path) as png:
        _check_shape(path, png.width, png.height, channels=len(png.getbands()), planes=png.n_frames)
        return np.asarray(png)


def _read_tiff(path: Path) -> tuple[NDArray[Any], PixelSize | None]:
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        planes = sum(series.size for series in tiff.series) // page.size * page.imagedepth
        _check_shape(path, page.imagewidth, page.imagelength, page.samplesperpixel, planes)
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("pixels are missing")
        return page.asarray().reshape(page.imagelength, page.imagewidth), _stated_pixel_size(tiff)


def _check_shape(path: Path, width: int, height: int, channels: int, planes: int) -> None:
    if channels > 1:
        raise GliofitError(
            f"{path}: it is a colour image ({channels} channels, such as RGB); "
            "export the labels themselves, as one channel of whole numbers."
        )
    if planes > 1:
        raise GliofitError(f"{path}: it is a stack of {planes} images; save each as a file of its own.")
    if width * height > MAX_PIXELS:
        raise GliofitError(f"{path}: {width} x {height} is over the limit of {MAX_PIXELS:,} pixels; crop it.")


def _stated_pixel_size(tiff: tifffile.TiffFile) -> PixelSize | None:
    """From OME or ImageJ metadata. Resolution tags alone are mostly a program's default."""
    if tiff.ome_metadata:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        sizes = [pixels.get(f"PhysicalSize{axis}", 0) for axis in "XY"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "um") for axis in "XY"]  # the schema's default
    elif (imagej := tiff.imagej_metadata) and "XResolution" in tiff.pages.first.tags:
        sizes = [1 / per_unit if per_unit else 0 for per_unit in tiff.pages.first.resolution]
        units = [imagej.get("unit"), imagej.get("yunit", imagej.get("unit"))]
    else:
        return None
    x, y = (float(s) * _UM_PER_UNIT.get(str(unit).lower(), 0) for s, unit in zip(sizes, units, strict=True))
    return (x, y) if all(0 < size <= _MAX_STATED_PIXEL_UM for size in (x, y)) else None


def _pixel_size(path: Path, given: float | None, stated: PixelSize | None) -> PixelSize:
    if given is None:
        if stated is None:
            raise GliofitError(f"{path}: it does not state its pixel size; give it with --pixel-size-um.")
        return stated
    if not 0 < given < math.inf:
        raise GliofitError(f"{path}: --pixel-size-um must be a positive number, not {given:g}.")
    if stated and not np.allclose(given, stated, rtol=0.01):
        raise GliofitError(
            f"{path}: it states pixels of {stated[0]:g} x {stated[1]:g} um, but --pixel-size-um is "
            f"{given:g}; leave the option out or correct the file."
        )
    return given, given


def _whole_numbers(path: Path, image: NDArray[Any]) -> NDArray[Any]:
    if image.dtype.kind not in "biu":  # ImageJ keeps large labels as floats
        if image.dtype.kind != "f" or not np.all(np.isfinite(image) & (image == np.rint(image))):
            raise GliofitError(f"{path}: its values are not all whole numbers, so they are not labels.")
        image = image.astype(np.int64)
    if image.min() < 0:
        raise GliofitError(f"{path}: it has negative values; labels are positive and the background is 0.")
    return image


def _refuse_other_images(path: Path, labels: NDArray[Any], areas: NDArray[np.intp]) -> None:
    """A label is one patch, now and then a few. A grey level or a class is scattered over many."""
    _, patches = measure.label(labels, return_num=True)
    if len(areas) == 1 and patches > 1:
        raise GliofitError(
            f"{path}: it is a binary mask, in which {patches} objects share one value and touching cells "
            "can't be told apart; give each cell a label of its own."
        )
    if patches > 2 * len(areas) or patches > max(labels.size / 10, 100):
        raise GliofitError(
            f"{path}: its {len(areas):,} values lie in {patches:,} patches, as in a photograph or a map of "
            "classes; segment it first, so that each cell has a label of its own."
        )
    if areas.max(initial=0) > labels.size / 2:
        raise GliofitError(f"{path}: one label covers most of the image; the background must be 0.")
