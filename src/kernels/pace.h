/* How many of the model's steps one round of the simulation can stand for without changing its law.
 *
 * Cells divide thousands of steps apart, and the noise of many steps is one normal step. Only
 * contacts keep steps apart, and there are three ways round them:
 *
 * - A stride, for slow cells, is one move with the noise of many steps. It notices contacts late,
 *   which a slightly longer reach makes up for.
 * - A leap, for fast cells, is such a move followed by plain ones until the cells' spacing has
 *   settled again.
 * - A skip, for a well that is mixed much faster than it grows, is one plain move with the births
 *   and deaths of several steps.
 *
 * Each is limited by an estimate of its error, and every phase ends in plain steps.
 * docs/well-model.md explains the estimates. */
#ifndef GLIOFIT_PACE_H
#define GLIOFIT_PACE_H

#include "well.h"

typedef struct {
    uint32_t steps;       /* whose births and deaths come first, all at once */
    uint32_t moves;       /* that follow */
    uint32_t noise_steps; /* in the first move; the others are plain */
    double extra_reach;   /* of the contacts that the next round starts with */
    double pushed_share;  /* of their pushes, that cells have had when inhibition is measured */
    double scatter;       /* noise on the daughters' places */
} Pace;

static const Pace PLAIN_STEP = {.steps = 1, .moves = 1, .noise_steps = 1};

typedef struct {
    uint32_t cells, steps_left;
    double contacts_per_cell; /* a running mean over moves */
    double division_chance;   /* a running mean over proposed divisions */
    Pace last;
} Progress;

Pace pace_next(const Well *well, const Phase *phase, const Progress *now);

#endif
