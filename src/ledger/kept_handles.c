#include "ledger/kept_handles.h"

#include "ledger/handle_record.h"

#include <string.h>

struct vp_handle_facts vp_handle_facts(const struct vp_handle *handle)
{
    return (struct vp_handle_facts){handle->value, handle->size, handle->device,
                                    vp_handle_is_alive(handle), handle->idle_since};
}

void vp_handles_allow_keeping(struct vp_handles *handles, uint64_t value, const void *properties)
{
    struct vp_handle *handle = vp_handles_find(handles, value);
    if (handle && (unsigned)handle->device < VP_HANDLE_DEVICES) {
        handle->keepable = true;
        memcpy(handle->properties, properties, sizeof handle->properties);
    }
}

struct vp_handle *vp_handles_keepable(const struct vp_handles *handles, uint64_t value)
{
    struct vp_handle *handle = vp_handles_find(handles, value);
    return handle && handle->keepable && handle->references == 1 && !handle->state ? handle : NULL;
}

void vp_handles_keep(struct vp_handles *handles, struct vp_handle *handle)
{
    vp_handles_book_state(handles, handle, IN_USE, -1, VP_CAUSE_OTHER);
    vp_handles_drop_if_dead(handles, handle);
}

static struct vp_handle *expose(struct vp_handle *handle, bool shares)
{
    if (!handle || !vp_handle_is_alive(handle) || (handle->references && !shares))
        return NULL;
    handle->keepable = false;
    return handle->state == IN_USE ? handle : NULL;
}

struct vp_handle *vp_handles_expose(struct vp_handles *handles, uint64_t value, bool shares)
{
    return expose(vp_handles_find(handles, value), shares);
}

struct vp_handle *vp_handles_share_range(struct vp_handles *handles, uint64_t *base, uint64_t *size)
{
    struct vp_handle *kept = NULL;
    struct vp_range *range;
    while (!kept && *size && (range = vp_ranges_overlap(&handles->mappings, *base, *size))) {
        *size = vp_excess(*size, range->base + range->size - *base);
        *base = range->base + range->size;
        kept = expose(VP_CONTAINER(range, struct vp_mapping, range)->handle, true);
    }
    return kept;
}

bool vp_handles_is_ours(const struct vp_handles *handles, uint64_t value)
{
    const struct vp_handle *handle = vp_handles_find(handles, value);
    return handle && handle->state && !handle->references;
}

struct vp_handle *vp_handles_match(const struct vp_handles *handles, int device, uint64_t size,
                                   const void *properties)
{
    struct vp_handle *oldest = handles->by_device[device].idle;
    for (struct vp_handle *handle = oldest; handle;) {
        handle = handle->prev; /* the oldest's is the newest */
        if (handle->size == size && !memcmp(handle->properties, properties, VP_PROPERTY_BYTES))
            return handle;
        if (handle == oldest)
            break;
    }
    return NULL;
}

void vp_handles_take(struct vp_handles *handles, struct vp_handle *handle)
{
    handle->unfinished_calls++;
    vp_handles_set_state(handles, handle, TAKEN);
}

void vp_handles_reuse(struct vp_handles *handles, struct vp_handle *handle, struct vp_site *site)
{
    handle->unfinished_calls--;
    handle->site = site;
    handle->freed = false;
    vp_handles_book_state(handles, handle, NOT_CACHED, 1, VP_CAUSE_POOL_HIT);
}

void vp_handles_strand(struct vp_handles *handles, struct vp_handle *handle)
{
    handle->unfinished_calls--;
    vp_handles_book_state(handles, handle, STRANDED, 0, VP_CAUSE_OTHER);
}

void vp_handles_begin_reclaim(struct vp_handles *handles, struct vp_handle *handle)
{
    handle->unfinished_calls += handle->state != TAKEN;
    handle->keepable = false;
    vp_handles_book_state(handles, handle, NOT_CACHED, 0, VP_CAUSE_OTHER);
}

void vp_handles_finish_reclaim(struct vp_handles *handles, struct vp_handle *handle,
                               enum vp_reclaim_outcome outcome)
{
    handle->unfinished_calls--;
    if (outcome != VP_RECLAIM_DONE && handle->listed)
        vp_handles_book_state(handles, handle, outcome == VP_RECLAIM_LATER ? REFUSED : STRANDED, 0,
                              VP_CAUSE_UNDO);
    vp_handles_drop_if_dead(handles, handle);
}
