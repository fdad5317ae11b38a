/* What the leak judge knows of one stack, shared by the files that gather and weigh it. */
#ifndef VP_ANALYZE_TENSORS_LEAKS_SITE_H
#define VP_ANALYZE_TENSORS_LEAKS_SITE_H

#include "analyze/model/tensor_events.h"

#include <uthash.h>

#define VP_FEWEST_REPEATS 8
#define VP_SMALLEST_BLOCK 512

/* What a stack is in the middle of, as far as its frames tell. */
enum vp_errand {
    VP_ERRAND_NONE,
    VP_ERRAND_FORWARD,     /* a call of a model */
    VP_ERRAND_BUILD_MODEL, /* a constructor, a move to the device, or reading weights */
    VP_ERRAND_BUILD_OTHER, /* a comprehension, a loader, or an optimizer's step */
    VP_ERRAND_PRINT
};

/* How far a device has come. This is the judge's only clock. */
struct vp_odometer {
    int64_t passes, allocs, frees;
    int64_t forward_allocs, build_allocs; /* among `allocs` */
    int64_t live, live_in_model;          /* tensors, now */
    int64_t live_after_pass;
};

/* What may mark a new turn of a loop, from the best evidence to the worst. */
enum vp_loop_turn {
    VP_TURN_ENTRY,  /* into the stack's region, after an allocation elsewhere */
    VP_TURN_RETURN, /* to the stack that opened the region, if a loop does nothing but call a model
                     */
    VP_TURN_ALLOC,  /* of the stack itself, if a loop has no other */
    VP_TURNS
};

/* The last time that a stack's count of live tensors rose to some number. */
struct vp_rise {
    struct vp_odometer at; /* just before */
    int64_t turns[VP_TURNS];
};

/* Code that one turn of a loop enters once: a call of a model from one place, all code that builds,
 * or else a single stack. */
struct vp_region {
    const void *key;
    const struct vp_leak_site *opener;
    int64_t entries, returns;
    UT_hash_handle hh;
};

enum vp_repeat {
    VP_NO_REPEAT, /* so no leak */
    VP_BY_PASS,
    VP_BY_TURN,  /* of a loop without backward passes */
    VP_BY_SIZE,  /* one tensor was replaced by ever larger ones */
    VP_BY_WINDOW /* of a long run's levels */
};

struct vp_leak_verdict {
    enum vp_repeat repeat;
    int64_t repeats; /* in which it grew */
    int64_t bytes, count;
    bool is_bare; /* the loop did nothing but allocate and keep */
};

struct vp_leak_site {
    const struct vp_stack *stack;
    enum vp_errand errand;
    struct vp_region *region;
    int64_t count, bytes; /* live now */
    int64_t allocs;
    int64_t first_alloc, last_alloc; /* by the device's count */

    /* A staircase, with one rise for each tensor above `base`, as of the last allocation. Frees
     * take rises off it only at the next allocation, so those at exit erase nothing. */
    struct vp_rise *rises;
    size_t rise_count, capacity;
    int64_t base, top_bytes;
    int64_t fell_at; /* the device's allocations when half of the staircase had gone, or -1 */

    int64_t highest; /* count, ever */
    struct vp_odometer highest_at;

    /* The most tensors that it has freed before allocating again, and the last such drop of
     * about that depth. */
    int64_t deepest_drop, crest; /* the highest count since that drop */
    struct vp_drop {
        int64_t to_count, to_bytes, freed_bytes;
    } drop;

    /* Of the sizes of its tensors. */
    struct vp_sizes {
        int64_t largest, records, record_at;
        int64_t vectors;          /* how many were tiny beside the largest */
        int64_t streak;           /* records since it last let go of a tensor that large */
        int64_t first_peak_bytes; /* the device's, early in the streak */
    } sizes;

    struct vp_leak_verdict at_error, by_levels;
    struct vp_odometer error_at;
    double error_s; /* of `at_error`, or else of the last error that it held its tensors through */
    bool met_error, levels_fell;
    UT_hash_handle hh;
};

/* What the device had at an error. */
struct vp_leak_error {
    const struct vp_stack *asker;
    int64_t requested_bytes, live_bytes;
    int64_t growing_temporary_bytes; /* from vp_leak_growing_temporaries */
};

static inline int64_t vp_leak_top(const struct vp_leak_site *site)
{
    return site->base + (int64_t)site->rise_count;
}

enum vp_errand vp_errand_of(const struct vp_stack *stack, size_t *outermost_call);

/* Whether its tensors have been piling up until `now`, which is the end or an error. */
struct vp_leak_verdict vp_leak_judge_pile(const struct vp_leak_site *site,
                                          const struct vp_odometer *now, bool is_error);

/* Whether a pile that grew by turns was gathered in order to be used. */
bool vp_leak_was_used(const struct vp_leak_site *sites, const struct vp_leak_site *pile,
                      struct vp_leak_verdict verdict);

/* The size of the largest temporary that keeps getting larger, or 0. */
int64_t vp_leak_growing_temporaries(const struct vp_leak_site *sites);

/* Whether it ran into the error with one tensor that it kept replacing by a larger one. */
struct vp_leak_verdict vp_leak_judge_size(const struct vp_leak_site *site,
                                          const struct vp_leak_error *error);

/* Whether its level rose through a long run. */
struct vp_leak_verdict vp_leak_judge_levels(const struct vp_stack_levels *levels, size_t windows);
bool vp_leak_levels_fell(const struct vp_stack_levels *levels, size_t windows);

/* The bytes that stay, without what its last repeat would have freed. */
int64_t vp_leak_kept_bytes(const struct vp_leak_site *site, bool is_error);

#endif
