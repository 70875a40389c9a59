#include "well.h"

#include <stdlib.h>

#include "contacts.h"
#include "pace.h"

#define INHIBITION_RADII 6

typedef struct {
    const Well *well;
    Cells cells;
    Strips strips;
    Contact contact;
    Random random;
    Lanes noise;
    Progress now;
    double clock; /* to the next proposed event, in units of the total rate */
    /* The dead keep their places until a step's events are over, so that the index stays true. */
    bool *is_dead;
    uint32_t dead;
    uint32_t *neighbours;
} Culture;

/* After this many births the dead are cleared away and the index is made anew. */
static uint32_t most_unsorted(uint32_t cells)
{
    return 16 + cells / 4;
}

/* Fill `neighbours` with the living cells within `radius` of one. */
static uint32_t find_neighbours(Culture *culture, uint32_t cell, double radius)
{
    const Cells *cells = &culture->cells;
    const Spot centre = cells->at[cell];
    uint32_t *found = culture->neighbours, count = 0;
    const uint32_t candidates = strips_around(&culture->strips, cells, centre, radius, found);
    const float limit = (float)radius * (float)radius;
    for (uint32_t candidate = 0; candidate < candidates; candidate++) {
        const uint32_t other = found[candidate];
        float x = gap_um(cells->at[other].x, centre.x, cells->um_per_x);
        float y = gap_um(cells->at[other].y, centre.y, cells->um_per_y);
        found[count] = other;
        count += (x * x + y * y < limit) & (other != cell) & !culture->is_dead[other];
    }
    return count;
}

static double division_chance(Culture *culture, uint32_t cell, double pushed_share)
{
    const Well *well = culture->well;
    const Cells *cells = &culture->cells;
    const Spot at = cells->at[cell], push = cells->push[cell];
    const uint32_t count = find_neighbours(culture, cell, INHIBITION_RADII * well->radius);
    double crowding = 0;
    for (uint32_t neighbour = 0; neighbour < count; neighbour++) {
        const uint32_t other = culture->neighbours[neighbour];
        double x = gap_um(cells->at[other].x, at.x, cells->um_per_x);
        double y = gap_um(cells->at[other].y, at.y, cells->um_per_y);
        x += pushed_share * gap_um(cells->push[other].x, push.x, cells->um_per_x);
        y += pushed_share * gap_um(cells->push[other].y, push.y, cells->um_per_y);
        double radii = sqrt(x * x + y * y) / well->radius;
        crowding += exp(-well->inhibition_decay * (radii > 2 ? radii : 2));
    }
    const double chance = 1 - least(well->inhibition * crowding, 1);
    culture->now.division_chance += (chance - culture->now.division_chance) / 32;
    return chance;
}

/* Put a cell's contacts into this step's pushes (sign 1), or take them out (sign -1). */
static void count_contacts_of(Culture *culture, uint32_t cell, float sign)
{
    Contact contact = {culture->contact.reach_um, sign * culture->contact.push_um};
    uint32_t count = find_neighbours(culture, cell, contact.reach_um);
    contacts_push_one(&culture->cells, cell, culture->neighbours, count, contact);
}

static void divide(Culture *culture, uint32_t mother, double scatter)
{
    Cells *cells = &culture->cells;
    const double angle = 2 * PI * random_uniform(&culture->random), radius = culture->well->radius;
    const uint32_t bits = (uint32_t)random_bits(&culture->random);
    const Direction noise = normal_direction(bits);
    scatter *= normal_radius(bits);
    const uint32_t daughter = cells->count++;
    cells->at[daughter] = cells_offset(cells, cells->at[mother], radius * cos(angle) + scatter * noise.x,
                                       radius * sin(angle) + scatter * noise.y);
    cells->push[daughter] = (Spot){0, 0};
    strips_add_last(&culture->strips, cells);
    count_contacts_of(culture, daughter, 1);
}

static void remove_dead(Culture *culture)
{
    Cells *cells = &culture->cells;
    for (uint32_t cell = cells->count; culture->dead > 0;) {
        if (culture->is_dead[--cell]) {
            culture->is_dead[cell] = false;
            culture->dead--;
            cells->count--;
            cells->at[cell] = cells->at[cells->count];
            cells->push[cell] = cells->push[cells->count];
        }
    }
}

/* Gillespie's algorithm with thinning: every place proposes at the full rate. Returns false once
 * the well is overgrown. */
static bool divide_and_die(Culture *culture, const Phase *phase, Pace pace)
{
    Cells *cells = &culture->cells;
    const double rate = phase->division + phase->death;
    double left = rate * pace.steps * culture->well->time_step; /* proposals due per cell */
    bool has_room = true;
    while (has_room && culture->clock < left * cells->count) {
        left -= culture->clock / cells->count;
        culture->clock = random_exponential(&culture->random);
        const uint32_t cell = random_below(&culture->random, cells->count);
        const double pick = rate * random_uniform(&culture->random) - phase->death;
        if (culture->is_dead[cell])
            continue;
        if (pick < 0) {
            count_contacts_of(culture, cell, -1);
            culture->is_dead[cell] = true;
            culture->dead++;
        } else if (pick < phase->division * division_chance(culture, cell, pace.pushed_share)) {
            divide(culture, cell, pace.scatter);
            has_room = cells->count - culture->dead < culture->well->max_cells;
            if (cells->count - culture->strips.cells >= most_unsorted(culture->strips.cells)) {
                remove_dead(culture);
                strips_sort(&culture->strips, cells, culture->contact.reach_um);
            }
        }
    }
    culture->clock -= left * cells->count;
    remove_dead(culture);
    return has_room;
}

