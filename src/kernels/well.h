/* Adherent cells in a culture well. Units are um and s; docs/well-model.md gives the rules. */
#ifndef GLIOFIT_WELL_H
#define GLIOFIT_WELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Raise this with any change that alters the outcome of some seed. */
#define WELL_VERSION 1

#define WELL_MOST_CELLS 10000000

/* A stretch of the experiment with constant rates. */
typedef struct {
    uint32_t steps;
    double diffusion, division, death;
} Phase;

typedef struct {
    double width, height; /* of the arena */
    double time_step;
    double radius;
    double push_speed;
    double inhibition;       /* beta / S_hex */
    double inhibition_decay; /* gamma */
    uint32_t max_cells;
    bool fast_forward; /* lump steps together where that leaves the law unchanged: see pace.h */
    Phase phases[2];   /* before and under treatment */
} Well;

typedef enum { WELL_FINISHED, WELL_OVERGROWN, WELL_BAD_INPUT, WELL_NO_MEMORY } WellOutcome;

typedef struct {
    uint64_t modelled; /* cells times time steps of the model */
    uint64_t computed; /* cells times moves that were really made */
} CellSteps;

/* `xy` has room for max_cells pairs. It holds *count starting positions, and gets the final ones. */
WellOutcome well_simulate(const Well *well, uint64_t seed, double *xy, size_t *count, CellSteps *cost);

#endif
