/* Prints the nanoseconds that a cell's random numbers and move take, with no contacts. */
#include <stdio.h>
#include <time.h>

#include "cells.h"

int main(void)
{
    enum { CELLS = 320, STEPS = 500000 };
    static Spot at[CELLS], push[CELLS];
    Cells cells = {.count = CELLS, .at = at, .push = push, .width_um = 900, .height_um = 900};
    Lanes noise = lanes_seeded(&(Random){1});
    const clock_t started = clock();
    for (int step = 0; step < STEPS; step++)
        cells_move(&cells, 1, &noise);
    printf("%f\n", 1e9 * (double)(clock() - started) / CLOCKS_PER_SEC / CELLS / STEPS);
    return 0;
}
