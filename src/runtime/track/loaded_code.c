#include "runtime/track/loaded_code.h"

#include "runtime/core/call_site.h"

#include <stdlib.h>

#define MOST_HANDLES 131072
#define MOST_TRACED 32

struct loader {
    uint64_t key; /* its site's address */
    struct vp_site *site;
    uint64_t bytes, count;
    UT_hash_handle hh;
};

struct handle {
    uint64_t key;
    struct handle *whole; /* itself, for a module or library that was loaded */
    struct handle *parts, *prev, *next;

    /* Of a whole. */
    struct loader *loader;
    const struct vp_context *context;
    uint64_t generation, bytes;
    UT_hash_handle hh;
};

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_CODE);
static struct handle *handles;
static struct loader *loaders;

static struct handle *find(const void *address)
{
    uint64_t key = (uintptr_t)address;
    struct handle *handle;
    HASH_FIND(hh, handles, &key, sizeof key, handle);
    return handle;
}

static void discard(struct handle *handle)
{
    HASH_DEL(handles, handle); /* NOLINT(clang-analyzer-core.NullDereference): it is in there */
    free(handle);
}

static void forget(struct handle *handle)
{
    if (!handle)
        return;
    if (handle->whole != handle)
        DL_DELETE(handle->whole->parts, handle);
    for (struct handle *part = handle->parts, *next; part; part = next) {
        next = part->next;
        discard(part);
    }
    discard(handle);
}

/* NULL if there is no room. */
static struct handle *insert(const void *address)
{
    struct handle *handle = HASH_COUNT(handles) < MOST_HANDLES ? calloc(1, sizeof *handle) : NULL;
    if (!handle)
        return NULL;
    handle->key = (uintptr_t)address;
    HASH_ADD(hh, handles, key, sizeof handle->key, handle);
    if (handle->hh.tbl)
        return handle;
    free(handle);
    return NULL;
}

static struct loader *loader_of(struct vp_site *site)
{
    uint64_t key = (uintptr_t)site;
    struct loader *loader;
    HASH_FIND(hh, loaders, &key, sizeof key, loader);
    if (loader || !(loader = calloc(1, sizeof *loader)))
        return loader;
    loader->key = key;
    loader->site = site;
    HASH_ADD(hh, loaders, key, sizeof key, loader);
    if (loader->hh.tbl)
        return loader;
    free(loader);
    return NULL;
}

void vp_loaded_code_add(const struct vp_context *context, const void *address)
{
    struct vp_site *site = context ? vp_call_site_on(context->device, VP_KIND_NONE) : NULL;
    if (!site)
        return;
    vp_lock(&lock);
    forget(find(address));
    struct loader *loader = loader_of(site);
    struct handle *handle = loader ? insert(address) : NULL;
    if (handle) {
        handle->whole = handle;
        handle->loader = loader;
    }
    vp_unlock(&lock);
}

void vp_loaded_code_link(const void *part, const void *whole)
{
    if (!vp_tracing)
        return;
    vp_lock(&lock);
    struct handle *above = find(whole), *known = find(part);
    struct handle *root = above ? above->whole : NULL;
    if (root && !(known && known->whole == root)) {
        forget(known);
        struct handle *handle = insert(part);
        if (handle) {
            handle->whole = root;
            DL_APPEND(root->parts, handle);
        }
    }
    vp_unlock(&lock);
}

/* A context takes its code along when it ends. */
static bool is_loaded(const struct handle *whole)
{
    return whole->context && whole->generation == vp_context_generation(whole->context);
}

static bool charge_if_known(const struct vp_context *context, const void *address, uint64_t bytes)
{
    vp_lock(&lock);
    const struct handle *handle = find(address);
    struct handle *whole = handle ? handle->whole : NULL;
    if (whole && !is_loaded(whole)) {
        whole->context = context;
        whole->generation = vp_context_generation(context);
        whole->bytes = 0;
    }
    if (whole && whole->context == context)
        whole->bytes += bytes;
    vp_unlock(&lock);
    return whole;
}

void vp_loaded_code_charge(const struct vp_context *context, const void *address, uint64_t bytes)
{
    if (!vp_tracing || !context || !bytes || charge_if_known(context, address, bytes))
        return;
    /* It was loaded before any context, or out of our sight, so its first user stands for it. */
    vp_loaded_code_add(context, address);
    charge_if_known(context, address, bytes);
}

void vp_loaded_code_remove(const void *address)
{
    if (!vp_tracing)
        return;
    vp_lock(&lock);
    forget(find(address));
    vp_unlock(&lock);
}

static struct loader *largest_loader(void)
{
    struct loader *largest = NULL;
    for (struct loader *loader = loaders; loader; loader = loader->hh.next) {
        if (loader->bytes > (largest ? largest->bytes : 0))
            largest = loader;
    }
    return largest;
}

void vp_loaded_code_trace(struct vp_device *device, uint64_t number)
{
    vp_lock(&lock);
    for (struct loader *loader = loaders; loader; loader = loader->hh.next)
        loader->bytes = loader->count = 0;
    for (const struct handle *handle = handles; handle; handle = handle->hh.next) {
        if (is_loaded(handle) && handle->context->device == device &&
            handle->loader->site->device == device->facts.ordinal) {
            handle->loader->bytes += handle->bytes;
            handle->loader->count++;
        }
    }
    struct loader *loader;
    for (int traced = 0; traced < MOST_TRACED && (loader = largest_loader()); traced++) {
        vp_trace_oom_code(loader->site, number, loader->bytes, loader->count);
        loader->bytes = 0;
    }
    vp_unlock(&lock);
}
