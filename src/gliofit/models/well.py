"""Adherent cells in a culture well (Rosen et al. 2023). docs/well-model.md gives the rules."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gliofit import kernels
from gliofit.errors import GliofitError
from gliofit.models.base import Curve, EarlyStopError, Flags, Floats, Model, Settings, Unit
from gliofit.observations import Cells
from gliofit.summaries.points import PointSummaries

HOUR_S = 3600
MOST_STEPS = 10**7

Side = Annotated[float, Field(ge=20, le=50_000)]
Log10Diffusion = Annotated[float, Field(ge=-8, le=3)]
Log10Proliferation = Annotated[float, Field(ge=-12, le=-3)]
Death = Annotated[float, Field(ge=0, le=4)]


class PcfSettings(Settings):
    bins: int = Field(default=24, ge=1, le=100)
    bin_um: float = Field(default=2.6, ge=0.01)
    margin_um: float = 65


class WellSettings(Settings):
    log10_diffusion: Log10Diffusion  # um2/s
    log10_proliferation: Log10Proliferation  # 1/s
    radius_um: float = Field(ge=0.1, le=200)
    death_per_h: Death = 0

    duration_h: float = Field(gt=0)
    field_um: tuple[Side, Side]
    seeding_per_mm2: float = Field(ge=0, le=100_000)
    exact_seeding: bool = False
    max_cells: int = Field(default=2000, ge=1, le=10**7)

    treatment_start_h: float | None = Field(default=None, ge=0)
    untreated_log10_diffusion: Log10Diffusion | None = None
    untreated_log10_proliferation: Log10Proliferation | None = None
    untreated_death_per_h: Death = 0

    time_step_s: float = Field(default=50, ge=0.01, le=3600)
    push_um_per_s: float = Field(default=0.1, ge=0)
    inhibition_strength: float = Field(default=0.8, ge=0, le=100)
    inhibition_decay: float = Field(default=1, ge=0.1, le=20)
    arena_scale: float = Field(default=1.3, ge=1, le=10)
    fast_forward: bool = True
    pcf: PcfSettings = PcfSettings()

    @property
    def arena_um(self) -> tuple[float, float]:
        return self.field_um[0] * self.arena_scale, self.field_um[1] * self.arena_scale

    @property
    def mean_seeded(self) -> float:
        return _seeded(self.seeding_per_mm2, self.field_um, self.arena_scale)

    @property
    def phases(self) -> tuple[kernels.Phase, kernels.Phase]:
        """Before and under treatment, each a whole number of steps."""
        steps = round(self.duration_h * HOUR_S / self.time_step_s)
        early = round((self.treatment_start_h or 0) * HOUR_S / self.time_step_s)
        treated = _phase(steps - early, self.log10_diffusion, self.log10_proliferation, self.death_per_h)
        if self.untreated_log10_diffusion is None or self.untreated_log10_proliferation is None:
            return treated._replace(steps=0), treated
        untreated = self.untreated_log10_diffusion, self.untreated_log10_proliferation
        return _phase(early, *untreated, self.untreated_death_per_h), treated

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        untreated = [self.untreated_log10_diffusion, self.untreated_log10_proliferation]
        if self.treatment_start_h is None and (untreated != [None, None] or self.untreated_death_per_h):
            raise ValueError("untreated rates need treatment_start_h")
        if self.treatment_start_h is not None and None in untreated:
            raise ValueError(
                "treatment_start_h needs untreated_log10_diffusion and untreated_log10_proliferation"
            )
        if (self.treatment_start_h or 0) >= self.duration_h:
            raise ValueError("treatment_start_h must be less than duration_h")
        if not 1 <= self.duration_h * HOUR_S / self.time_step_s <= MOST_STEPS:
            raise ValueError(f"duration_h must be between 1 and {MOST_STEPS:,} steps of time_step_s")
        if self.push_um_per_s * self.time_step_s > min(self.arena_um) / 2:
            raise ValueError("one push (push_um_per_s x time_step_s) must be less than half the arena")
        if self.mean_seeded >= self.max_cells:
            raise ValueError(
                f"{self.mean_seeded:,.0f} cells are seeded in the arena; raise max_cells above that"
            )
        if not self.pcf.bins * self.pcf.bin_um <= self.pcf.margin_um < min(self.field_um) / 2:
            raise ValueError("pcf.margin_um must be at least bins x bin_um, and less than half of field_um")
        return self


class Well(Model[WellSettings, Cells]):
    settings_type = WellSettings
    version = kernels.WELL_VERSION
    stop_reasons = ("overgrown",)
    experiment_settings = ("field_um", "duration_h", "seeding_per_mm2", "treatment_start_h")
    summary_settings = ("field_um", "pcf")
    least_summary = 0
    open_ended = ("log10_proliferation",)  # a drug may stop growth, or kill
    unmeasured: ClassVar = {"log10_diffusion": ("slow_growth", "few_seeded")}
    labels: ClassVar = {
        "log10_diffusion": "log₁₀ diffusion (µm²/s)",
        "log10_proliferation": "log₁₀ proliferation (1/s)",
        "radius_um": "radius (µm)",
        "seeding_per_mm2": "seeding (cells/mm²)",
        "diffusion_um2_per_h": "diffusion (µm²/h)",
        "doubling_time_h": "doubling time (h)",
    }
    units: ClassVar = {
        "diffusion_um2_per_h": Unit("log10_diffusion", lambda value: 10**value * HOUR_S),
        "doubling_time_h": Unit("log10_proliferation", lambda value: np.log(2) / (10**value * HOUR_S)),
    }
    flag_meanings: ClassVar = {
        "slow_growth": "Too few divisions to measure diffusion (log₁₀ proliferation ≤ -5.9).",
        "few_seeded": "Too few cells were seeded to measure diffusion (16 or fewer in the arena).",
        "near_max_cells": "Draws this full stop as overgrown, so growth reads too slow. Raise max_cells.",
        "field_not_filled": "A wide band at the field's edge is empty. Is the image smaller than that?",
    }

    def __init__(self, settings: WellSettings) -> None:
        super().__init__(settings)
        self.summaries = PointSummaries(settings.field_um, **dict(settings.pcf))
        self.summary_names = self.summaries.names
        middles = self.summaries.edges_um[1:] - settings.pcf.bin_um / 2
        self.curve = Curve(self.summaries.pcf_names, middles, "distance (µm)", "pair correlation")

    def simulate(self, settings: WellSettings, seed: int) -> Cells:
        run = run_arena(settings, seed)
        if run.overgrown:
            raise EarlyStopError("overgrown")
        field = np.array(settings.field_um)
        positions = run.positions_um - (settings.arena_um - field) / 2
        inside = (positions >= 0) & (positions <= field)
        return Cells(positions[inside[:, 0] & inside[:, 1]], settings.field_um)

    def summarize(self, sample: Cells) -> Floats:
        return self.summaries(np.clip(sample.positions_um, 0, self.settings.field_um))

    def disturbances(self, settings: WellSettings) -> Mapping[str, WellSettings]:
        """Half of the births are cancelled by further deaths, so net growth stays as drawn."""
        faster = min(settings.log10_proliferation + np.log10(2), -3)
        death_per_h = settings.death_per_h + HOUR_S * 10**faster / 2
        return {
            "cell death": settings.model_copy(
                update={"log10_proliferation": faster, "death_per_h": death_per_h}
            )
        }

    def check_observed(self, sample: object) -> list[str]:
        assert isinstance(sample, Cells)
        field, positions = np.array(self.settings.field_um), sample.positions_um
        expected = f"the bank's field is {field[0]:g} x {field[1]:g} um"
        tolerance = 0.005 * field  # a field size that was rounded for the config
        if sample.field_um and np.any(abs(sample.field_um - field) > tolerance):
            raise GliofitError(
                f"its field is {sample.field_um[0]:g} x {sample.field_um[1]:g} um, but {expected}"
            )
        outside = np.any((positions < -tolerance) | (positions > field + tolerance), axis=1)
        if outside.any():
            x, y = positions[outside.argmax()]
            raise GliofitError(
                f"it has a cell at ({x:g}, {y:g}) um, but {expected}, measured from its corner"
            )
        if not len(positions):
            return []
        # Sisters lie together, so only the seeded cells count as independent.
        sparsest = self.priors.get("seeding_per_mm2", [self.settings.seeding_per_mm2])[0]
        clones = min(len(positions), _seeded(sparsest, self.settings.field_um, 1))
        covered = np.prod(np.ptp(positions, axis=0) / field)
        # For uniform points, -clones x log(covered) is a sum of four exponentials: over 13 once in 1,000.
        return ["field_not_filled"] if clones > 10 and covered < min(0.9, np.exp(-13 / clones)) else []

    def summary_flags(self, summaries: Floats) -> list[str]:
        in_arena = summaries[0] * self.settings.arena_scale**2
        return ["near_max_cells"] if in_arena > 0.85 * self.settings.max_cells else []

    @property
    def distance_names(self) -> tuple[str, ...]:
        return ("count", *self.summaries.pcf_names)

    def distance_scales(self, observed: Floats) -> Floats:
        """The paper's equations 4 and 5."""
        scales = 1 / (1 + observed)
        scales[:, 1:] /= np.sqrt(self.settings.pcf.bins)
        return scales

    def flags(self, values: Mapping[str, Floats]) -> Flags:
        seeded = (
            values["seeding_per_mm2"] * _seeded(1, self.settings.field_um, 1) * values["arena_scale"] ** 2
        )
        return {"slow_growth": values["log10_proliferation"] <= -5.9, "few_seeded": np.round(seeded) <= 16}


