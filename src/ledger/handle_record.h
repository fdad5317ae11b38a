/* What handles.c shares with kept_handles.c. */
#ifndef VP_LEDGER_HANDLE_RECORD_H
#define VP_LEDGER_HANDLE_RECORD_H

#include "base/table.h"
#include "ledger/handles.h"

/* The state of a reference that we hold in the program's place. */
enum cache_state {
    NOT_CACHED,
    IN_USE, /* the program still uses the handle */
    IDLE,
    TAKEN, /* being cleared */
    REFUSED,
    STRANDED,
};

struct vp_handle {
    uint64_t value;
    uint64_t size; /* 0 for an import, whose size the driver does not tell */
    struct vp_site *site;
    int device;
    bool imported;
    bool on_host;
    bool listed; /* false once its value belongs to a newer handle */
    int64_t references;
    int64_t mappings;
    int64_t unfinished_calls;
    int64_t bound; /* to so many living multicast objects */
    struct vp_binding *bindings;
    bool keepable;
    bool freed; /* its free has been counted */
    enum cache_state state;
    int64_t idle_since;
    unsigned char properties[VP_PROPERTY_BYTES];
    struct vp_handle *prev, *next; /* among its device's idle or refused ones */
    UT_hash_handle hh;
};

struct vp_mapping {
    struct vp_range range;
    struct vp_handle *handle;
    struct vp_mapping *next;
};

static inline bool vp_handle_is_alive(const struct vp_handle *handle)
{
    return handle->references || handle->mappings || handle->bound;
}

struct vp_handle *vp_handles_find(const struct vp_handles *handles, uint64_t value);

/* The first books nothing. */
void vp_handles_set_state(struct vp_handles *handles, struct vp_handle *handle,
                          enum cache_state state);
void vp_handles_book_state(struct vp_handles *handles, struct vp_handle *handle,
                           enum cache_state state, int64_t references, enum vp_cause cause);

void vp_handles_drop_if_dead(struct vp_handles *handles, struct vp_handle *handle);

#endif
