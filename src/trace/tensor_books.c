#include "trace/tensor_books.h"

#include "base/clock.h"
#include "base/hot.h"

#include <stdlib.h>

#define FIRST_WINDOW (250 * VP_MS)

/* Records are reused, since a step makes and frees thousands. */
static struct vp_booked_range *spare;

static struct vp_booked_range *insert(struct vp_booked_range **table, uint64_t address,
                                      uint64_t bytes)
{
    struct vp_booked_range *range = spare ? spare : malloc(sizeof *range);
    if (!range)
        return NULL;
    spare = spare ? spare->next : NULL;
    range->address = address;
    range->bytes = bytes;
    range->site = NULL;
    range->is_expandable = false;
    HASH_ADD(hh, *table, address, sizeof address, range);
    if (range->hh.tbl)
        return range;
    LL_PREPEND(spare, range);
    return NULL;
}

VP_RARE static bool add_site(struct vp_tensor_books *books, struct vp_site *site)
{
    site->tensors = calloc(1, sizeof *site->tensors);
    if (!site->tensors)
        return false;
    site->tensors->site = site;
    LL_PREPEND(books->sites, site->tensors);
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
    while (books->freed_since_peak) {
        struct vp_booked_range *tensor = books->freed_since_peak;
        books->freed_since_peak = tensor->next;
        LL_PREPEND(spare, tensor);
    }
}

bool vp_tensor_books_add(struct vp_tensor_books *books, struct vp_site *site, uint64_t address,
                         uint64_t bytes, int64_t now)
{
    if (!site->tensors && !add_site(books, site))
        return false;
    struct vp_booked_range *tensor = insert(&books->tensors, address, bytes);
    if (!tensor)
        return false;
    tensor->site = site;
    tensor->peaks_before = books->peak_rises;
    tensor->born = books->progress;
    site->tensors->now.bytes += bytes;
    site->tensors->now.count++;
    books->bytes += bytes;
    if (books->bytes > books->peak_bytes)
        raise_peak(books, now);
    return true;
}

struct vp_booked_range *vp_tensor_books_find(const struct vp_tensor_books *books, uint64_t address)
{
    struct vp_booked_range *tensor;
    HASH_FIND(hh, books->tensors, &address, sizeof address, tensor);
    return tensor;
}

static struct vp_held least_of(struct vp_held a, struct vp_held b)
{
    return (struct vp_held){vp_min(a.bytes, b.bytes), vp_min(a.count, b.count)};
}

void vp_tensor_books_remove(struct vp_tensor_books *books, struct vp_booked_range *tensor)
{
    struct vp_site_tensors *own = tensor->site->tensors;
    HASH_DELETE(hh, books->tensors, tensor);
    books->bytes -= tensor->bytes;
    own->now.bytes -= tensor->bytes;
    own->now.count--;
    own->floor = least_of(own->floor, own->now);
    tensor->died = books->progress;
    books->freed_count += vp_was_at_peak(books, tensor);
    if (vp_was_at_peak(books, tensor))
        LL_PREPEND(books->freed_since_peak, tensor);
    else
        LL_PREPEND(spare, tensor);
}

bool vp_tensor_books_add_segment(struct vp_tensor_books *books, uint64_t address, uint64_t bytes,
                                 bool is_expandable)
{
    struct vp_booked_range *segment = insert(&books->segments, address, bytes);
    if (segment)
        segment->is_expandable = is_expandable;
    return segment;
}

void vp_tensor_books_remove_segment(struct vp_tensor_books *books, uint64_t address)
{
    struct vp_booked_range *segment;
    HASH_FIND(hh, books->segments, &address, sizeof address, segment);
    if (segment) {
        HASH_DELETE(hh, books->segments, segment);
        LL_PREPEND(spare, segment);
    }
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
        if (own->floor.bytes && !own->levels)
            own->levels = calloc(VP_MOST_LEVELS, sizeof *own->levels);
        if (own->levels)
            own->levels[books->window_count] = own->floor;
        own->floor = own->now;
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
