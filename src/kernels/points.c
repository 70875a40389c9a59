#include "points.h"

#include <stdlib.h>

#define POINTS_PER_SQUARE 3.0
#define LOOKUP_SLOTS 2048
#define BATCH 256

/* Points sorted into squares, row by row, so that a row's run of squares is one run of points. */
typedef struct {
    size_t columns, rows;
    double per_um;
    size_t *start;
    double *x, *y;
} Grid;

static size_t clamped(double place, size_t count)
{
    return place > 0 ? (size_t)(int64_t)least(place, (double)(int64_t)count - 1) : 0;
}

static size_t square_of(const Grid *grid, const double *point)
{
    return clamped(point[1] * grid->per_um, grid->rows) * grid->columns +
           clamped(point[0] * grid->per_um, grid->columns);
}

static void grid_destroy(Grid *grid)
{
    free(grid->start);
    free(grid->x);
    free(grid->y);
}

static bool grid_create(Grid *grid, const Pattern *pattern)
{
    const size_t count = pattern->count;
    const double wanted = 1 + (double)count / POINTS_PER_SQUARE;
    grid->per_um = sqrt(wanted / (pattern->width * pattern->height));
    grid->columns = 1 + (size_t)least(pattern->width * grid->per_um, wanted);
    grid->rows = 1 + (size_t)least(pattern->height * grid->per_um, wanted);
    const size_t squares = grid->columns * grid->rows;
    size_t *start = grid->start = calloc(squares + 2, sizeof(size_t));
    grid->x = malloc((count + 1) * sizeof(double));
    grid->y = malloc((count + 1) * sizeof(double));
    if (!start || !grid->x || !grid->y) {
        grid_destroy(grid);
        return false;
    }
    for (size_t point = 0; point < count; point++)
        start[square_of(grid, pattern->xy + 2 * point) + 2]++;
    for (size_t square = 2; square < squares + 2; square++)
        start[square] += start[square - 1];
    for (size_t point = 0; point < count; point++) {
        size_t place = start[square_of(grid, pattern->xy + 2 * point) + 1]++;
        grid->x[place] = pattern->xy[2 * point];
        grid->y[place] = pattern->xy[2 * point + 1];
    }
    return true;
}

typedef struct {
    size_t left, right, bottom, top;
} Box;

static Box box_around(const Grid *grid, const double *centre, double radius)
{
    return (Box){clamped((centre[0] - radius) * grid->per_um, grid->columns),
                 clamped((centre[0] + radius) * grid->per_um, grid->columns),
                 clamped((centre[1] - radius) * grid->per_um, grid->rows),
                 clamped((centre[1] + radius) * grid->per_um, grid->rows)};
}

/* Finds a squared distance's bin: a table gives the lowest that it can be. */
typedef struct {
    double *edges; /* squared, then infinity */
    double *sums;  /* per bin, then what lies beyond */
    double per_slot;
    uint32_t lowest[LOOKUP_SLOTS + 2];
} Bins;

static void add_pairs(Bins *bins, const Pattern *pattern, const double *centre, const double *restrict x,
                      const double *restrict y, size_t count, bool translated)
{
    double square[BATCH], weight[BATCH];
    int32_t slot[BATCH];
    for (size_t point = 0; point < count; point++) {
        double dx = fabs(x[point] - centre[0]), dy = fabs(y[point] - centre[1]);
        square[point] = dx * dx + dy * dy;
        weight[point] = translated ? 1 / ((pattern->width - dx) * (pattern->height - dy)) : 1;
        slot[point] = (int32_t)least(square[point] * bins->per_slot, LOOKUP_SLOTS + 1);
    }
    for (size_t point = 0; point < count; point++) {
        uint32_t bin = bins->lowest[slot[point]];
        while (square[point] >= bins->edges[bin + 1])
            bin++;
        bins->sums[bin] += weight[point];
    }
}

bool points_pair_histogram(const Pattern *pattern, const double *centres, size_t centre_count,
                           const double *edges, size_t bin_count, bool translated, double *histogram)
{
    const double reach = edges[bin_count];
    Grid grid;
    Bins bins = {.edges = calloc(2 * bin_count + 3, sizeof(double)),
                 .per_slot = LOOKUP_SLOTS / (reach * reach)};
    if (!bins.edges || !grid_create(&grid, pattern)) {
        free(bins.edges);
        return false;
    }
    bins.sums = bins.edges + bin_count + 2;
    for (size_t edge = 0; edge <= bin_count; edge++)
        bins.edges[edge] = edges[edge] * edges[edge];
    bins.edges[bin_count + 1] = INFINITY;
    for (uint32_t slot = 0, bin = 0; slot < LOOKUP_SLOTS + 2; slot++) {
        while (bins.edges[bin + 1] * bins.per_slot < slot)
            bin++;
        bins.lowest[slot] = bin;
    }

    const double own_weight = translated ? 1 / (pattern->width * pattern->height) : 1;
    for (const double *centre = centres; centre < centres + 2 * centre_count; centre += 2) {
        const Box box = box_around(&grid, centre, reach);
        for (size_t row = box.bottom; row <= box.top; row++) {
            const size_t *start = grid.start + row * grid.columns, end = start[box.right + 1];
            for (size_t first = start[box.left]; first < end; first += BATCH)
                add_pairs(&bins, pattern, centre, grid.x + first, grid.y + first,
                          end - first < BATCH ? end - first : BATCH, translated);
        }
        bins.sums[0] -= own_weight; /* each centre has met itself */
    }
    memcpy(histogram, bins.sums, bin_count * sizeof(double));
    free(bins.edges);
    grid_destroy(&grid);
    return true;
}

/* Keep `best` sorted, without a branch. */
static inline void insert(double *best, size_t rank, double square)
{
    for (size_t place = 0; place < rank; place++) {
        double held = best[place];
        best[place] = least(square, held);
        square = square > held ? square : held;
    }
}

bool points_nearest(const Pattern *pattern, const double *probes, size_t probe_count, size_t rank,
                    double *distances)
{
    Grid grid;
    if (!grid_create(&grid, pattern))
        return false;
    const double usual = sqrt(((double)rank + 1) / (2 * POINTS_PER_SQUARE)) / grid.per_um;
    for (size_t probe = 0; probe < probe_count; probe++) {
        const double *centre = probes + 2 * probe;
        double *best = distances + probe * rank;
        for (double radius = usual;; radius *= 2) {
            for (size_t place = 0; place < rank; place++)
                best[place] = INFINITY;
            const Box box = box_around(&grid, centre, radius);
            for (size_t row = box.bottom; row <= box.top; row++) {
                const size_t *start = grid.start + row * grid.columns;
                for (size_t point = start[box.left]; point < start[box.right + 1]; point++) {
                    double dx = grid.x[point] - centre[0], dy = grid.y[point] - centre[1];
                    insert(best, rank, dx * dx + dy * dy);
                }
            }
            if (best[rank - 1] <= radius * radius || radius > pattern->width + pattern->height)
                break;
        }
        for (size_t place = 0; place < rank; place++)
            best[place] = sqrt(best[place]);
    }
    grid_destroy(&grid);
    return true;
}
