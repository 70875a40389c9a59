#include "strips.h"

#include <stdlib.h>

#define CANDIDATES 7.0 /* mean entries within reach in x; more means fewer strips and ghosts */
#define CELLS_PER_BIN 1.5
#define REACH_UNITS 2048.0 /* finest resolution: squared distances must fit 16 bits */
#define WIDEST_BIN_SHIFT 12
#define ROUNDING_UNITS 3
#define MOST_STRIPS 1024
#define BINS_PER_GROUP 16

bool strips_create(Strips *strips, uint32_t most_cells)
{
    size_t entries = 2 * (size_t)most_cells + 2 * (LANES + WINDOW);
    *strips = (Strips){
        .x = calloc(entries, sizeof(int16_t)),
        .y = calloc(entries, sizeof(int16_t)),
        .bin_start = calloc(entries + 4 * MOST_STRIPS, sizeof(uint32_t)),
        .latest = calloc(entries + 4 * MOST_STRIPS, sizeof(uint32_t)),
        .earlier = calloc(entries, sizeof(uint32_t)),
        .bin = calloc(entries, sizeof(uint32_t)),
        .rank = calloc(entries, sizeof(uint32_t)),
        .packed = calloc(entries, sizeof(uint64_t)),
        .ghost_of = calloc(entries, sizeof(uint32_t)),
        .sorted = calloc(entries, sizeof(uint64_t)),
    };
    return strips->x && strips->y && strips->bin_start && strips->latest && strips->earlier && strips->bin &&
           strips->rank && strips->packed && strips->ghost_of && strips->sorted;
}

void strips_destroy(Strips *strips)
{
    free(strips->x);
    free(strips->y);
    free(strips->bin_start);
    free(strips->latest);
    free(strips->earlier);
    free(strips->bin);
    free(strips->rank);
    free(strips->packed);
    free(strips->ghost_of);
    free(strips->sorted);
}

/* The layout changes the speed only, never a result. */
static void choose_layout(Strips *strips, const Cells *cells, double reach_um)
{
    const double width = cells->width_um, height = cells->height_um;
    double wanted = least(cells->count * reach_um / (width * CANDIDATES), height / (2.5 * reach_um));
    strips->strips = 1 + (uint32_t)least(wanted, MOST_STRIPS - 1);

    double bins = 1 + cells->count / (CELLS_PER_BIN * strips->strips);
    double per_um = least(REACH_UNITS / reach_um, 60000 * strips->strips / height);
    per_um = least(per_um, bins * (1 << WIDEST_BIN_SHIFT) / width);
    per_um = least(per_um, 0x1p22 / (width + height)); /* whole numbers that a float holds */

    strips->planned_reach_um = reach_um;
    strips->bin_shift = 0;
    while ((2u << strips->bin_shift) * bins < 1.5 * width * per_um)
        strips->bin_shift++;
    strips->bin_width = 1u << strips->bin_shift;
    strips->bins_per_strip = (((uint32_t)(width * per_um) + ROUNDING_UNITS) >> strips->bin_shift) + 1;
    strips->reach = (uint32_t)(reach_um * per_um) + ROUNDING_UNITS;
    strips->strip_height = (uint32_t)(height * per_um / strips->strips) + ROUNDING_UNITS;
    strips->per_x = (float)(per_um * width / ARENA_UNITS);
    strips->per_y = (float)(per_um * height / ARENA_UNITS);
}

static inline uint32_t coarse(uint32_t coordinate, float per_unit)
{
    return (uint32_t)(int32_t)((float)(int32_t)coordinate * per_unit);
}

static void place_cells(const Strips *strips, const Spot *restrict at, size_t count, uint32_t *restrict bin,
                        uint64_t *restrict packed, uint32_t *restrict has_ghost)
{
    const Strips layout = *strips;
    const float per_strip = 1 / (float)layout.strip_height;
    for (size_t cell = 0; cell < count; cell++) {
        uint32_t x = coarse(at[cell].x, layout.per_x), y = coarse(at[cell].y, layout.per_y);
        uint32_t strip = coarse(y, per_strip);
        bin[cell] = strip * layout.bins_per_strip + (x >> layout.bin_shift);
        packed[cell] = ((x + (strip << 15)) & 0xffffu) | y << 16 | (uint64_t)(uint32_t)cell << 32;
        has_ghost[cell] = (strip > 0) & ((int32_t)(y - strip * layout.strip_height) <= (int32_t)layout.reach);
    }
}

static void unpack(const uint64_t *restrict packed, size_t count, int16_t *restrict x, int16_t *restrict y)
{
    for (size_t entry = 0; entry < count; entry++) {
        uint32_t both = (uint32_t)packed[entry];
        x[entry] = (int16_t)both;
        y[entry] = (int16_t)(both >> 16);
    }
}

