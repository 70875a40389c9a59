#include "cells.h"

/* Noise is made in coarser units, so that a jump of many arenas still fits an int32. */
#define NOISE_SHIFT 5
#define BATCH 256

static uint32_t shifted(uint32_t from, double arenas)
{
    return reflected(from + (uint32_t)(int64_t)(fmod(arenas, 2) * ARENA_UNITS));
}

Spot cells_offset(const Cells *cells, Spot from, double x_um, double y_um)
{
    return (Spot){shifted(from.x, x_um / cells->width_um), shifted(from.y, y_um / cells->height_um)};
}

static float noise_units(double noise_um, double side_um)
{
    /* Noise of two arenas already leaves a cell uniform, to 1 part in 10^8. */
    return (float)(least(noise_um / side_um, 2) * ARENA_UNITS / (1 << NOISE_SHIFT));
}

void cells_move(Cells *cells, double noise_um, Lanes *noise)
{
    const float x_units = noise_units(noise_um, cells->width_um);
    const float y_units = noise_units(noise_um, cells->height_um);
    const size_t count = padded(cells->count);
    Lanes lanes = *noise;

    /* Four short loops, because a CPU overlaps their iterations better than one long loop's. */
    for (size_t first = 0; first < count; first += BATCH) {
        const size_t size = count - first < BATCH ? count - first : BATCH;
        Spot *restrict at = cells->at + first, *restrict push = cells->push + first;
        uint32_t bits[BATCH];
        float radius[BATCH];
        Spot jump[BATCH];
        for (size_t group = 0; group < size; group += LANES)
            for (size_t lane = 0; lane < LANES; lane++)
                bits[group + lane] = lane_bits(&lanes, lane);
        for (size_t cell = 0; cell < size; cell++)
            radius[cell] = normal_radius(bits[cell]);
        for (size_t cell = 0; cell < size; cell++) {
            Direction direction = normal_direction(bits[cell]);
            jump[cell].x = (uint32_t)(int32_t)(radius[cell] * x_units * direction.x);
            jump[cell].y = (uint32_t)(int32_t)(radius[cell] * y_units * direction.y);
        }
        for (size_t cell = 0; cell < size; cell++) {
            at[cell].x = reflected(at[cell].x + push[cell].x + (jump[cell].x << NOISE_SHIFT));
            at[cell].y = reflected(at[cell].y + push[cell].y + (jump[cell].y << NOISE_SHIFT));
            push[cell] = (Spot){0, 0};
        }
    }
    *noise = lanes;
}
