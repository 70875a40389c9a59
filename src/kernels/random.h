/* Random numbers: one scalar stream for rare events, and LANES streams side by side for noise. */
#ifndef GLIOFIT_RANDOM_H
#define GLIOFIT_RANDOM_H

#include "basics.h"

typedef struct {
    uint64_t state;
} Random;

/* SplitMix64 (Steele, Lea and Flood 2014). */
static inline uint64_t random_bits(Random *random)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

/* Uniform, and never 0 or 1. */
static inline double random_uniform(Random *random)
{
    return ((double)(random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

static inline double random_exponential(Random *random)
{
    return -log(random_uniform(random));
}

static inline uint32_t random_below(Random *random, uint32_t limit)
{
    return (uint32_t)(random_uniform(random) * limit);
}

typedef struct {
    uint32_t a[LANES], b[LANES], c[LANES], d[LANES];
} Lanes;

static inline Lanes lanes_seeded(Random *random)
{
    Lanes lanes;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t first = random_bits(random), second = random_bits(random);
        lanes.a[lane] = (uint32_t)first;
        lanes.b[lane] = (uint32_t)(first >> 32);
        lanes.c[lane] = (uint32_t)second;
        lanes.d[lane] = (uint32_t)(second >> 32);
    }
    return lanes;
}

/* xoshiro128+ (Blackman and Vigna 2021). Its lowest bits are its weakest. */
static inline uint32_t lane_bits(Lanes *lanes, size_t lane)
{
    uint32_t a = lanes->a[lane], b = lanes->b[lane], c = lanes->c[lane], d = lanes->d[lane];
    lanes->a[lane] = a ^ b ^ d;
    lanes->b[lane] = b ^ a ^ c;
    lanes->c[lane] = c ^ a ^ (b << 9);
    lanes->d[lane] = (b ^ d) << 11 | (b ^ d) >> 21;
    return a + d;
}

/* Two independent standard normals, by Box and Muller's method, are normal_radius(bits) times
 * normal_direction(bits). The polynomials are least-squares fits. */

/* From the low 20 bits, so it reaches 5.4. Its log2 is good to 1.3e-4. */
static inline float normal_radius(uint32_t bits)
{
    uint32_t odd = bits_of((float)(int32_t)((bits & 0xfffffu) * 2 + 1));
    float octaves = (float)(int32_t)(147 - (odd >> 23));
    float t = float_of((odd & 0x7fffffu) | 0x3f800000u) - 1;
    float bend = t * (0.43837933f + t * (-0.23750133f + t * 0.08065316f));
    return sqrtf(1.38629436f * (octaves + (1 - t) * (1 - bend)));
}

typedef struct {
    float x, y;
} Direction;

/* From the high 12 bits, good to 6e-4. */
static inline Direction normal_direction(uint32_t bits)
{
    float turn = (float)(int32_t)(((bits << 1) & 0xffe00000u) | 0x100000u) * 0x1p-31f; /* in quarters */
    float square = turn * turn;
    float sine = turn * (1.57031688f + square * (-0.64210032f + square * 0.07185036f));
    float cosine = 0.99939626f + square * (-1.22273962f + square * 0.22393193f);
    return (Direction){float_of(bits_of(cosine) ^ (bits & 0x80000000u)), sine};
}

#endif
