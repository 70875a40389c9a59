"""The well model and the paper's summaries in NumPy, with a k-d tree. Shares no code with the package."""

import numpy as np
from scipy.spatial import cKDTree


def hexagonal_crowding(decay):
    i, j = np.meshgrid(np.arange(-60, 61), np.arange(-60, 61))
    radii = 2 * np.hypot(i + j / 2, j * np.sqrt(3) / 2)
    return np.exp(-decay * radii[radii > 0]).sum()


def pushes(cells, radius):
    """For each cell, the sum of the unit vectors from the cells that it touches."""
    tree = cKDTree(cells, balanced_tree=False, compact_nodes=False)
    first, second = tree.query_pairs(2 * radius, output_type="ndarray").T
    gaps = cells[first] - cells[second]
    units = gaps / np.maximum(np.hypot(*gaps.T), 1e-30)[:, None]
    total = np.zeros_like(cells)
    np.add.at(total, first, units)
    np.subtract.at(total, second, units)
    return total


def reflect(cells, arena):
    return arena - abs(cells % (2 * arena) - arena)


def crowding(cells, index, settings):
    radii = np.hypot(*(np.delete(cells, index, axis=0) - cells[index]).T) / settings.radius_um
    return np.exp(-settings.inhibition_decay * np.maximum(radii[radii < 6], 2)).sum()


def rates(settings, time_s):
    """Diffusion, division and death, per second."""
    untreated = time_s < 3600 * (settings.treatment_start_h or 0)
    diffusion, division, death = (
        getattr(settings, "untreated_" + name if untreated else name)
        for name in ["log10_diffusion", "log10_proliferation", "death_per_h"]
    )
    return 10**diffusion, 10**division, death / 3600


def simulate(settings, random):
    """The cells in the field at the end, or None if the well overgrows."""
    field, dt, radius = np.array(settings.field_um), settings.time_step_s, settings.radius_um
    arena = settings.arena_scale * field
    mean = settings.seeding_per_mm2 * arena.prod() / 1e6
    cells = random.random((round(mean) if settings.exact_seeding else random.poisson(mean), 2)) * arena
    inhibition = settings.inhibition_strength / hexagonal_crowding(settings.inhibition_decay)

    for step in range(round(settings.duration_h * 3600 / dt)):
        diffusion, division, death = rates(settings, step * dt)
        elapsed = 0
        while (
            len(cells)
            and (elapsed := elapsed + random.exponential() / ((division + death) * len(cells))) < dt
        ):
            index = random.integers(len(cells))
            if random.random() < death / (division + death):
                cells = np.delete(cells, index, axis=0)
            elif random.random() < 1 - inhibition * crowding(cells, index, settings):
                angle = random.uniform(0, 2 * np.pi)
                daughter = cells[index] + radius * np.array([np.cos(angle), np.sin(angle)])
                cells = np.vstack([cells, reflect(daughter, arena)])
                if len(cells) >= settings.max_cells:
                    return None
        noise = np.sqrt(2 * diffusion * dt) * random.standard_normal(cells.shape)
        cells = reflect(cells + dt * settings.push_um_per_s * pushes(cells, radius) + noise, arena)

    cells = cells - (arena - field) / 2
    return cells[np.all((cells >= 0) & (cells <= field), axis=1)]


def pcf(cells, field_um, bins=24, bin_um=2.6, margin_um=65):
    is_centre = np.all((cells >= margin_um) & (cells <= np.subtract(field_um, margin_um)), axis=1)
    if not is_centre.any():
        return np.zeros(bins)
    edges = np.arange(bins + 1) * bin_um
    within = cKDTree(cells[is_centre]).count_neighbors(cKDTree(cells), edges)  # each centre counts itself
    density = len(cells) / np.prod(field_um)
    return np.diff(within) / (is_centre.sum() * np.pi * np.diff(edges**2) * density)


def distance(observed, simulated):
    """The paper's equations 4 and 5, for rows of (count, PCF)."""
    errors = ((observed - simulated) / (1 + observed)) ** 2
    return np.sqrt(errors[..., 0] + errors[..., 1:].mean(axis=-1))
