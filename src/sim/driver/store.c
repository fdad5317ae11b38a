#include "sim/driver/store.h"

#include "sim/driver/sim.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE (64 * VP_KIB)

struct sim_page {
    unsigned char *bytes;
    uint32_t change; /* without bytes, it repeats the background XOR this */
};

static bool is_paged(struct sim_spot spot)
{
    return spot.store && !spot.store->file;
}

static uint64_t page_size(struct sim_spot spot)
{
    return SIM_MIN(PAGE, spot.store->size - spot.at / PAGE * PAGE);
}

/* How much of `size` lies side by side in the host's memory. */
static uint64_t in_one_piece(struct sim_spot spot, uint64_t size)
{
    return is_paged(spot) ? SIM_MIN(size, PAGE - spot.at % PAGE) : size;
}

static struct sim_page *page_at(struct sim_spot spot)
{
    struct sim_store *store = spot.store;
    if (!store->pages)
        store->pages = sim_new(sim_round_up(store->size, PAGE) / PAGE * sizeof *store->pages);
    return &store->pages[spot.at / PAGE];
}

static bool repeats(struct sim_spot spot, uint32_t *word)
{
    if (!is_paged(spot))
        return false;
    const struct sim_page *page = spot.store->pages ? page_at(spot) : NULL;
    *word = spot.store->background ^ (page ? page->change : 0);
    return !page || !page->bytes;
}

static void write_words(unsigned char *bytes, uint64_t offset, uint64_t size, uint32_t word)
{
    uint64_t done = SIM_MIN(size, sizeof word);
    for (uint64_t i = 0; i < done; i++)
        bytes[i] = (unsigned char)(word >> (offset + i) % 4 * 8);
    for (; done < size; done *= 2)
        memcpy(bytes + done, bytes, SIM_MIN(done, size - done));
}

static unsigned char *bytes_at(struct sim_spot spot)
{
    if (!is_paged(spot))
        return spot.store ? spot.store->file + spot.at : (unsigned char *)spot.at;
    struct sim_page *page = page_at(spot);
    if (!page->bytes) {
        page->bytes = sim_resize(NULL, page_size(spot));
        write_words(page->bytes, 0, page_size(spot), spot.store->background ^ page->change);
    }
    return page->bytes + spot.at % PAGE;
}

void *sim_store_word(struct sim_spot spot)
{
    return bytes_at(spot);
}

static void fill_page(struct sim_spot to, uint64_t size, uint32_t word)
{
    uint32_t present;
    if (repeats(to, &present) && present == word)
        return;
    if (size < page_size(to)) {
        write_words(bytes_at(to), to.at, size, word);
        return;
    }
    struct sim_page *page = page_at(to);
    free(page->bytes);
    *page = (struct sim_page){.change = word ^ to.store->background};
}

/* Zeroes the whole pages of a shared file by making a hole of them. */
static bool punch(struct sim_spot to, uint64_t size)
{
    uint64_t head = sim_round_up(to.at, PAGE) - to.at;
    if (size < head + PAGE)
        return false;
    uint64_t hole = (size - head) / PAGE * PAGE;
    unsigned char *bytes = bytes_at(to);
    if (madvise(bytes + head, hole, MADV_REMOVE))
        return false;
    memset(bytes, 0, head);
    memset(bytes + head + hole, 0, size - head - hole);
    return true;
}

void sim_store_fill(struct sim_spot to, uint64_t size, uint32_t word)
{
    if (!is_paged(to)) {
        if (!to.store || word || !punch(to, size))
            write_words(bytes_at(to), to.at, size, word);
        return;
    }
    if (!to.store->pages && word == to.store->background)
        return;
    for (uint64_t step; size; size -= step, to.at += step) {
        step = in_one_piece(to, size);
        fill_page(to, step, word);
    }
}

/* So that pages which have been to the host and back take no more memory than before. */
static bool brings_repeating_page(struct sim_spot to, struct sim_spot from, uint64_t size)
{
    if (!is_paged(to) || size != PAGE)
        return false;
    const unsigned char *bytes = bytes_at(from);
    return memcmp(bytes, bytes + sizeof(uint32_t), size - sizeof(uint32_t)) == 0;
}

void sim_store_copy(struct sim_spot to, struct sim_spot from, uint64_t size)
{
    for (uint64_t step; size; size -= step, to.at += step, from.at += step) {
        step = in_one_piece(from, in_one_piece(to, size));
        uint32_t word;
        if (repeats(from, &word)) {
            uint64_t doubled = (uint64_t)word << 32 | word;
            sim_store_fill(to, step, (uint32_t)(doubled >> (from.at - to.at) % 4 * 8));
        } else if (brings_repeating_page(to, from, step)) {
            memcpy(&word, bytes_at(from), sizeof word); /* little-endian, as every CUDA host is */
            fill_page(to, step, word);
        } else {
            memmove(bytes_at(to), bytes_at(from), step);
        }
    }
}

void sim_store_move(struct sim_store *store, unsigned char *file)
{
    for (struct sim_spot from = {store, 0}; from.at < store->size; from.at += PAGE) {
        uint32_t word = 0;
        if (!repeats(from, &word) || word)
            sim_store_copy(sim_host_spot(file + from.at), from, page_size(from));
    }
    sim_store_clear(store);
    store->file = file;
}

void sim_store_clear(struct sim_store *store)
{
    for (uint64_t at = 0; store->pages && at < store->size; at += PAGE)
        free(store->pages[at / PAGE].bytes);
    free(store->pages);
    store->pages = NULL;
}
