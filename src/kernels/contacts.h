/* The pushes between cells that touch. */
#ifndef GLIOFIT_CONTACTS_H
#define GLIOFIT_CONTACTS_H

#include "strips.h"

typedef struct {
    float reach_um; /* centres nearer than this touch */
    float push_um;  /* and each is moved this far from the other */
} Contact;

/* Add every contact's pushes to cells->push. `strips` must be sorted for this reach. Returns the
 * number of contacts. */
uint64_t contacts_push_all(Cells *cells, const Strips *strips, Contact contact);

/* The same for the contacts of one cell with `others`. A negative push takes them back exactly. */
void contacts_push_one(Cells *cells, uint32_t cell, const uint32_t *others, uint32_t count, Contact contact);

#endif
