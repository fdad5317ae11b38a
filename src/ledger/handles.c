#include "ledger/handles.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* The state of a reference that we hold in the program's place. */
enum hold {
    NO_HOLD,
    HELD, /* the program still uses the handle */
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
    int64_t unsettled;
    int64_t bound; /* to so many living multicast objects */
    struct vp_binding *bindings;
    bool keepable;
    bool freed; /* its free has been counted */
    enum hold hold;
    int64_t idle_since;
    unsigned char properties[VP_PROPERTY_BYTES];
    struct vp_handle *prev, *next; /* on a shelf */
    UT_hash_handle hh;
};

struct vp_binding {
    struct vp_handle *multicast, *memory;
    uint64_t offset, size;
    struct vp_binding *next;
};

struct vp_mapping {
    struct vp_range range;
    struct vp_handle *handle;
    struct vp_mapping *next;
};

static struct vp_handle *find(const struct vp_handles *handles, uint64_t value)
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

static bool is_alive(const struct vp_handle *handle)
{
    return handle->references || handle->mappings || handle->bound;
}

static struct vp_gauges share_of(const struct vp_handle *handle, uint64_t mapped)
{
    uint64_t owned = is_alive(handle) ? handle->size : 0;
    if (handle->on_host)
        return (struct vp_gauges){.pinned_host = owned};
    if (handle->hold && !owned)
        return (struct vp_gauges){.owned = handle->size,
                                  .cached = handle->hold < REFUSED ? handle->size : 0,
                                  .slack = handle->hold < REFUSED ? 0 : handle->size};
    return (struct vp_gauges){
        .live = owned, .owned = owned, .mapped = mapped, .imported = handle->imported ? mapped : 0};
}

static void move(struct vp_handles *handles, struct vp_handle *handle, enum hold hold)
{
    struct vp_shelf *shelf = &handles->shelves[handle->device];
    if (handle->hold == IDLE) {
        DL_DELETE(shelf->idle, handle);
        shelf->idle_bytes -= handle->size;
    } else if (handle->hold == REFUSED) {
        DL_DELETE(shelf->refused, handle);
    }
    handle->hold = hold;
    if (hold == IDLE) {
        DL_APPEND(shelf->idle, handle);
        shelf->idle_bytes += handle->size;
        handle->idle_since = handles->now();
    } else if (hold == REFUSED) {
        DL_APPEND(shelf->refused, handle);
    }
}

struct step {
    int64_t references, mappings, bound;
    int64_t mapped_bytes;
    bool moves;
    enum hold hold;
};

static void book(struct vp_handles *handles, struct vp_handle *handle, struct step step,
                 enum vp_cause cause)
{
    struct vp_change change = {
        .cause = handle->on_host && cause != VP_CAUSE_UNDO ? VP_CAUSE_OTHER : cause,
        .before = share_of(handle, step.mapped_bytes < 0 ? -step.mapped_bytes : 0)};
    change.site = handle->site;
    change.key = handle->value;
    handle->references += step.references;
    handle->mappings += step.mappings;
    handle->bound += step.bound;
    if (step.moves)
        move(handles, handle, step.hold);
    else if (handle->hold == IDLE && is_alive(handle))
        move(handles, handle, HELD); /* a retain or a map was booked after a racing unmap */
    change.after = share_of(handle, step.mapped_bytes > 0 ? step.mapped_bytes : 0);
    if (handle->device != VP_NO_DEVICE)
        handles->book(handles->self, handle->device, &change);
}

static void change_hold(struct vp_handles *handles, struct vp_handle *handle, enum hold hold,
                        int64_t references, enum vp_cause cause)
{
    book(handles, handle, (struct step){references, .moves = true, .hold = hold}, cause);
}

/* Adds references, and adds or removes one mapping of so many bytes. */
static void adjust(struct vp_handles *handles, struct vp_handle *handle, int64_t references,
                   int64_t mapped, enum vp_cause cause)
{
    int64_t mappings = (mapped > 0) - (mapped < 0);
    bool was_alive = is_alive(handle);
    book(handles, handle, (struct step){references, mappings, .mapped_bytes = mapped}, cause);
    for (struct vp_binding *binding = handle->bindings; binding; binding = binding->next) {
        struct step step = {.bound = is_alive(handle) - was_alive,
                            .mapped_bytes = mappings * (int64_t)binding->size};
        book(handles, binding->memory, step, cause);
    }
}

static void drop_if_dead(struct vp_handles *handles, struct vp_handle *handle);

/* A binding's record keeps that of its memory. */
static void drop_binding(struct vp_handles *handles, struct vp_binding *binding)
{
    binding->memory->unsettled--;
    drop_if_dead(handles, binding->memory);
    free(binding);
}

