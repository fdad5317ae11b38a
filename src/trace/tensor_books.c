#include "trace/tensor_books.h"

#include "base/clock.h"
#include "base/hot.h"

#include <stdlib.h>

#define FIRST_WINDOW (250 * VP_MS)
#define LEAST_CAPACITY 64

static size_t home_of(const struct vp_range_table *table, uint64_t address)
{
    return (address ^ address >> 21) * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (table->capacity - 1);
}

static size_t after(const struct vp_range_table *table, size_t slot)
{
    return (slot + 1) & (table->capacity - 1);
}

static struct vp_booked_range *empty_slot_for(const struct vp_range_table *table, uint64_t address)
{
    size_t slot = home_of(table, address);
    while (table->slots[slot].bytes)
        slot = after(table, slot);
    return &table->slots[slot];
}

static struct vp_booked_range *find(const struct vp_range_table *table, uint64_t address)
{
    if (!table->count)
        return NULL;
    size_t slot = home_of(table, address);
    while (table->slots[slot].bytes && table->slots[slot].address != address)
        slot = after(table, slot);
    return table->slots[slot].bytes ? &table->slots[slot] : NULL;
}

const struct vp_booked_range *vp_range_table_next(const struct vp_range_table *table,
                                                  const struct vp_booked_range *last)
{
    for (size_t slot = last ? (size_t)(last - table->slots) + 1 : 0; slot < table->capacity;
         slot++) {
        if (table->slots[slot].bytes)
            return &table->slots[slot];
    }
    return NULL;
}

VP_RARE static bool resize(struct vp_range_table *table, size_t capacity)
{
    size_t bytes = capacity * sizeof *table->slots;
    struct vp_range_table resized = {aligned_alloc(64, bytes), capacity, table->count};
    if (!resized.slots)
        return false;
    memset(resized.slots, 0, bytes);
    VP_EACH_RANGE (range, table)
        *empty_slot_for(&resized, range->address) = *range;
    free(table->slots);
    *table = resized;
    return true;
}

/* Gives the slot for the caller to fill, or NULL. */
static inline struct vp_booked_range *insert(struct vp_range_table *table, uint64_t address)
{
    if (table->count >= table->capacity / 2 &&
        !resize(table, vp_max(2 * table->capacity, LEAST_CAPACITY)))
        return NULL;
    table->count++;
    return empty_slot_for(table, address);
}

/* Those behind it move up, if their search would stop at the gap. */
static void erase(struct vp_range_table *table, struct vp_booked_range *range)
{
    size_t gap = (size_t)(range - table->slots), mask = table->capacity - 1;
    for (size_t slot = after(table, gap); table->slots[slot].bytes; slot = after(table, slot)) {
        if (((slot - home_of(table, table->slots[slot].address)) & mask) >= ((slot - gap) & mask)) {
            table->slots[gap] = table->slots[slot];
            gap = slot;
        }
    }
    table->slots[gap].bytes = 0;
    /* A state goes through every slot. */
    if (--table->count < table->capacity / 32 && table->capacity > LEAST_CAPACITY)
        resize(table, table->capacity / 2);
}

VP_RARE static bool add_site(struct vp_tensor_books *books, struct vp_site *site)
{
    site->tensors = calloc(1, sizeof *site->tensors);
    if (!site->tensors)
        return false;
    site->tensors->site = site;
    site->tensors->next = books->sites;
    books->sites = site->tensors;
    return true;
}

static void raise_peak(struct vp_tensor_books *books, int64_t now)
{
    books->peak_rises++;
    books->peak_bytes = books->bytes;
    books->reserved_at_peak_bytes = books->reserved_bytes;
    books->peak_time = now;
    books->peak_progress = books->progress;
    books->freed_count = 0;
}

