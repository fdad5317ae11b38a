#include "stack/sites.h"

#include "base/lock.h"
#include "base/message.h"

#include <stdlib.h>

#define SMALLEST_PAGE ((uintptr_t)4096)

struct vp_call_site *_Atomic vp_call_site_slots[VP_SITE_SLOTS];
static struct vp_lock insert_lock = VP_LOCK_INIT(VP_RANK_STACKS);
static atomic_size_t site_count;

bool vp_call_sites_full(void)
{
    return atomic_load_explicit(&site_count, memory_order_relaxed) == VP_MOST_SITES;
}

/* Stays in the call's page, the only one that is sure to be mapped whenever `pc` comes up. */
static void remember_code(struct vp_call_site *site)
{
    uintptr_t page = (site->pc - 1) & ~(SMALLEST_PAGE - 1);
    uintptr_t start = site->pc - sizeof site->code_seen;
    site->code = (const void *)(start < page ? page : start);
    memcpy(site->code_seen, site->code, sizeof site->code_seen);
}

static bool describe(const struct vp_maps *maps, uintptr_t pc, struct vp_call_site *site)
{
    *site = (struct vp_call_site){.pc = pc, .code = site->code_seen, .frame_storage.address = pc};
    /* A call that never returns may be the last instruction of its function. */
    uintptr_t call = pc - 1;
    const struct vp_mapping *code = vp_maps_code_at(maps, call);
    if (!code)
        return true;
    site->frame = &site->frame_storage;
    if (!code->readable)
        return true;
    remember_code(site);

    struct vp_image image;
    if (!vp_image_find(maps, code, call, &image))
        return true;
    site->rule = vp_cfi_rule(&image, call);
    if (image.is_ours) {
        site->frame = NULL;
        return true;
    }
    site->frame->address = pc - image.bias;
    site->frame->module = vp_module_intern(&image);
    return site->frame->module != NULL;
}

/* Returns the site that is in the table afterwards, if any. */
static struct vp_call_site *insert(struct vp_call_site *fresh)
{
    size_t slot = vp_hash_bits(fresh->pc, VP_SITE_SLOT_BITS);
    for (struct vp_call_site *site; (site = vp_call_site_slots[slot]);
         slot = (slot + 1) % VP_SITE_SLOTS) {
        if (site->pc != fresh->pc)
            continue;
        if (memcmp(site->code_seen, fresh->code_seen, sizeof site->code_seen) == 0)
            return site;
        /* Code that was patched, by a JIT compiler or a debugger, is still the same frame. */
        if (site->frame && fresh->frame && site->frame->module == fresh->frame->module)
            fresh->frame = site->frame;
    }
    if (vp_call_sites_full())
        return NULL;
    site_count++;
    vp_call_site_slots[slot] = fresh;
    return fresh;
}

struct vp_call_site *vp_call_site_learn(const struct vp_maps *maps, uintptr_t pc)
{
    struct vp_call_site *fresh = malloc(sizeof *fresh), *site = NULL;
    if (!fresh) {
        vp_warn_no_memory();
        return NULL;
    }
    if (describe(maps, pc, fresh)) {
        vp_lock(&insert_lock);
        site = insert(fresh);
        vp_unlock(&insert_lock);
    }
    if (site != fresh)
        free(fresh);
    return site;
}