def run_arena(settings: WellSettings, seed: int) -> kernels.WellRun:
    """Seed the whole arena and run it."""
    random = np.random.RandomState(np.random.PCG64(seed))  # unlike Generator's, these streams are frozen
    count = round(settings.mean_seeded) if settings.exact_seeding else random.poisson(settings.mean_seeded)
    return kernels.simulate_well(
        random.random_sample((count, 2)) * settings.arena_um,
        int(random.randint(2**63, dtype=np.int64)),
        arena_um=settings.arena_um,
        phases=settings.phases,
        time_step_s=settings.time_step_s,
        radius_um=settings.radius_um,
        push_um_per_s=settings.push_um_per_s,
        inhibition=settings.inhibition_strength / hexagonal_crowding(settings.inhibition_decay),
        inhibition_decay=settings.inhibition_decay,
        max_cells=settings.max_cells,
        fast_forward=settings.fast_forward,
    )


@lru_cache(maxsize=1)
def hexagonal_crowding(decay: float) -> float:
    """S_hex: the sum of exp(-decay d / R) over an endless hexagonal packing of spacing 2R."""
    reach = int(20 / decay) + 2  # the terms beyond are under 1e-15 each
    across, along = np.ogrid[1 : reach + 1, : reach + 1]  # one of six equal sectors
    return 6 * float(np.exp(-2 * decay * np.sqrt(across**2 + across * along + along**2)).sum())


def _phase(
    steps: int, log10_diffusion: float, log10_proliferation: float, death_per_h: float
) -> kernels.Phase:
    return kernels.Phase(steps, 10**log10_diffusion, 10**log10_proliferation, death_per_h / HOUR_S)


def _seeded(per_mm2: float, field_um: tuple[float, float], arena_scale: float) -> float:
    return per_mm2 * field_um[0] * field_um[1] * arena_scale**2 / 1e6
