#include "runtime/track/unpooled.h"

#include <stdlib.h>

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_UNPOOLED);
static struct vp_unpooled *tables[VP_KEY_SPACES];

/* All below but the public functions runs under the lock. */
static struct vp_unpooled *find(enum vp_key_space space, uint64_t key)
{
    struct vp_unpooled *record;
    HASH_FIND(hh, tables[space], &key, sizeof key, record);
    return record;
}

static void book(const struct vp_unpooled *record, bool arrives, enum vp_cause cause)
{
    struct vp_change change = {cause, .site = record->site, .key = record->key};
    *(arrives ? &change.after : &change.before) = record->share;
    vp_lock(&record->device->lock);
    if (record->pool)
        vp_driver_pool_use(record->pool, record->share.live, arrives);
    vp_account_apply(&record->device->account, &change);
    vp_unlock(&record->device->lock);
}

static void detach(struct vp_unpooled *record)
{
    HASH_DELETE(hh, tables[record->space], record);
    book(record, false, VP_CAUSE_OTHER);
}

static bool attach(struct vp_unpooled *record, enum vp_cause cause)
{
    HASH_ADD(hh, tables[record->space], key, sizeof record->key, record);
    if (record->hh.tbl)
        book(record, true, cause);
    return record->hh.tbl;
}

static void discard(struct vp_unpooled *record)
{
    if (record->pool)
        vp_driver_pool_move_to_front(record->pool);
    vp_driver_pool_put(record->pool);
    free(record);
}

static uint64_t generation_of(const struct vp_context *context)
{
    return context ? vp_context_generation(context) : 0;
}

static bool add(const struct vp_unpooled *model)
{
    struct vp_unpooled *older = find(model->space, model->key);
    if (older && older->share.imported && model->share.imported &&
        older->context == model->context && older->generation == model->generation) {
        older->opens++;
        return true;
    }
    if (older) { /* the driver has handed the key out again */
        detach(older);
        discard(older);
    }
    struct vp_unpooled *record = malloc(sizeof *record);
    if (!record)
        return false;
    *record = *model;
    if (!attach(record, model->share.live ? VP_CAUSE_DRIVER_ALLOC : VP_CAUSE_OTHER)) {
        free(record);
        return false;
    }
    if (model->pool)
        vp_driver_pool_get(model->pool);
    return true;
}

void vp_unpooled_add(struct vp_unpooled model)
{
    model.context = vp_context_root(model.context);
    model.generation = generation_of(model.context);
    model.opens = 1;
    vp_lock(&lock);
    bool booked = add(&model);
    vp_unlock(&lock);
    if (!booked)
        vp_warn_no_memory();
}

void vp_unpooled_free_begin(struct vp_unpooled_free *call, enum vp_key_space space, uint64_t key)
{
    vp_free_in_flight_begin(&call->in_flight);
    vp_lock(&lock);
    struct vp_unpooled *record = find(space, key);
    call->space = space;
    call->key = key;
    call->stays_open = record && record->opens > 1;
    call->detached = call->stays_open ? NULL : record;
    if (call->stays_open)
        record->opens--;
    else if (record)
        detach(record);
    vp_unlock(&lock);
}

static void undo(const struct vp_unpooled_free *call)
{
    struct vp_unpooled *listed = find(call->space, call->key);
    struct vp_unpooled *record = call->detached;
    if (call->stays_open && listed)
        listed->opens++;
    if (record && (listed || record->generation != generation_of(record->context) ||
                   !attach(record, VP_CAUSE_UNDO)))
        discard(record);
}

CUresult vp_unpooled_free_end(struct vp_unpooled_free *call, CUresult result)
{
    struct vp_unpooled *record = call->detached;
    if (result != CUDA_SUCCESS) {
        vp_lock(&lock);
        undo(call);
        vp_unlock(&lock);
    }
    vp_free_in_flight_end(&call->in_flight);
    if (result == CUDA_SUCCESS && record) {
        struct vp_change counted = {VP_CAUSE_FREE, .site = record->site, .key = record->key};
        if (record->share.live)
            vp_device_book(record->device, &counted);
        discard(record);
    }
    return result;
}

void vp_unpooled_end_context(struct vp_context *context)
{
    struct vp_unpooled *record, *next;
    vp_lock(&lock);
    for (int space = 0; space < VP_KEY_SPACES; space++) {
        HASH_ITER (hh, tables[space], record, next) {
            if (record->context == context) {
                detach(record);
                discard(record);
            }
        }
    }
    vp_unlock(&lock);
}
