#include "pace.h"

#include "basics.h"

/* These are set as high as benchmarks/law.py allows, with a margin. */
#define EVENT_SHARE 0.03     /* of the cells, that may divide or die in one round */
#define STRIDE_NOISE 0.33    /* per axis, in radii */
#define STRIDE_CONTACTS 0.06 /* per cell, beyond those that noise causes */
#define STRIDES_LEFT 40      /* strides shorten so that this many would still fit */
#define LEAP_ERROR 0.01      /* in the number of cells, over a whole phase */
#define LEAP_MIXING_UM2 6e4  /* spreading x time, left for plain steps after the last leap */
#define SKIP_ERROR 0.002     /* in the rate of division */
#define SKIP_MIXING_UM2 3.5e4
#define PRESSURE_MIXING 0.4 /* gaps between colonies close more slowly than pressure evens out */
#define LONGEST_SKIP 16
#define WEAKEST_PUSH 0.25 /* in radii */

/* How far a normal random walk overshoots a barrier, in standard deviations of a step: the
 * continuity correction of Broadie, Glasserman and Kou (1997). */
#define OVERSHOOT 0.5826

/* The fall in the chance to divide, per unit of density of cells placed at random. */
static double inhibiting_area(const Well *well)
{
    const double decay = well->inhibition_decay, disc = PI * well->radius * well->radius;
    return well->inhibition * exp(-2 * decay) * disc * (4 + (4 * decay + 2) / (decay * decay));
}

static double last_stride(const Progress *now)
{
    return now->last.moves == 1 ? now->last.noise_steps : 1;
}

static Pace stride(const Well *well, const Phase *phase, const Progress *now, double most_steps)
{
    const double variance = 2 * phase->diffusion * well->time_step, widest = STRIDE_NOISE * well->radius;
    double steps = least(most_steps, least(now->steps_left / STRIDES_LEFT, last_stride(now) + 1));
    steps = least(steps, widest * widest / variance);

    /* A growing colony makes room by chains of pushes, which get one link a stride. */
    const double by_noise = variance / (2 * well->push_speed * well->time_step * well->radius);
    const double by_pressure = now->contacts_per_cell / last_stride(now) - by_noise;
    if (by_pressure > 0)
        steps = least(steps, STRIDE_CONTACTS / by_pressure + 0.5);
    if (!(steps >= 2))
        return PLAIN_STEP;
    const uint32_t whole = (uint32_t)steps;
    return (Pace){.steps = whole,
                  .moves = 1,
                  .noise_steps = whole,
                  .extra_reach = OVERSHOOT * sqrt(2 * variance) * (sqrt(whole) - 1),
                  .pushed_share = 1 - 1.0 / whole};
}

static Pace leap(const Well *well, const Phase *phase, const Progress *now, double most_steps)
{
    const double diffusion = phase->diffusion, dt = well->time_step, reach = 2 * well->radius;
    /* The area that a cell keeps free of others: about the lesser of a soft and a hard core's. */
    const double soft = well->push_speed * PI * reach * reach * reach / (3 * diffusion);
    const double hard = PI * (reach + well->push_speed * dt) * (reach + well->push_speed * dt);
    const double kept_free = 1 / (1 / soft + 1 / hard);
    const double crowding = kept_free * now->cells / (well->width * well->height);
    const double order = crowding / (1 + crowding); /* of the spacing, which a leap destroys */
    const double spreading = diffusion * (1 + crowding);
    const double allowed = LEAP_ERROR / (1 + phase->division * dt * phase->steps);

    /* Sisters part faster with pushes than in a leap. */
    const double inhibiting = inhibiting_area(well);
    if (!(phase->division * (inhibiting + kept_free) * order / (2 * PI * diffusion) < allowed))
        return PLAIN_STEP;
    /* After a time t, the chance to divide is still too low by inhibiting x order / (8 pi spreading t). */
    const double moves = 2 + inhibiting * order / (8 * PI * spreading * dt * allowed);
    const double steps =
        least(now->steps_left - 20 * moves - LEAP_MIXING_UM2 * order / (spreading * dt), most_steps);
    if (!(steps >= moves + 1))
        return PLAIN_STEP;
    return (Pace){.steps = (uint32_t)steps,
                  .moves = (uint32_t)moves,
                  .noise_steps = (uint32_t)steps - (uint32_t)moves + 1,
                  .scatter = sqrt(2 * diffusion * dt * steps)}; /* or they would inhibit their mothers */
}

static Pace skip(const Well *well, const Phase *phase, const Progress *now, double most_steps)
{
    /* Contacts spread cells too, in proportion to the pressure that they exert. */
    const double contacts = now->contacts_per_cell / last_stride(now);
    const double by_pressure = 2 * contacts * well->push_speed * well->radius;
    const double spreading = phase->diffusion + by_pressure;
    const double mixing = phase->diffusion + PRESSURE_MIXING * by_pressure;
    /* A birth leaves a bump in the density. Each step skipped adds to the bumps not yet spread out,
     * which inhibit, and which show in the picture even where the cells are too small to inhibit. */
    const double turnover = phase->division * now->division_chance + phase->death;
    const double error_each = turnover * (inhibiting_area(well) + 100) / (2 * PI * spreading);
    double steps = least(1 + SKIP_ERROR / error_each, least(most_steps, LONGEST_SKIP));
    steps =
        least(steps, now->steps_left * least(well->time_step * mixing / SKIP_MIXING_UM2, 1.0 / STRIDES_LEFT));
    return steps >= 2 ? (Pace){.steps = (uint32_t)steps, .moves = 1, .noise_steps = 1} : PLAIN_STEP;
}

static Pace faster(Pace first, Pace second)
{
    return (uint64_t)second.steps * first.moves > (uint64_t)first.steps * second.moves ? second : first;
}

Pace pace_next(const Well *well, const Phase *phase, const Progress *now)
{
    /* The estimates assume that a few pushes undo an overlap. */
    if (!well->fast_forward || well->push_speed * well->time_step < WEAKEST_PUSH * well->radius)
        return PLAIN_STEP;
    const double most_steps = EVENT_SHARE / ((phase->division + phase->death) * well->time_step);
    const Pace in_one_move = faster(stride(well, phase, now, most_steps), skip(well, phase, now, most_steps));
    return faster(in_one_move, leap(well, phase, now, most_steps));
}