static uint32_t group_of(const Strips *strips, uint32_t strip, uint32_t bin)
{
    return strip * (strips->bins_per_strip / BINS_PER_GROUP + 1) + bin / BINS_PER_GROUP;
}

void strips_sort(Strips *strips, const Cells *cells, double reach_um)
{
    if (cells->count != strips->cells || reach_um != strips->planned_reach_um)
        choose_layout(strips, cells, reach_um);
    const size_t count = cells->count, bins = strips->strips * strips->bins_per_strip;
    const uint32_t bins_per_strip = strips->bins_per_strip;
    uint32_t *restrict bin = strips->bin, *restrict rank = strips->rank;
    uint32_t *restrict start = strips->bin_start, *restrict ghost_of = strips->ghost_of;
    uint64_t *restrict packed = strips->packed, *restrict sorted = strips->sorted;

    place_cells(strips, cells->at, padded(count), bin, packed, rank);
    size_t ghosts = 0;
    if (strips->strips > 1) {
#pragma GCC unroll 4
        for (size_t cell = 0; cell < count; cell++) {
            ghost_of[ghosts] = (uint32_t)cell;
            ghosts += rank[cell];
        }
    }
    for (size_t ghost = 0; ghost < ghosts; ghost++) {
        bin[count + ghost] = bin[ghost_of[ghost]] - bins_per_strip;
        packed[count + ghost] = packed[ghost_of[ghost]] ^ ((uint64_t)GHOST << 32 | 0x8000u);
    }
    const size_t entries = count + ghosts;

    memset(strips->latest, 0, group_of(strips, strips->strips, 0) * sizeof *strips->latest);
    memset(start, 0, (bins + 1) * sizeof *start);
#pragma GCC unroll 4
    for (size_t entry = 0; entry < entries; entry++)
        rank[entry] = start[bin[entry] + 1]++;
    uint32_t total = 0;
#pragma GCC unroll 4
    for (size_t next = 1; next <= bins; next++)
        start[next] = total += start[next];

    /* Two loops, not one: loads stall behind stores whose addresses come late. */
#pragma GCC unroll 4
    for (size_t entry = 0; entry < entries; entry++)
        rank[entry] += start[bin[entry]];
#pragma GCC unroll 4
    for (size_t entry = 0; entry < entries; entry++)
        sorted[rank[entry]] = packed[entry];

    /* Vector passes read past the end. Spread those entries out, so that they seldom look close. */
    for (uint32_t extra = 0; extra < 2 * LANES + WINDOW; extra++)
        sorted[entries + extra] = extra * 0x0a3d3571u;
    unpack(sorted, padded(entries) + WINDOW + LANES, strips->x, strips->y);
    strips->cells = cells->count;
    strips->entries = (uint32_t)entries;
}

static uint32_t clamped_index(double units, double units_each, uint32_t count)
{
    return units < 0 ? 0 : (uint32_t)least(units / units_each, count - 1);
}

void strips_add_last(Strips *strips, const Cells *cells)
{
    const uint32_t cell = cells->count - 1;
    const Spot at = cells->at[cell];
    const uint32_t strip = clamped_index(coarse(at.y, strips->per_y), strips->strip_height, strips->strips);
    uint32_t *latest =
        &strips->latest[group_of(strips, strip, coarse(at.x, strips->per_x) >> strips->bin_shift)];
    strips->earlier[cell] = *latest;
    *latest = cell + 1;
}

uint32_t strips_around(const Strips *strips, const Cells *cells, Spot centre, double radius_um,
                       uint32_t *found)
{
    const double x = coarse(centre.x, strips->per_x), y = coarse(centre.y, strips->per_y);
    const double radius = radius_um * strips->per_x / cells->um_per_x + ROUNDING_UNITS;
    const uint32_t left = clamped_index(x - radius, strips->bin_width, strips->bins_per_strip);
    const uint32_t right = clamped_index(x + radius, strips->bin_width, strips->bins_per_strip);
    const uint32_t top = clamped_index(y + radius, strips->strip_height, strips->strips);

    uint32_t count = 0;
    for (uint32_t strip = clamped_index(y - radius, strips->strip_height, strips->strips); strip <= top;
         strip++) {
        const uint32_t *start = strips->bin_start + strip * strips->bins_per_strip;
        for (uint32_t entry = start[left], end = start[right + 1]; entry < end; entry++) {
            found[count] = strips_cell(strips, entry);
            count += !(found[count] & GHOST);
        }
        for (uint32_t group = group_of(strips, strip, left); group <= group_of(strips, strip, right); group++)
            for (uint32_t link = strips->latest[group]; link; link = strips->earlier[link - 1])
                found[count++] = link - 1;
    }
    return count;
}
