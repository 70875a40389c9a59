/* Small things that every kernel uses.
 *
 * Vector code is plain loops that the compiler vectorises. It uses only integer arithmetic and
 * correctly rounded float operations, so every CPU gives the same bits. */
#ifndef GLIOFIT_BASICS_H
#define GLIOFIT_BASICS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES 16 /* the logical vector width; part of the random stream's definition */
#define PI 3.14159265358979323846

static inline size_t padded(size_t count)
{
    return (count + LANES - 1) / LANES * LANES;
}

/* Unlike fmin, a single instruction. */
static inline double least(double a, double b)
{
    return a < b ? a : b;
}

static inline bool within(double value, double low, double high)
{
    return low <= value && value <= high; /* false for NaN */
}

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