bool vp_tensor_books_add(struct vp_tensor_books *books, struct vp_site *site, uint64_t address,
                         uint64_t bytes, int64_t now)
{
    if (!site->tensors && !add_site(books, site))
        return false;
    struct vp_booked_range *slot = insert(&books->tensors, address);
    if (!slot)
        return false;
    *slot =
        (struct vp_booked_range){address, bytes, site, books->peak_rises, books->progress, false};
    site->tensors_now.bytes += bytes;
    site->tensors_now.count++;
    books->bytes += bytes;
    if (books->bytes > books->peak_bytes)
        raise_peak(books, now);
    return true;
}

struct vp_booked_range *vp_tensor_books_find(const struct vp_tensor_books *books, uint64_t address)
{
    return find(&books->tensors, address);
}

void vp_tensor_books_expect(const struct vp_tensor_books *books, uint64_t address)
{
    if (books->tensors.slots)
        __builtin_prefetch(&books->tensors.slots[home_of(&books->tensors, address)], 1);
}

static struct vp_held least_of(struct vp_held a, struct vp_held b)
{
    return (struct vp_held){vp_min(a.bytes, b.bytes), vp_min(a.count, b.count)};
}

VP_RARE static bool note_freed(struct vp_tensor_books *books, const struct vp_booked_range *tensor)
{
    if (books->freed_count == books->freed_capacity) {
        size_t capacity = vp_max(2 * books->freed_capacity, LEAST_CAPACITY);
        struct vp_freed_tensor *grown = realloc(books->freed_since_peak, capacity * sizeof *grown);
        if (!grown)
            return false;
        books->freed_since_peak = grown;
        books->freed_capacity = capacity;
    }
    books->freed_since_peak[books->freed_count++] =
        (struct vp_freed_tensor){*tensor, books->progress};
    return true;
}

bool vp_tensor_books_remove(struct vp_tensor_books *books, struct vp_booked_range *tensor)
{
    struct vp_site *site = tensor->site;
    books->bytes -= tensor->bytes;
    site->tensors_now.bytes -= tensor->bytes;
    site->tensors_now.count--;
    site->tensors_floor = least_of(site->tensors_floor, site->tensors_now);
    bool is_booked = !vp_was_at_peak(books, tensor) || note_freed(books, tensor);
    erase(&books->tensors, tensor);
    return is_booked;
}

bool vp_tensor_books_add_segment(struct vp_tensor_books *books, uint64_t address, uint64_t bytes,
                                 bool is_expandable)
{
    struct vp_booked_range *slot = insert(&books->segments, address);
    if (slot)
        *slot = (struct vp_booked_range){address, bytes, .is_expandable = is_expandable};
    return slot;
}

void vp_tensor_books_remove_segment(struct vp_tensor_books *books, uint64_t address)
{
    struct vp_booked_range *segment = find(&books->segments, address);
    if (segment)
        erase(&books->segments, segment);
}

static void double_windows(struct vp_tensor_books *books)
{
    for (struct vp_site_tensors *own = books->sites; own; own = own->next) {
        for (size_t at = 0; own->levels && at < VP_MOST_LEVELS; at++)
            own->levels[at] = at < VP_MOST_LEVELS / 2
                                  ? least_of(own->levels[2 * at], own->levels[2 * at + 1])
                                  : (struct vp_held){0};
    }
    books->window_count /= 2;
    books->window_ns *= 2;
}

VP_RARE static void close_window(struct vp_tensor_books *books)
{
    for (struct vp_site_tensors *own = books->sites; own; own = own->next) {
        struct vp_site *site = own->site;
        if (site->tensors_floor.bytes && !own->levels)
            own->levels = calloc(VP_MOST_LEVELS, sizeof *own->levels);
        if (own->levels)
            own->levels[books->window_count] = site->tensors_floor;
        site->tensors_floor = site->tensors_now;
    }
    if (++books->window_count == VP_MOST_LEVELS)
        double_windows(books);
}

void vp_tensor_books_advance(struct vp_tensor_books *books, int64_t now)
{
    if (!books->window_ns)
        books->window_ns = FIRST_WINDOW;
    while (now >= (int64_t)(books->window_count + 1) * books->window_ns)
        close_window(books);
}
