/* Makes a pooled block look, to the program's questions, as it would without the pool. */
#ifndef VP_RUNTIME_ALLOC_POINTERS_H
#define VP_RUNTIME_ALLOC_POINTERS_H

#include "runtime/core/context.h"

struct vp_pointer {
    CUdeviceptr ask; /* the address to put to the driver */
    size_t size;     /* as the program asked; 0 if the driver's own answer is right */

    /* What the driver cannot know of a suballocated block. The base is 0 for any other. */
    CUdeviceptr base;
    CUcontext context;
    uint64_t buffer_id;
    bool syncs_memops;
};

/* What a call attaches to a block, that only a real free undoes. */
enum vp_escape {
    VP_ESCAPE_NONE,
    VP_ESCAPE_IDENTITY, /* an id, a flag or a legacy IPC handle */
    VP_ESCAPE_PAGES     /* another device is to reach its physical memory */
};

/* A block that escapes is never reused. A suballocated one has an identity of its own, and escapes
 * only by its pages. */
struct vp_pointer vp_pointer_find(CUdeviceptr address, enum vp_escape escape);

/* Every suballocated block in the range escapes by its pages. */
void vp_range_exported(CUdeviceptr address, uint64_t bytes);

/* For a suballocated block. A mapping cannot have the flag, so its whole context gets it. */
CUresult vp_pointer_sync_memops(CUdeviceptr address, bool syncs);

/* Whether a range starts in an idle block, or runs past the end of a suballocated one. The
 * driver would refuse it if it knew. */
bool vp_range_is_pools(CUdeviceptr address, uint64_t bytes);

enum vp_escape vp_attribute_escape(CUpointer_attribute attribute);

/* Corrects the driver's answer. */
void vp_pointer_amend(struct vp_pointer pointer, CUpointer_attribute attribute, void *answer);

/* Whether a blocking copy or memset in this root context must be followed by our own wait. */
bool vp_must_wait_after_memops(const struct vp_context *context);

vp_context_listener vp_pointers_end_context;

#endif
