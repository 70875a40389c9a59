#include "contacts.h"

/* Work goes in batches through short branch-free loops: whether two cells touch is a coin toss
 * that no branch predictor wins. */
#define BATCH 256

typedef struct {
    uint32_t first[BATCH], second[BATCH];
    uint64_t contacts;
} Pairs;

/* Bit 16 l + k says that entry `first + l` may touch the one `furthest - k` places after it. */
typedef struct {
    uint64_t bits;
    uint32_t first, furthest;
} Suspects;

static void push_pairs(Cells *cells, Pairs *pairs, size_t count, Contact contact)
{
    const Spot *restrict at = cells->at;
    Spot *restrict push = cells->push;
    Spot gap[BATCH];
    for (size_t pair = 0; pair < count; pair++) {
        Spot a = at[pairs->first[pair]], b = at[pairs->second[pair]];
        gap[pair] = (Spot){a.x - b.x, a.y - b.y};
    }
    const size_t padded = (count + 7) / 8 * 8;
    for (size_t pair = count; pair < padded; pair++)
        gap[pair] = (Spot){0, 0};

    const float um_per_x = cells->um_per_x, um_per_y = cells->um_per_y;
    const float push_x = contact.push_um / um_per_x, push_y = contact.push_um / um_per_y;
    uint32_t contacts = 0;
    for (size_t pair = 0; pair < padded; pair++) {
        float x = gap_um(gap[pair].x, 0, um_per_x), y = gap_um(gap[pair].y, 0, um_per_y);
        float square = x * x + y * y;
        /* Cells on the very same spot have no direction to part in: x and y are 0. */
        uint32_t touching = 0u - (uint32_t)((square < contact.reach_um * contact.reach_um) & (square > 0));
        float inverse = float_of(bits_of(1 / sqrtf(square)) & touching);
        gap[pair].x = (uint32_t)(int32_t)(x * inverse * push_x);
        gap[pair].y = (uint32_t)(int32_t)(y * inverse * push_y);
        contacts -= touching;
    }
    pairs->contacts += contacts;

    for (size_t pair = 0; pair < count; pair++) {
        Spot *a = &push[pairs->first[pair]], *b = &push[pairs->second[pair]], apart = gap[pair];
        *a = (Spot){a->x + apart.x, a->y + apart.y};
        *b = (Spot){b->x - apart.x, b->y - apart.y};
    }
}

/* `queue` is a ring: a word goes back in until all its bits are taken. */
static void push_suspects(Cells *cells, const Strips *strips, Suspects *queue, size_t tail, Pairs *pairs,
                          Contact contact)
{
    const Strips index = *strips;
    const uint32_t entries = strips->entries;
    for (size_t head = 0; head < tail;) {
        size_t count = 0;
        for (; head < tail && count < BATCH; head++) {
            Suspects word = queue[head % BATCH];
            uint32_t bit = (uint32_t)__builtin_ctzll(word.bits);
            uint32_t entry = word.first + bit / WINDOW, other = entry + word.furthest - bit % WINDOW;
            word.bits &= word.bits - 1;
            queue[tail % BATCH] = word;
            tail += word.bits != 0;

            uint32_t a = strips_cell(&index, entry), b = strips_cell(&index, other);
            pairs->first[count] = a & ~GHOST;
            pairs->second[count] = b & ~GHOST;
            count += (other < entries) & !(a & b & GHOST); /* two ghosts meet in their own strip */
        }
        push_pairs(cells, pairs, count, contact);
    }
}

static inline int16_t high_square(int16_t value)
{
    return (int16_t)((value * value) >> 16);
}

/* Compare LANES entries with the WINDOW that follow each from `skip` on. Says whether any of them
 * may have contacts further on. */
static inline bool compare_window(const Strips *strips, size_t first, size_t skip, uint16_t *restrict near)
{
    const int16_t *restrict x = strips->x + first, *restrict y = strips->y + first;
    const int16_t limit = (int16_t)((strips->reach * strips->reach >> 16) + 1);
    const uint16_t slack = (uint16_t)strips->bin_width, span = (uint16_t)(strips->reach + 2 * slack);
    uint16_t nearest = UINT16_MAX;
#pragma GCC unroll 1
    for (size_t lane = 0; lane < LANES; lane++) {
        uint16_t bits = 0;
#pragma GCC unroll 16
        for (size_t ahead = 1; ahead <= WINDOW; ahead++) {
            int16_t dx = (int16_t)(x[lane + skip + ahead] - x[lane]);
            int16_t dy = (int16_t)(y[lane + skip + ahead] - y[lane]);
            bits = (uint16_t)(2 * bits + ((int16_t)(high_square(dx) + high_square(dy)) < limit));
        }
        near[lane] = bits;
        uint16_t last = (uint16_t)(x[lane + skip + WINDOW] - x[lane] + slack);
        nearest = last < nearest ? last : nearest;
    }
    return nearest <= span;
}

uint64_t contacts_push_all(Cells *cells, const Strips *strips, Contact contact)
{
    enum { PER_WORD = 64 / WINDOW, WORDS = LANES / PER_WORD };
    Suspects queue[BATCH];
    Pairs pairs;
    pairs.contacts = 0;
    size_t queued = 0;
    for (uint32_t first = 0; first < strips->entries; first += LANES) {
        bool further = true;
        for (uint32_t skip = 0; further && first + skip < strips->entries; skip += WINDOW) {
            union {
                uint16_t lanes[LANES];
                uint64_t words[WORDS]; /* x86-64 and Arm are little-endian */
            } near;
            further = compare_window(strips, first, skip, near.lanes);
            for (uint32_t word = 0; word < WORDS; word++) {
                queue[queued] = (Suspects){near.words[word], first + word * PER_WORD, skip + WINDOW};
                queued += near.words[word] != 0;
            }
            if (queued + WORDS > BATCH) {
                push_suspects(cells, strips, queue, queued, &pairs, contact);
                queued = 0;
            }
        }
    }
    push_suspects(cells, strips, queue, queued, &pairs, contact);
    return pairs.contacts;
}

void contacts_push_one(Cells *cells, uint32_t cell, const uint32_t *others, uint32_t count, Contact contact)
{
    Pairs pairs;
    pairs.contacts = 0;
    for (uint32_t done = 0; done < count;) {
        size_t batch = 0;
        for (; done < count && batch < BATCH; batch++) {
            pairs.first[batch] = cell;
            pairs.second[batch] = others[done++];
        }
        push_pairs(cells, &pairs, batch, contact);
    }
}
