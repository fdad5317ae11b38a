#include "runtime/holdings.h"

#include "base/message.h"

#include <stdlib.h>

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_HOLDINGS);
static struct vp_holding *tables[VP_KEY_SPACES];

/* All below but the public functions runs under the lock. */
static struct vp_holding *find(enum vp_key_space space, uint64_t key)
{
    struct vp_holding *holding;
    HASH_FIND(hh, tables[space], &key, sizeof key, holding);
    return holding;
}

static void book(const struct vp_holding *holding, bool arrives, enum vp_cause cause)
{
    struct vp_change change = {cause, .site = holding->site, .key = holding->key};
    *(arrives ? &change.after : &change.before) = holding->share;
    vp_lock(&holding->device->lock);
    if (holding->pool)
        vp_driver_pool_use(holding->pool, holding->share.live, arrives);
    vp_account_apply(&holding->device->account, &change);
    vp_unlock(&holding->device->lock);
}

static void detach(struct vp_holding *holding)
{
    HASH_DELETE(hh, tables[holding->space], holding);
    book(holding, false, VP_CAUSE_OTHER);
}

static bool attach(struct vp_holding *holding, enum vp_cause cause)
{
    HASH_ADD(hh, tables[holding->space], key, sizeof holding->key, holding);
    if (holding->hh.tbl)
        book(holding, true, cause);
    return holding->hh.tbl;
}

static void discard(struct vp_holding *holding)
{
    if (holding->pool)
        vp_driver_pool_drop(holding->pool);
    free(holding);
}

static uint64_t generation_of(const struct vp_context *context)
{
    if (!context)
        return 0;
    vp_lock(&context->device->lock);
    uint64_t generation = context->generation;
    vp_unlock(&context->device->lock);
    return generation;
}

static bool add(const struct vp_holding *model)
{
    struct vp_holding *older = find(model->space, model->key);
    if (older && older->share.imported && model->share.imported &&
        older->context == model->context && older->generation == model->generation) {
        older->opens++;
        return true;
    }
    if (older) { /* the driver has handed the key out again */
        detach(older);
        discard(older);
    }
    struct vp_holding *holding = malloc(sizeof *holding);
    if (!holding)
        return false;
    *holding = *model;
    if (!attach(holding, model->share.live ? VP_CAUSE_DRIVER_ALLOC : VP_CAUSE_OTHER)) {
        free(holding);
        return false;
    }
    if (model->pool)
        vp_driver_pool_keep(model->pool);
    return true;
}

void vp_holding_add(struct vp_holding model)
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

void vp_parting_begin(struct vp_parting *parting, enum vp_key_space space, uint64_t key)
{
    vp_departure_begin(&parting->departure);
    vp_lock(&lock);
    struct vp_holding *holding = find(space, key);
    parting->space = space;
    parting->key = key;
    parting->stays_open = holding && holding->opens > 1;
    parting->detached = parting->stays_open ? NULL : holding;
    if (parting->stays_open)
        holding->opens--;
    else if (holding)
        detach(holding);
    vp_unlock(&lock);
}

static void undo(const struct vp_parting *parting)
{
    struct vp_holding *listed = find(parting->space, parting->key);
    struct vp_holding *holding = parting->detached;
    if (parting->stays_open && listed)
        listed->opens++;
    if (holding && (listed || holding->generation != generation_of(holding->context) ||
                    !attach(holding, VP_CAUSE_UNDO)))
        discard(holding);
}

CUresult vp_parting_end(struct vp_parting *parting, CUresult result)
{
    struct vp_holding *holding = parting->detached;
    if (result != CUDA_SUCCESS) {
        vp_lock(&lock);
        undo(parting);
        vp_unlock(&lock);
    }
    vp_departure_end(&parting->departure);
    if (result == CUDA_SUCCESS && holding) {
        struct vp_change counted = {VP_CAUSE_FREE, .site = holding->site, .key = holding->key};
        if (holding->share.live)
            vp_device_book(holding->device, &counted);
        discard(holding);
    }
    return result;
}

void vp_holdings_forget(const struct vp_context *context)
{
    struct vp_holding *holding, *next;
    vp_lock(&lock);
    for (int space = 0; space < VP_KEY_SPACES; space++) {
        HASH_ITER (hh, tables[space], holding, next) {
            if (holding->context == context) {
                detach(holding);
                discard(holding);
            }
        }
    }
    vp_unlock(&lock);
}
