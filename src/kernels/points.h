/* Distances within a planar point pattern. Points are (x, y) pairs inside [0, width] x [0, height]. */
#ifndef GLIOFIT_POINTS_H
#define GLIOFIT_POINTS_H

#include "basics.h"

typedef struct {
    const double *xy;
    size_t count;
    double width, height;
} Pattern;

/* Histogram the distances from each of `centres`, which are points of the pattern, to its other
 * points. Bin k is [edges[k], edges[k + 1]), and edges[0] is 0. With `translated`, a pair counts
 * 1 / (the area over which it could be shifted and stay in the field). False if out of memory. */
bool points_pair_histogram(const Pattern *pattern, const double *centres, size_t centre_count,
                           const double *edges, size_t bins, bool translated, double *histogram);

/* For each probe, the distances to its `rank` nearest points in rising order; infinite where the
 * pattern runs out. False if out of memory. */
bool points_nearest(const Pattern *pattern, const double *probes, size_t probe_count, size_t rank,
                    double *distances);

#endif
