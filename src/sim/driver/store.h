/* The bytes behind device memory. A page that holds one word over and over takes no host memory. */
#ifndef VP_SIM_DRIVER_STORE_H
#define VP_SIM_DRIVER_STORE_H

#include <stdint.h>

struct sim_store {
    uint64_t size;
    uint32_t background;    /* what a page holds at first */
    struct sim_page *pages; /* NULL until the first write */
    unsigned char *file;    /* the mapping that replaces the pages once they are shared */
};

/* An offset into a store, or with no store a host address. */
struct sim_spot {
    struct sim_store *store;
    uint64_t at;
};

static inline struct sim_spot sim_host_spot(const void *pointer)
{
    return (struct sim_spot){.at = (uintptr_t)pointer};
}

/* The byte at an offset is byte (offset % 4) of the word. */
void sim_store_fill(struct sim_spot to, uint64_t size, uint32_t word);
void sim_store_copy(struct sim_spot to, struct sim_spot from, uint64_t size);

/* The word at an aligned spot, for atomic access. */
void *sim_store_word(struct sim_spot spot);

/* Moves the contents to a mapping of a file of zeros, which stays the caller's. */
void sim_store_move(struct sim_store *store, unsigned char *file);
void sim_store_clear(struct sim_store *store);

#endif
