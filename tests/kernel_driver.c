/* Runs every kernel on ordinary and extreme input, and prints a hash of all that they return. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "closest.h"
#include "points.h"
#include "random.h"
#include "well.h"

static uint64_t hash;
static Random input = {1};

static void absorb(const void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at++)
        hash = (hash ^ ((const unsigned char *)data)[at]) * 0x100000001b3u;
}

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void summarize(const double *xy, size_t count, double width, double height)
{
    const Pattern pattern = {xy, count, width, height};
    const double edges[] = {0, 0.01, 2, 5, 9};
    double histogram[4], *distances = malloc(3 * count * sizeof(double) + 1);
    require(points_pair_histogram(&pattern, xy, count, edges, 4, true, histogram));
    require(points_nearest(&pattern, xy, count, 3, distances));
    absorb(histogram, sizeof histogram);
    absorb(distances, 3 * count * sizeof(double));
    free(distances);
}

/* `spread` is the share of the arena's sides that the cells start in. */
static void well(size_t count, double width, double height, double spread, double radius, Phase phase)
{
    for (int fast = 0; fast < 2; fast++) {
        const Well settings = {width, height,      50, radius, 0.1, 0.66, 1, (uint32_t)(2 * count + 5),
                               fast,  {{0}, phase}};
        double *xy = malloc(2 * settings.max_cells * sizeof(double));
        for (size_t cell = 0; cell < count; cell++) {
            xy[2 * cell] = width * (1 - spread * random_uniform(&input));
            xy[2 * cell + 1] = height * (1 - spread * random_uniform(&input));
        }
        size_t left = count;
        CellSteps cost;
        require(well_simulate(&settings, 7, xy, &left, &cost) <= WELL_OVERGROWN);
        absorb(xy, 2 * left * sizeof(double));
        summarize(xy, left, width, height);
        free(xy);
    }
}

static void closest(size_t rows, size_t columns, size_t keep)
{
    float *values = malloc(rows * columns * sizeof(float));
    uint64_t *keys = malloc(keep * sizeof(uint64_t));
    for (size_t at = 0; at < rows * columns; at++)
        values[at] = (float)random_below(&input, 4);
    require(closest_rows(&(Table){values, rows, columns}, values, values, 1, keep, keys));
    absorb(keys, keep * sizeof(uint64_t));
    free(values);
    free(keys);
}

int main(void)
{
    const Phase usual = {300, 0.03, 1e-5, 3e-6};
    well(0, 900, 900, 1, 8, usual);
    well(1, 900, 900, 1, 8, (Phase){3000, 0.03, 1e-5, 0});
    well(50000, 9000, 7000, 1, 8, (Phase){12, 0.03, 1e-4, 3e-5});
    well(1500, 900, 900, 0, 8, (Phase){4, 0, 1e-3, 0}); /* all on one spot, in a corner */
    well(1500, 900, 900, 0, 8, (Phase){4, 1e-3, 0, 0});
    well(300, 65000, 26, 1, 200, usual);
    well(300, 26, 65000, 1, 0.1, usual);
    well(200, 20, 20, 1, 20, (Phase){20, 1000, 1e-3, 1e-3});
    well(100, 500, 500, 1, 2, (Phase){20, 1, 0.1, 0.1}); /* many generations in a step */
    for (double diffusion = 3e-4; diffusion < 20; diffusion *= 8)
        well(250, 600, 500, 1, 13, (Phase){1500, diffusion, 8e-6, 0});
    closest(1, 1, 1);
    closest(5000, 25, 70);
    closest(777, 3, 777);
    printf("%016" PRIx64 "\n", hash);
    return 0;
}
