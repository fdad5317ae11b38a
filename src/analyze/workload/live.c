#include "analyze/workload/live.h"

#include <stdlib.h>
#include <uthash.h>

struct vp_live {
    struct vp_live_key key;
    uint32_t buffer;
    UT_hash_handle hh;
};

static struct vp_live *find(struct vp_live *live, struct vp_live_key key)
{
    struct vp_live *entry;
    HASH_FIND(hh, live, &key, sizeof key, entry);
    return entry;
}

uint32_t vp_live_find(struct vp_live *live, struct vp_live_key key)
{
    const struct vp_live *entry = find(live, key);
    return entry ? entry->buffer : VP_NEVER;
}

uint32_t vp_live_take(struct vp_live **live, struct vp_live_key key)
{
    struct vp_live *entry = find(*live, key);
    if (!entry)
        return VP_NEVER;
    uint32_t buffer = entry->buffer;
    HASH_DEL(*live, entry);
    free(entry);
    return buffer;
}

void vp_live_add(struct vp_live **live, struct vp_live_key key, uint32_t buffer)
{
    struct vp_live *entry = vp_model_allocate(sizeof *entry);
    entry->key = key;
    entry->buffer = buffer;
    HASH_ADD(hh, *live, key, sizeof key, entry);
}

void vp_live_clear(struct vp_live **live)
{
    struct vp_live *entry = *live;
    HASH_CLEAR(hh, *live);
    for (struct vp_live *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}
