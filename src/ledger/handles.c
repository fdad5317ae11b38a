#include "ledger/handles.h"

#include "ledger/handle_record.h"

#include <stdlib.h>

struct vp_binding {
    struct vp_handle *multicast, *memory;
    uint64_t offset, size;
    struct vp_binding *next;
};

struct vp_handle *vp_handles_find(const struct vp_handles *handles, uint64_t value)
{
    struct vp_handle *handle;
    HASH_FIND(hh, handles->by_value, &value, sizeof value, handle);
    return handle;
}

static void unlist(struct vp_handles *handles, struct vp_handle *handle)
{
    if (handle->listed && handles->by_value) {
        HASH_DELETE(hh, handles->by_value, handle);
        handle->listed = false;
    }
}

static struct vp_gauges share_of(const struct vp_handle *handle, uint64_t mapped)
{
    uint64_t owned = vp_handle_is_alive(handle) ? handle->size : 0;
    if (handle->on_host)
        return (struct vp_gauges){.pinned_host = owned};
    if (handle->state && !owned)
        return (struct vp_gauges){.owned = handle->size,
                                  .cached = handle->state < REFUSED ? handle->size : 0,
                                  .stranded = handle->state < REFUSED ? 0 : handle->size};
    return (struct vp_gauges){
        .live = owned, .owned = owned, .mapped = mapped, .imported = handle->imported ? mapped : 0};
}

void vp_handles_set_state(struct vp_handles *handles, struct vp_handle *handle,
                          enum cache_state state)
{
    struct vp_idle_handles *cache = &handles->by_device[handle->device];
    if (handle->state == IDLE) {
        DL_DELETE(cache->idle, handle);
        cache->idle_bytes -= handle->size;
    } else if (handle->state == REFUSED) {
        DL_DELETE(cache->refused, handle);
    }
    handle->state = state;
    if (state == IDLE) {
        DL_APPEND(cache->idle, handle);
        cache->idle_bytes += handle->size;
        handle->idle_since = handles->now();
    } else if (state == REFUSED) {
        DL_APPEND(cache->refused, handle);
    }
}

struct step {
    int64_t references, mappings, bound;
    int64_t mapped_bytes;
    bool moves;
    enum cache_state state;
    uint64_t mapped_at;
};

static void book(struct vp_handles *handles, struct vp_handle *handle, struct step step,
                 enum vp_cause cause)
{
    struct vp_change change = {
        .cause = handle->on_host && cause != VP_CAUSE_UNDO ? VP_CAUSE_OTHER : cause,
        .before = share_of(handle, step.mapped_bytes < 0 ? -step.mapped_bytes : 0)};
    change.site = handle->site;
    change.key = handle->value;
    change.mapped_at = step.mapped_at;
    handle->references += step.references;
    handle->mappings += step.mappings;
    handle->bound += step.bound;
    if (step.moves)
        vp_handles_set_state(handles, handle, step.state);
    else if (handle->state == IDLE && vp_handle_is_alive(handle))
        vp_handles_set_state(handles, handle,
                             IN_USE); /* a retain or a map was booked after a racing unmap */
    change.after = share_of(handle, step.mapped_bytes > 0 ? step.mapped_bytes : 0);
    if (handle->device != VP_NO_DEVICE)
        handles->book(handles->self, handle->device, &change);
}

void vp_handles_book_state(struct vp_handles *handles, struct vp_handle *handle,
                           enum cache_state state, int64_t references, enum vp_cause cause)
{
    book(handles, handle, (struct step){references, .moves = true, .state = state}, cause);
}

/* Adds references, and adds or removes one mapping of so many bytes at `base`. */
static void adjust_at(struct vp_handles *handles, struct vp_handle *handle, int64_t references,
                      int64_t mapped, uint64_t base, enum vp_cause cause)
{
    int64_t mappings = (mapped > 0) - (mapped < 0);
    bool was_alive = vp_handle_is_alive(handle);
    book(handles, handle,
         (struct step){references, mappings, .mapped_bytes = mapped, .mapped_at = base}, cause);
    for (struct vp_binding *binding = handle->bindings; binding; binding = binding->next) {
        struct step step = {.bound = vp_handle_is_alive(handle) - was_alive,
                            .mapped_bytes = mappings * (int64_t)binding->size};
        book(handles, binding->memory, step, cause);
    }
}

static void adjust(struct vp_handles *handles, struct vp_handle *handle, int64_t references,
                   enum vp_cause cause)
{
    adjust_at(handles, handle, references, 0, 0, cause);
}

/* A binding's record keeps that of its memory. */
static void drop_binding(struct vp_handles *handles, struct vp_binding *binding)
{
    binding->memory->unfinished_calls--;
    vp_handles_drop_if_dead(handles, binding->memory);
    free(binding);
}