static void drop_if_dead(struct vp_handles *handles, struct vp_handle *handle)
{
    struct vp_binding *binding, *next;
    if (is_alive(handle) || handle->unsettled)
        return;
    if (!handle->imported && !handle->freed)
        adjust(handles, handle, 0, 0, VP_CAUSE_FREE);
    handle->freed = true;
    if (handle->hold == HELD)
        move(handles, handle, IDLE);
    if (handle->hold)
        return;
    LL_FOREACH_SAFE (handle->bindings, binding, next)
        drop_binding(handles, binding);
    unlist(handles, handle);
    free(handle);
}

static bool list_as(struct vp_handles *handles, struct vp_handle *handle, uint64_t value)
{
    struct vp_handle *older = find(handles, value);
    if (older == handle)
        return true;
    if (older) {
        /* The value has recurred, so whatever references it had are gone. */
        unlist(handles, older);
        older->keepable = false;
        if (older->hold)
            change_hold(handles, older, NO_HOLD, 0, VP_CAUSE_OTHER);
        adjust(handles, older, -older->references, 0, VP_CAUSE_OTHER);
        drop_if_dead(handles, older);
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
    adjust(handles, handle, 1, 0, cause);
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
    struct vp_handle *held = find(handles, value);
    if (held && held->references) {
        adjust(handles, held, 1, 0, VP_CAUSE_OTHER);
        return true;
    }
    return add(handles,
               (struct vp_handle){.value = value, .site = site, .device = device, .imported = true},
               VP_CAUSE_OTHER);
}

static void attach(struct vp_handles *handles, struct vp_mapping *mapping, enum vp_cause cause)
{
    vp_ranges_insert(&handles->mappings, &mapping->range);
    adjust(handles, mapping->handle, 0, (int64_t)mapping->range.size, cause);
}

bool vp_handles_map(struct vp_handles *handles, uint64_t value, uint64_t base, uint64_t size)
{
    /* Anything still booked at these addresses was unmapped out of our sight. */
    vp_handles_settle_unmap(handles, vp_handles_begin_unmap(handles, base, size), true);
    struct vp_handle *handle = find(handles, value);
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
    struct vp_handle *handle =
        range ? VP_CONTAINER(range, struct vp_mapping, range)->handle : find(handles, value);
    if (!handle)
        return true;
    if (!list_as(handles, handle, value))
        return false;
    adjust(handles, handle, 1, 0, VP_CAUSE_OTHER);
    return true;
}

struct vp_handle *vp_handles_begin_release(struct vp_handles *handles, uint64_t value)
{
    struct vp_handle *handle = find(handles, value);
    if (!handle || !handle->references)
        return NULL;
    handle->unsettled++;
    adjust(handles, handle, -1, 0, VP_CAUSE_OTHER);
    return handle;
}

void vp_handles_settle_release(struct vp_handles *handles, struct vp_handle *handle, bool done)
{
    if (!handle)
        return;
    handle->unsettled--;
    if (!done && handle->listed)
        adjust(handles, handle, 1, 0, VP_CAUSE_UNDO);
    drop_if_dead(handles, handle);
}

struct vp_mapping *vp_handles_begin_unmap(struct vp_handles *handles, uint64_t base, uint64_t size)
{
    struct vp_mapping *list = NULL;
    struct vp_range *range;
    while ((range = vp_ranges_overlap(&handles->mappings, base, size))) {
        struct vp_mapping *mapping = VP_CONTAINER(range, struct vp_mapping, range);
        vp_ranges_remove(&handles->mappings, range);
        mapping->handle->unsettled++;
        adjust(handles, mapping->handle, 0, -(int64_t)range->size, VP_CAUSE_OTHER);
        LL_PREPEND(list, mapping);
    }
    return list;
}

void vp_handles_settle_unmap(struct vp_handles *handles, struct vp_mapping *list, bool done)
{
    struct vp_mapping *mapping, *next;
    LL_FOREACH_SAFE (list, mapping, next) {
        struct vp_handle *handle = mapping->handle;
        handle->unsettled--;
        if (done || vp_ranges_overlap(&handles->mappings, mapping->range.base, mapping->range.size))
            free(mapping);
        else
            attach(handles, mapping, VP_CAUSE_UNDO);
        drop_if_dead(handles, handle);
    }
}

static void count_binding(struct vp_handles *handles, const struct vp_binding *binding,
                          int64_t sign, enum vp_cause cause)
{
    struct step step = {.bound = sign * is_alive(binding->multicast),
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
    binding->memory->unsettled++;
    LL_PREPEND(model.multicast->bindings, binding);
    count_binding(handles, binding, 1, VP_CAUSE_OTHER);
    return true;
}

bool vp_handles_bind(struct vp_handles *handles, uint64_t multicast, uint64_t offset,
                     uint64_t memory, uint64_t size)
{
    return bind(handles, (struct vp_binding){find(handles, multicast), find(handles, memory),
                                             offset, size, NULL});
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
        booked &= bind(handles, (struct vp_binding){find(handles, multicast), memory,
                                                    offset + start - base, at - start, NULL});
    }
    return booked;
}

struct vp_binding *vp_handles_begin_unbind(struct vp_handles *handles, uint64_t multicast,
                                           int device, uint64_t offset, uint64_t size)
{
    struct vp_handle *handle = find(handles, multicast);
    struct vp_binding *list = NULL, *binding, *next;
    if (!handle)
        return NULL;
    LL_FOREACH_SAFE (handle->bindings, binding, next) {
        if (binding->memory->device != device || binding->offset - offset >= size)
            continue;
        LL_DELETE(handle->bindings, binding);
        LL_PREPEND(list, binding);
        handle->unsettled++;
        count_binding(handles, binding, -1, VP_CAUSE_OTHER);
    }
    return list;
}

void vp_handles_settle_unbind(struct vp_handles *handles, struct vp_binding *list, bool done)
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
        multicast->unsettled--;
        drop_if_dead(handles, multicast);
    }
}

