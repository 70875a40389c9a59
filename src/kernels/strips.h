/* A neighbour index that is cheap enough to rebuild at every step.
 *
 * The arena is cut into horizontal strips, and a counting sort orders each strip's cells roughly
 * by x. A cell just above a strip is also entered in it as a ghost. All of a cell's contacts are
 * then among the next few entries, which vector code can test without gathering. */
#ifndef GLIOFIT_STRIPS_H
#define GLIOFIT_STRIPS_H

#include "cells.h"

#define GHOST 0x80000000u /* set in an entry's cell number */
#define WINDOW 16         /* entries that one pass compares a cell with */

typedef struct {
    uint32_t cells, entries;
    uint64_t *sorted; /* by entry: x, y (as below) and cell number, moved by a single store */
    /* By entry: coarse coordinates that wrap around. Odd strips are half a wrap off in x, so two
     * cells look close only in a strip that holds them both. */
    int16_t *x, *y;
    uint32_t reach, bin_width; /* in those coarse units */

    uint32_t strips, strip_height, bins_per_strip, bin_shift;
    float per_x, per_y;
    uint32_t *bin_start;
    /* Cells added since the sort, chained by group of bins. A link is a cell's number plus 1. */
    uint32_t *latest, *earlier;
    uint32_t *bin, *rank, *ghost_of; /* scratch */
    uint64_t *packed;
    double planned_reach_um; /* what the layout was chosen for */
} Strips;

static inline uint32_t strips_cell(const Strips *strips, size_t entry)
{
    return (uint32_t)(strips->sorted[entry] >> 32);
}

bool strips_create(Strips *strips, uint32_t most_cells);
void strips_destroy(Strips *strips);

/* Index the cells for contacts nearer than reach_um. */
void strips_sort(Strips *strips, const Cells *cells, double reach_um);

/* Let strips_around find the last cell, which is new. */
void strips_add_last(Strips *strips, const Cells *cells);

/* List, once each, a superset of the cells within any radius of `centre`. Returns how many. */
uint32_t strips_around(const Strips *strips, const Cells *cells, Spot centre, double radius_um,
                       uint32_t *found);

#endif
