/* What the code behind a stack did, as evidence for findings. Sites that read as the same stack,
 * such as two calls on one line, share their totals. */
#ifndef VP_ANALYZE_HISTORY_SITE_TOTALS_H
#define VP_ANALYZE_HISTORY_SITE_TOTALS_H

#include "analyze/model/holders.h"
#include "trace/books.h"

#include <uthash.h>

#define VP_GROWTH_TIMES 16

struct vp_history;
struct vp_past_site;

/* A moment on a device, with its allocations and frees so far. */
struct vp_instant {
    double time_s;
    uint64_t allocs, frees;
};

/* The steps by which a call site came to hold more blocks and more bytes than ever before. */
struct vp_site_growth {
    struct vp_held highest; /* these three first, since events use them most */
    bool has_fallen;        /* below three quarters of the highest */
    struct vp_instant fall;
    uint64_t steps, steps_after_frees;
    struct vp_instant first, last;
    double times_s[VP_GROWTH_TIMES]; /* of every `stride`th step */
    uint64_t stride;
};

/* A stretch of time during which some of a call site's handles were mapped nowhere. */
struct vp_unmapped_time {
    double start_s, length_s;
    uint64_t least_bytes; /* 0 outside one */
};

/* Totals form trees. A leaf is one stack, and its parent all that differ from it only inside their
 * place, or by recursion. Further up they share fewer and fewer callers, and at the root the place
 * alone.
 *
 * Most totals have one child, and so equal it. Events pass over those: their `now` and `growth` are
 * copied from below when they get a second child, and in vp_site_totals_advance. */
struct vp_site_totals {
    /* Every event uses the members as far as `growth`, so they lie together. */
    uint64_t allocs, hits, frees, allocated_bytes, mapped_bytes; /* of leaves alone */
    struct vp_site_totals_key {
        struct vp_past_device *device;
        struct vp_site_totals *parent;
        const void *name;  /* the model's, so equal ones are the same */
        const char *cache; /* as its stacks have it */
        uint32_t kind, level;
    } key;
    struct vp_site_totals *fork; /* the nearest above that has several children */
    struct vp_held now;
    struct vp_site_growth growth;

    struct vp_site_totals *only_child;
    bool has_children;
    const struct vp_stack *stack; /* NULL unless it is a leaf */
    bool is_one_call;             /* it is a leaf's parent */

    /* Of leaves alone. */
    uint64_t ooms;
    uint64_t calls, call_bytes; /* stalled frees, or copies of pageable memory */
    double call_s;
    struct vp_unmapped_time unmapped, longest_unmapped;

    /* For leaks.c. */
    struct vp_site_verdict {
        const char *ending; /* NULL unless it is reported as a leak */
        bool ran_out;
        const struct vp_site_totals *example; /* the leaf that grew most often */
        uint64_t stacks;                      /* the leaves that grew */
        struct vp_leaks_below {
            uint64_t count, steps, bytes, first_alloc;
        } below;
    } verdict;
    UT_hash_handle hh; /* parents come before their children */
};

/* The site's leaf. From then on its stake counts there, so tell of each change to it. */
struct vp_site_totals *vp_site_totals_of(struct vp_history *history, struct vp_past_site *site);

/* Takes the site's stake out again, before its stake or its stack is replaced. */
void vp_site_totals_leave(struct vp_past_site *site);

/* After the site's stake has changed from `before`. The bytes are those of vp_held_bytes. */
void vp_site_totals_change(const struct vp_past_site *site, const struct vp_stake *before,
                           enum vp_cause cause, uint64_t risen_bytes, uint64_t fallen_bytes,
                           double time_s);

/* Notes what is held at that time: after a snapshot, and at the end. */
void vp_site_totals_advance(struct vp_history *history, double time_s);

void vp_site_totals_free(struct vp_history *history);

#endif