struct vp_handle_facts vp_handle_facts(const struct vp_handle *handle)
{
    return (struct vp_handle_facts){handle->value, handle->size, handle->device, is_alive(handle),
                                    handle->idle_since};
}

void vp_handles_allow_keeping(struct vp_handles *handles, uint64_t value, const void *properties)
{
    struct vp_handle *handle = find(handles, value);
    if (handle && (unsigned)handle->device < VP_SHELVES) {
        handle->keepable = true;
        memcpy(handle->properties, properties, sizeof handle->properties);
    }
}

struct vp_handle *vp_handles_keepable(const struct vp_handles *handles, uint64_t value)
{
    struct vp_handle *handle = find(handles, value);
    return handle && handle->keepable && handle->references == 1 && !handle->hold ? handle : NULL;
}

void vp_handles_keep(struct vp_handles *handles, struct vp_handle *handle)
{
    change_hold(handles, handle, HELD, -1, VP_CAUSE_OTHER);
    drop_if_dead(handles, handle);
}

static struct vp_handle *expose(struct vp_handle *handle, bool shares)
{
    if (!handle || !is_alive(handle) || (handle->references && !shares))
        return NULL;
    handle->keepable = false;
    return handle->hold == HELD ? handle : NULL;
}

struct vp_handle *vp_handles_expose(struct vp_handles *handles, uint64_t value, bool shares)
{
    return expose(find(handles, value), shares);
}

struct vp_handle *vp_handles_share_range(struct vp_handles *handles, uint64_t *base, uint64_t *size)
{
    struct vp_handle *held = NULL;
    struct vp_range *range;
    while (!held && *size && (range = vp_ranges_overlap(&handles->mappings, *base, *size))) {
        *size = vp_excess(*size, range->base + range->size - *base);
        *base = range->base + range->size;
        held = expose(VP_CONTAINER(range, struct vp_mapping, range)->handle, true);
    }
    return held;
}

bool vp_handles_is_ours(const struct vp_handles *handles, uint64_t value)
{
    const struct vp_handle *handle = find(handles, value);
    return handle && handle->hold && !handle->references;
}

struct vp_handle *vp_handles_match(const struct vp_handles *handles, int device, uint64_t size,
                                   const void *properties)
{
    struct vp_handle *oldest = handles->shelves[device].idle;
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
    handle->unsettled++;
    move(handles, handle, TAKEN);
}

void vp_handles_reuse(struct vp_handles *handles, struct vp_handle *handle, struct vp_site *site)
{
    handle->unsettled--;
    handle->site = site;
    handle->freed = false;
    change_hold(handles, handle, NO_HOLD, 1, VP_CAUSE_POOL_HIT);
}

void vp_handles_strand(struct vp_handles *handles, struct vp_handle *handle)
{
    handle->unsettled--;
    change_hold(handles, handle, STRANDED, 0, VP_CAUSE_OTHER);
}

void vp_handles_begin_return(struct vp_handles *handles, struct vp_handle *handle)
{
    handle->unsettled += handle->hold != TAKEN;
    handle->keepable = false;
    change_hold(handles, handle, NO_HOLD, 0, VP_CAUSE_OTHER);
}

void vp_handles_settle_return(struct vp_handles *handles, struct vp_handle *handle,
                              enum vp_return outcome)
{
    handle->unsettled--;
    if (outcome != VP_RETURN_DONE && handle->listed)
        change_hold(handles, handle, outcome == VP_RETURN_LATER ? REFUSED : STRANDED, 0,
                    VP_CAUSE_UNDO);
    drop_if_dead(handles, handle);
}