void vp_handles_drop_if_dead(struct vp_handles *handles, struct vp_handle *handle)
{
    struct vp_binding *binding, *next;
    if (vp_handle_is_alive(handle) || handle->unfinished_calls)
        return;
    if (!handle->imported && !handle->freed)
        adjust(handles, handle, 0, VP_CAUSE_FREE);
    handle->freed = true;
    if (handle->state == IN_USE)
        vp_handles_set_state(handles, handle, IDLE);
    if (handle->state)
        return;
    LL_FOREACH_SAFE (handle->bindings, binding, next)
        drop_binding(handles, binding);
    unlist(handles, handle);
    free(handle);
}

static bool list_as(struct vp_handles *handles, struct vp_handle *handle, uint64_t value)
{
    struct vp_handle *older = vp_handles_find(handles, value);
    if (older == handle)
        return true;
    if (older) {
        /* The value has recurred, so whatever references it had are gone. */
        unlist(handles, older);
        older->keepable = false;
        if (older->state)
            vp_handles_book_state(handles, older, NOT_CACHED, 0, VP_CAUSE_OTHER);
        adjust(handles, older, -older->references, VP_CAUSE_OTHER);
        vp_handles_drop_if_dead(handles, older);
    }
    unlist(handles, handle);
    handle->value = value;
    HASH_ADD(hh, handles->by_value, value, sizeof value, handle);
    handle->listed = handle->hh.tbl != NULL;
    return handle->listed;
}

static bool add(struct vp_handles *handles, struct vp_handle model, enum vp_cause cause)
{
    struct vp_handle *handle = malloc(sizeof *handle);
    if (handle)
        *handle = model;
    if (!handle || !list_as(handles, handle, model.value)) {
        free(handle);
        return false;
    }
    adjust(handles, handle, 1, cause);
    return true;
}

bool vp_handles_create(struct vp_handles *handles, uint64_t value, int device, uint64_t size,
                       struct vp_site *site)
{
    return add(handles,
               (struct vp_handle){.value = value, .site = site, .size = size, .device = device},
               VP_CAUSE_DRIVER_ALLOC);
}

bool vp_handles_create_on_host(struct vp_handles *handles, uint64_t value, int charged_device,
                               uint64_t size, struct vp_site *site)
{
    struct vp_handle model = {.value = value, .site = site, .size = size, .device = charged_device};
    model.on_host = true;
    return add(handles, model, VP_CAUSE_OTHER);
}

bool vp_handles_import(struct vp_handles *handles, uint64_t value, int device, struct vp_site *site)
{
    struct vp_handle *known = vp_handles_find(handles, value);
    if (known && known->references) {
        adjust(handles, known, 1, VP_CAUSE_OTHER);
        return true;
    }
    return add(handles,
               (struct vp_handle){.value = value, .site = site, .device = device, .imported = true},
               VP_CAUSE_OTHER);
}

static void attach(struct vp_handles *handles, struct vp_mapping *mapping, enum vp_cause cause)
{
    vp_ranges_insert(&handles->mappings, &mapping->range);
    adjust_at(handles, mapping->handle, 0, (int64_t)mapping->range.size, mapping->range.base,
              cause);
}

bool vp_handles_map(struct vp_handles *handles, uint64_t value, uint64_t base, uint64_t size)
{
    /* Anything still booked at these addresses was unmapped out of our sight. */
    vp_handles_finish_unmap(handles, vp_handles_begin_unmap(handles, base, size), true);
    struct vp_handle *handle = vp_handles_find(handles, value);
    if (!handle || !size)
        return true;
    struct vp_mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return false;
    *mapping = (struct vp_mapping){.range = {.base = base, .size = size}, .handle = handle};
    attach(handles, mapping, VP_CAUSE_OTHER);
    return true;
}

bool vp_handles_retain(struct vp_handles *handles, uint64_t value, uint64_t address)
{
    struct vp_range *range = vp_ranges_overlap(&handles->mappings, address, 1);
    struct vp_handle *handle = range ? VP_CONTAINER(range, struct vp_mapping, range)->handle
                                     : vp_handles_find(handles, value);
    if (!handle)
        return true;
    if (!list_as(handles, handle, value))
        return false;
    adjust(handles, handle, 1, VP_CAUSE_OTHER);
    return true;
}

struct vp_handle *vp_handles_begin_release(struct vp_handles *handles, uint64_t value)
{
    struct vp_handle *handle = vp_handles_find(handles, value);
    if (!handle || !handle->references)
        return NULL;
    handle->unfinished_calls++;
    adjust(handles, handle, -1, VP_CAUSE_OTHER);
    return handle;
}