/* Returns false once the well is overgrown. */
static bool run_round(Culture *culture, const Phase *phase, Pace pace)
{
    const Well *well = culture->well;
    Cells *cells = &culture->cells;
    Progress *now = &culture->now;
    for (uint32_t move = 0; move < pace.moves; move++) {
        const bool first = move == 0;
        culture->contact.reach_um = (float)(2 * well->radius + (first ? now->last.extra_reach : 0));
        strips_sort(&culture->strips, cells, culture->contact.reach_um);
        const double contacts = (double)contacts_push_all(cells, &culture->strips, culture->contact);
        now->contacts_per_cell += (contacts / now->cells - now->contacts_per_cell) / 4;
        if (first && !divide_and_die(culture, phase, pace))
            return false;
        const double seconds = well->time_step * (first ? pace.noise_steps : 1);
        cells_move(cells, sqrt(2 * phase->diffusion * seconds), &culture->noise);
    }
    return true;
}

static bool run_phase(Culture *culture, const Phase *phase, CellSteps *cost)
{
    Progress *now = &culture->now;
    now->last = PLAIN_STEP;
    for (now->steps_left = phase->steps; now->steps_left > 0 && culture->cells.count > 0;) {
        now->cells = culture->cells.count;
        const Pace pace = pace_next(culture->well, phase, now);
        cost->modelled += (uint64_t)now->cells * pace.steps;
        cost->computed += (uint64_t)now->cells * pace.moves;
        if (!run_round(culture, phase, pace))
            return false;
        now->steps_left -= pace.steps;
        now->last = pace;
    }
    return true;
}

/* What the integer arithmetic relies on. The model's own, narrower limits are checked in Python. */
static bool is_valid(const Well *well, const double *xy, size_t count)
{
    bool valid = within(well->width, 1, 1e6) && within(well->height, 1, 1e6) &&
                 within(well->time_step, 1e-6, 1e6) && within(well->radius, 1e-3, 1e4) &&
                 within(well->push_speed * well->time_step, 0, fmin(well->width, well->height) / 2) &&
                 within(well->inhibition, 0, 1e300) && within(well->inhibition_decay, 1e-6, 1e3) &&
                 well->max_cells <= WELL_MOST_CELLS && count <= well->max_cells;
    for (int phase = 0; phase < 2; phase++)
        valid = valid && within(well->phases[phase].diffusion, 0, 1e12) &&
                within(well->phases[phase].division, 0, 1) && within(well->phases[phase].death, 0, 1);
    for (size_t cell = 0; valid && cell < count; cell++)
        valid = within(xy[2 * cell], 0, well->width) && within(xy[2 * cell + 1], 0, well->height);
    return valid;
}

WellOutcome well_simulate(const Well *well, uint64_t seed, double *xy, size_t *count, CellSteps *cost)
{
    *cost = (CellSteps){0, 0};
    if (!is_valid(well, xy, *count))
        return WELL_BAD_INPUT;
    const uint32_t places = well->max_cells + most_unsorted(well->max_cells) + 2 * LANES;
    Culture culture = {
        .well = well,
        .cells = {.count = (uint32_t)*count,
                  .at = calloc(places, sizeof(Spot)),
                  .push = calloc(places, sizeof(Spot)),
                  .width_um = well->width,
                  .height_um = well->height,
                  .um_per_x = (float)(well->width / ARENA_UNITS),
                  .um_per_y = (float)(well->height / ARENA_UNITS)},
        .contact = {.push_um = (float)(well->push_speed * well->time_step)},
        .random = {seed},
        .now = {.division_chance = 1},
        .is_dead = calloc(places, sizeof(bool)),
        .neighbours = calloc(places, sizeof(uint32_t)),
    };
    Cells *cells = &culture.cells;
    WellOutcome outcome = WELL_NO_MEMORY;
    if (strips_create(&culture.strips, places) && cells->at && cells->push && culture.is_dead &&
        culture.neighbours) {
        culture.noise = lanes_seeded(&culture.random);
        culture.clock = random_exponential(&culture.random);
        for (size_t cell = 0; cell < *count; cell++)
            cells->at[cell] = cells_offset(cells, (Spot){0, 0}, xy[2 * cell], xy[2 * cell + 1]);

        bool finished = *count < well->max_cells && run_phase(&culture, &well->phases[0], cost) &&
                        run_phase(&culture, &well->phases[1], cost);
        outcome = finished ? WELL_FINISHED : WELL_OVERGROWN;
        *count = cells->count;
        for (size_t cell = 0; cell < *count; cell++) {
            xy[2 * cell] = cells->at[cell].x * (well->width / ARENA_UNITS);
            xy[2 * cell + 1] = cells->at[cell].y * (well->height / ARENA_UNITS);
        }
    }
    strips_destroy(&culture.strips);
    free(cells->at);
    free(cells->push);
    free(culture.is_dead);
    free(culture.neighbours);
    return outcome;
}
