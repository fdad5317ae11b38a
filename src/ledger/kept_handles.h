/* We can keep the program's last reference to a handle in its place. The handle is then idle once
 * its last mapping has gone. */
#ifndef VP_LEDGER_KEPT_HANDLES_H
#define VP_LEDGER_KEPT_HANDLES_H

#include "ledger/handles.h"

struct vp_handle_facts {
    uint64_t value, size;
    int device;
    bool in_use; /* by the program */
    int64_t idle_since;
};
struct vp_handle_facts vp_handle_facts(const struct vp_handle *handle);

/* For a new handle. The properties are VP_PROPERTY_BYTES that a reuse must match. */
void vp_handles_allow_keeping(struct vp_handles *handles, uint64_t value, const void *properties);

/* The handle, if a release of this value is one that could be kept. */
struct vp_handle *vp_handles_keepable(const struct vp_handles *handles, uint64_t value);
void vp_handles_keep(struct vp_handles *handles, struct vp_handle *handle);

/* The program is about to name a handle, or to share it, which bars it from being kept. These
 * return a handle whose reference must be released first, or NULL. The second moves the range past
 * it. */
struct vp_handle *vp_handles_expose(struct vp_handles *handles, uint64_t value, bool shares);
struct vp_handle *vp_handles_share_range(struct vp_handles *handles, uint64_t *base,
                                         uint64_t *size);

/* Whether the value is valid only through our reference. */
bool vp_handles_is_ours(const struct vp_handles *handles, uint64_t value);

/* The newest idle handle that matches, or NULL. Taking it hides it until it is reused, stranded or
 * returned. */
struct vp_handle *vp_handles_match(const struct vp_handles *handles, int device, uint64_t size,
                                   const void *properties);
void vp_handles_take(struct vp_handles *handles, struct vp_handle *handle);
void vp_handles_reuse(struct vp_handles *handles, struct vp_handle *handle, struct vp_site *site);
void vp_handles_strand(struct vp_handles *handles, struct vp_handle *handle);

enum vp_reclaim_outcome {
    VP_RECLAIM_DONE,
    VP_RECLAIM_LATER,
    VP_RECLAIM_NEVER
};
void vp_handles_begin_reclaim(struct vp_handles *handles, struct vp_handle *handle);
void vp_handles_finish_reclaim(struct vp_handles *handles, struct vp_handle *handle,
                               enum vp_reclaim_outcome outcome);

#endif
