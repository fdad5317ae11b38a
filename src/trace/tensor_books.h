/* What the writer keeps of one device's tensors, so that a reader can begin at any state: those
 * that live, those that lived at the peak, the cache's segments, and each site's level over the
 * whole run. An event takes constant time, amortized. The caller locks. */
#ifndef VP_TRACE_TENSOR_BOOKS_H
#define VP_TRACE_TENSOR_BOOKS_H

#include "trace/sites.h"

/* A tensor, or a segment, which has no site. It fills one cache line. */
struct vp_booked_range {
    uint64_t address, bytes;
    struct vp_site *site;
    uint64_t peaks_before; /* how many times the peak had risen when it was made */
    struct vp_progress born;
    bool is_expandable;
};

struct vp_freed_tensor {
    struct vp_booked_range range;
    struct vp_progress died;
};

/* By address, with linear probing. A slot of 0 bytes is empty. The program's own work empties the
 * processor's caches between events, so an event's cost is the number of lines that it touches. */
struct vp_range_table {
    struct vp_booked_range *slots;
    size_t capacity, count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares a variable */
#define VP_EACH_RANGE(range, table)                                                                \
    for (const struct vp_booked_range *range = vp_range_table_next(table, NULL); range;            \
         range = vp_range_table_next(table, range))
/* NOLINTEND(bugprone-macro-parentheses) */

const struct vp_booked_range *vp_range_table_next(const struct vp_range_table *table,
                                                  const struct vp_booked_range *last);

/* Tensors of one site that a state lists as one. */
struct vp_tensor_group {
    struct vp_held held;
    const struct vp_booked_range *first; /* to be made */
};

struct vp_site_tensors {
    struct vp_site *site;
    struct vp_site_tensors *next;
    struct vp_held *levels;           /* the floors of closed windows; NULL while all are 0 */
    struct vp_tensor_group groups[3]; /* scratch for a state, by the entry's flags */
};

/* Starts zeroed. */
struct vp_tensor_books {
    _Alignas(64) uint64_t sequence; /* events so far */
    struct vp_progress progress;
    uint64_t bytes, reserved_bytes, peak_reserved_bytes;
    struct vp_range_table tensors, segments;

    uint64_t peak_rises, peak_bytes, reserved_at_peak_bytes;
    int64_t peak_time;
    struct vp_progress peak_progress;
    struct vp_freed_tensor *freed_since_peak; /* of those that lived at it */
    uint64_t freed_count, freed_capacity;

    struct vp_site_tensors *sites;
    int64_t window_ns;
    size_t window_count;
};

static inline bool vp_was_at_peak(const struct vp_tensor_books *books,
                                  const struct vp_booked_range *tensor)
{
    return tensor->peaks_before < books->peak_rises;
}

/* So many does a state have to go through, however few bytes it takes. */
static inline uint64_t vp_tensor_books_count(const struct vp_tensor_books *books)
{
    return books->tensors.count + books->freed_count;
}

/* These return false if memory ran out. The bytes are not 0. */
bool vp_tensor_books_add(struct vp_tensor_books *books, struct vp_site *site, uint64_t address,
                         uint64_t bytes, int64_t now);
bool vp_tensor_books_add_segment(struct vp_tensor_books *books, uint64_t address, uint64_t bytes,
                                 bool is_expandable);
bool vp_tensor_books_remove(struct vp_tensor_books *books, struct vp_booked_range *tensor);

/* Valid until the next tensor is added or removed. Only those two must not run meanwhile. */
struct vp_booked_range *vp_tensor_books_find(const struct vp_tensor_books *books, uint64_t address);

/* Starts to load the line that an addition will need. It needs no more than a search does. */
void vp_tensor_books_expect(const struct vp_tensor_books *books, uint64_t address);

void vp_tensor_books_remove_segment(struct vp_tensor_books *books, uint64_t address);

/* Closes the windows that have ended by now. Call it before each change. */
void vp_tensor_books_advance(struct vp_tensor_books *books, int64_t now);

#endif
