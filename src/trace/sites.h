/* A site is one stack's use of one kind of memory on one device. Sites are never freed. */
#ifndef VP_TRACE_SITES_H
#define VP_TRACE_SITES_H

#include "trace/books.h"
#include "trace/format.h"

/* An event of a tensor touches only the first cache line. */
struct vp_site {
    _Alignas(64) int device;
    enum vp_kind kind;
    uint32_t native_count, python_count;

    /* The writer's, under its lock. */
    uint64_t note;
    struct vp_site_tensors *tensors;           /* of a tensor's site, once it has had one */
    struct vp_held tensors_now, tensors_floor; /* the second is the least in the open window */
    struct vp_stake stake;
    struct vp_site *next_used;
    bool is_used;

    const char *cache; /* as vp_cache_of_module names the code that asked; else NULL */
    void **frames;     /* the native ones, then Python's */
    uint64_t hash;
    struct vp_site *same_bucket;
};

void vp_sites_add_device(int device);

/* The calling thread's. Hold no lock. Where that cannot be had, it gives the one below. */
struct vp_site *vp_site_here(int device, enum vp_kind kind);

/* The same with at most so many native frames. The Python frames of `caller`, if given, follow this
 * thread's own: they are those of the thread that waits for it. */
struct vp_site *vp_site_under(int device, enum vp_kind kind, size_t most_native,
                              const struct vp_site *caller);

struct vp_site *vp_site_without_stack(int device, enum vp_kind kind);

#endif