void vp_handles_finish_release(struct vp_handles *handles, struct vp_handle *handle, bool done)
{
    if (!handle)
        return;
    handle->unfinished_calls--;
    if (!done && handle->listed)
        adjust(handles, handle, 1, VP_CAUSE_UNDO);
    vp_handles_drop_if_dead(handles, handle);
}

struct vp_mapping *vp_handles_begin_unmap(struct vp_handles *handles, uint64_t base, uint64_t size)
{
    struct vp_mapping *list = NULL;
    struct vp_range *range;
    while ((range = vp_ranges_overlap(&handles->mappings, base, size))) {
        struct vp_mapping *mapping = VP_CONTAINER(range, struct vp_mapping, range);
        vp_ranges_remove(&handles->mappings, range);
        mapping->handle->unfinished_calls++;
        adjust_at(handles, mapping->handle, 0, -(int64_t)range->size, range->base, VP_CAUSE_OTHER);
        LL_PREPEND(list, mapping);
    }
    return list;
}

void vp_handles_finish_unmap(struct vp_handles *handles, struct vp_mapping *list, bool done)
{
    struct vp_mapping *mapping, *next;
    LL_FOREACH_SAFE (list, mapping, next) {
        struct vp_handle *handle = mapping->handle;
        handle->unfinished_calls--;
        if (done || vp_ranges_overlap(&handles->mappings, mapping->range.base, mapping->range.size))
            free(mapping);
        else
            attach(handles, mapping, VP_CAUSE_UNDO);
        vp_handles_drop_if_dead(handles, handle);
    }
}

static void count_binding(struct vp_handles *handles, const struct vp_binding *binding,
                          int64_t sign, enum vp_cause cause)
{
    struct step step = {.bound = sign * vp_handle_is_alive(binding->multicast),
                        .mapped_bytes =
                            sign * binding->multicast->mappings * (int64_t)binding->size};
    book(handles, binding->memory, step, cause);
}

static bool bind(struct vp_handles *handles, struct vp_binding model)
{
    if (!model.multicast || !model.memory || model.multicast->device != VP_NO_DEVICE ||
        model.memory->device == VP_NO_DEVICE)
        return true;
    struct vp_binding *binding = malloc(sizeof *binding);
    if (!binding)
        return false;
    *binding = model;
    binding->memory->unfinished_calls++;
    LL_PREPEND(model.multicast->bindings, binding);
    count_binding(handles, binding, 1, VP_CAUSE_OTHER);
    return true;
}

bool vp_handles_bind(struct vp_handles *handles, uint64_t multicast, uint64_t offset,
                     uint64_t memory, uint64_t size)
{
    return bind(handles, (struct vp_binding){vp_handles_find(handles, multicast),
                                             vp_handles_find(handles, memory), offset, size, NULL});
}

bool vp_handles_bind_range(struct vp_handles *handles, uint64_t multicast, uint64_t offset,
                           uint64_t base, uint64_t size)
{
    bool booked = true;
    struct vp_range *range;
    for (uint64_t at = base;
         (range = vp_ranges_overlap(&handles->mappings, at, base + size - at));) {
        uint64_t start = vp_max(at, range->base);
        at = vp_min(base + size, range->base + range->size);
        struct vp_handle *memory = VP_CONTAINER(range, struct vp_mapping, range)->handle;
        booked &= bind(handles, (struct vp_binding){vp_handles_find(handles, multicast), memory,
                                                    offset + start - base, at - start, NULL});
    }
    return booked;
}

struct vp_binding *vp_handles_begin_unbind(struct vp_handles *handles, uint64_t multicast,
                                           int device, uint64_t offset, uint64_t size)
{
    struct vp_handle *handle = vp_handles_find(handles, multicast);
    struct vp_binding *list = NULL, *binding, *next;
    if (!handle)
        return NULL;
    LL_FOREACH_SAFE (handle->bindings, binding, next) {
        if (binding->memory->device != device || binding->offset - offset >= size)
            continue;
        LL_DELETE(handle->bindings, binding);
        LL_PREPEND(list, binding);
        handle->unfinished_calls++;
        count_binding(handles, binding, -1, VP_CAUSE_OTHER);
    }
    return list;
}

void vp_handles_finish_unbind(struct vp_handles *handles, struct vp_binding *list, bool done)
{
    struct vp_binding *binding, *next;
    LL_FOREACH_SAFE (list, binding, next) {
        struct vp_handle *multicast = binding->multicast;
        if (done) {
            drop_binding(handles, binding);
        } else {
            LL_PREPEND(multicast->bindings, binding);
            count_binding(handles, binding, 1, VP_CAUSE_UNDO);
        }
        multicast->unfinished_calls--;
        vp_handles_drop_if_dead(handles, multicast);
    }
}
