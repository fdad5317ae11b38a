#include "trace/sites.h"

#include "base/caches.h"
#include "base/hot.h"
#include "base/message.h"
#include "base/quantity.h"
#include "stack/memo.h"
#include "stack/python.h"

#include <alloca.h>
#include <stdlib.h>

#define BUCKET_BITS 16
/* About 100,000 sites of 60 frames. Layers that run the same lines share their sites. */
#define MOST_SITE_BYTES (64 * VP_MIB)

static struct vp_site stackless[VP_TRACE_DEVICES][VP_KINDS];
static _Atomic(struct vp_site *) buckets[1 << BUCKET_BITS];

void vp_sites_add_device(int device)
{
    for (int kind = 0; kind < VP_KINDS; kind++)
        stackless[device][kind] = (struct vp_site){.device = device, .kind = kind};
}

struct vp_site *vp_site_without_stack(int device, enum vp_kind kind)
{
    return &stackless[device][kind];
}

static size_t frame_bytes(const struct vp_site *site)
{
    return ((size_t)site->native_count + site->python_count) * sizeof *site->frames;
}

static struct vp_site *find(struct vp_site *site, const struct vp_site *wanted)
{
    for (; site; site = site->same_bucket) {
        if (site->hash == wanted->hash && site->device == wanted->device &&
            site->kind == wanted->kind && frame_bytes(site) == frame_bytes(wanted) &&
            memcmp(site->frames, wanted->frames, frame_bytes(wanted)) == 0)
            break;
    }
    return site;
}

/* The first module that is not CUDA's own decides. */
static const char *cache_of(const struct vp_site *site)
{
    for (size_t at = 0; at < site->native_count; at++) {
        const struct vp_native_frame *frame = site->frames[at];
        if (frame->module && !vp_module_is_cudas(frame->module->path))
            return vp_cache_of_module(frame->module->path);
    }
    return NULL;
}

static struct vp_site *copy_of(const struct vp_site *wanted)
{
    static atomic_size_t spent;
    size_t bytes = (sizeof *wanted + frame_bytes(wanted) + 63) / 64 * 64;
    if (spent > MOST_SITE_BYTES) {
        VP_WARN_ONCE("too many different stacks; later ones are traced without their frames");
        return NULL;
    }
    struct vp_site *site = aligned_alloc(_Alignof(struct vp_site), bytes);
    if (!site) {
        vp_warn_no_memory();
        return NULL;
    }
    spent += bytes;
    *site = *wanted;
    site->frames = memcpy(site + 1, wanted->frames, frame_bytes(wanted));
    site->cache = cache_of(site);
    return site;
}

static struct vp_site *intern(const struct vp_site *wanted)
{
    _Atomic(struct vp_site *) *bucket = &buckets[wanted->hash >> (64 - BUCKET_BITS)];
    struct vp_site *first = *bucket, *fresh = NULL, *found;
    while (!(found = find(first, wanted))) {
        if (!fresh && !(fresh = copy_of(wanted)))
            return vp_site_without_stack(wanted->device, wanted->kind);
        fresh->same_bucket = first;
        if (atomic_compare_exchange_strong(bucket, &first, fresh))
            return fresh;
    }
    free(fresh);
    return found;
}

VP_APART static struct vp_site *capture(int device, enum vp_kind kind, size_t most_native,
                                        const struct vp_site *caller, const struct vp_memo_key *key)
{
    /* No more than can be needed, since the stack may be a coroutine's: see stack/room.h. */
    size_t most_python = vp_python_is_found() ? VP_MOST_FRAMES : 0;
    void **frames = alloca((most_native + most_python + 1) * sizeof *frames);
    struct vp_site wanted = {device, kind, .frames = frames};
    struct vp_native_trail *trail = vp_memo_begin(key);
    wanted.native_count = (uint32_t)vp_native_walk(&key->from, frames, most_native, trail);
    void **python = frames + wanted.native_count;
    wanted.python_count = (uint32_t)vp_python_capture(python, most_python);
    bool lacks_frames = wanted.python_count != key->python_count;
    for (size_t at = 0; caller && at < caller->python_count && wanted.python_count < most_python;
         at++)
        python[wanted.python_count++] = caller->frames[caller->native_count + at];
    uint64_t hash = (uint64_t)device * VP_KINDS + kind;
    for (size_t at = 0; at < wanted.native_count + wanted.python_count; at++)
        hash = (hash << 7 | hash >> 57) + (uintptr_t)frames[at];
    wanted.hash = hash * UINT64_C(0x9e3779b97f4a7c15);
    struct vp_site *site = intern(&wanted);
    /* What a shortage has left out may be there the next time. */
    vp_memo_end(trail, key, lacks_frames || !site->frames ? NULL : site);
    return site;
}

VP_APART struct vp_site *vp_site_under(int device, enum vp_kind kind, size_t most_native,
                                       const struct vp_site *caller)
{
    struct vp_memo_key key = {.from = vp_native_start()};
    vp_memo_key_here(&key, VP_MOST_FRAMES, (uintptr_t)caller,
                     most_native << 32 | ((uint64_t)device * VP_KINDS + kind));
    struct vp_site *site = vp_memo_find(&key);
    return site ? site : capture(device, kind, most_native, caller, &key);
}

struct vp_site *vp_site_here(int device, enum vp_kind kind)
{
    return vp_site_under(device, kind, VP_MOST_FRAMES, NULL);
}
