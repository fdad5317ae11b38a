/* Writes a device's tensor books as a state. Call it inside the stream. */
#ifndef VP_TRACE_TENSOR_STATE_H
#define VP_TRACE_TENSOR_STATE_H

#include "trace/tensor_books.h"

struct vp_state_order {
    int device;
    struct vp_tensor_books *books;
    enum vp_tensor_state_kind kind;
    bool is_recent;    /* it goes in the open chapter, and has no levels */
    uint64_t room;     /* about how many bytes it may take. Small tensors are grouped to fit */
    uint64_t *written; /* grows by the bytes that it took */
};

/* A vp_put_fn for a `struct vp_state_order`. */
bool vp_tensor_state_put(const void *order);

/* Ends the encoder's record, in the open chapter or else in the segment. */
bool vp_tensor_record_put(enum vp_record_type type, bool is_recent);

/* The site's id. For a segment it is defined first, and 0 means that there was no room. */
uint32_t vp_tensor_site_id(struct vp_site *site, bool is_recent);

#endif
