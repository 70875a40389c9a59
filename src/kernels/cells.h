/* Cells in a rectangular arena, and their Brownian motion.
 *
 * A coordinate is an integer, 2^31 units across its axis. Sums of pushes are then exact in any
 * order, and overflow does the reflecting: 2^32 units is the way to the far wall and back. */
#ifndef GLIOFIT_CELLS_H
#define GLIOFIT_CELLS_H

#include "random.h"

#define ARENA_UNITS 0x1p31

typedef struct {
    uint32_t x, y;
} Spot;

typedef struct {
    uint32_t count;
    Spot *at;   /* both arrays run on for LANES entries past the last cell */
    Spot *push; /* what contacts add to the next move */
    double width_um, height_um;
    float um_per_x, um_per_y;
} Cells;

static inline uint32_t reflected(uint32_t coordinate)
{
    return coordinate ^ (0u - (coordinate >> 31));
}

static inline float gap_um(uint32_t to, uint32_t from, float um_per_unit)
{
    return (float)(int32_t)(to - from) * um_per_unit;
}

/* The spot that lies (x_um, y_um) from `from`, once the walls have reflected it. */
Spot cells_offset(const Cells *cells, Spot from, double x_um, double y_um);

/* Move every cell by its push and by normal noise, and clear the pushes. */
void cells_move(Cells *cells, double noise_um, Lanes *noise);

#endif
