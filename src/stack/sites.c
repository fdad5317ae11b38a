#include "stack/sites.h"

#include "base/lock.h"
#include "base/message.h"

#include <stdlib.h>

struct vp_call_site *_Atomic vp_call_site_slots[VP_SITE_SLOTS];
static struct vp_lock insert_lock = VP_LOCK_INIT(VP_RANK_STACKS);
static atomic_size_t site_count;

bool vp_call_sites_can_take(uintptr_t pc)
{
    if (site_count < VP_MOST_SITES)
        return true;
    size_t slot = vp_hash_bits(pc, VP_SITE_SLOT_BITS);
    while (vp_call_site_slots[slot] && vp_call_site_slots[slot]->pc != pc)
        slot = (slot + 1) % VP_SITE_SLOTS;
    return vp_call_site_slots[slot];
}

/* Stays in the call's page, the only one that is sure to be mapped whenever `pc` comes up. */
static void remember_code(struct vp_call_site *site)
{
    uintptr_t page = (site->pc - 1) & ~(VP_SMALLEST_PAGE - 1);
    uintptr_t start = site->pc - sizeof site->code_seen;
    site->code = (const void *)(start < page ? page : start);
    memcpy(site->code_seen, site->code, sizeof site->code_seen);
}

static bool describe(const struct vp_maps *maps, uintptr_t pc, struct vp_call_site *site)
{
    *site = (struct vp_call_site){.pc = pc, .code = site->code_seen, .frame_storage.address = pc};
    site->seen_in = &site->seen_in_storage;
    /* A call that never returns may be the last instruction of its function. */
    uintptr_t call = pc - 1;
    const struct vp_host_mapping *code = vp_maps_code_at(maps, call);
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
    struct vp_module *module = vp_module_intern(&image);
    if (!module)
        return false;
    site->frame_storage = (struct vp_native_frame){.module = module, .address = pc - image.bias};
    site->frame_storage.catches_oom = strstr(module->path, "/libtorch_cuda") &&
                                      vp_cfi_catches(&image, call, "N3c1016OutOfMemoryErrorE");
    if (module->build_id_bytes)
        site->seen_in = &module->seen_in;
    if (image.is_ours)
        site->frame = NULL;
    return true;
}

static bool same_rule(const struct vp_unwind_rule *a, const struct vp_unwind_rule *b)
{
    return a->cfa_source == b->cfa_source && a->cfa_offset == b->cfa_offset &&
           a->fp_saved == b->fp_saved && a->fp_offset == b->fp_offset &&
           a->return_offset == b->return_offset;
}

/* Returns the site that is in the table afterwards, if any. */
static struct vp_call_site *insert(struct vp_call_site *fresh)
{
    size_t slot = vp_hash_bits(fresh->pc, VP_SITE_SLOT_BITS);
    for (struct vp_call_site *site; (site = vp_call_site_slots[slot]);
         slot = (slot + 1) % VP_SITE_SLOTS) {
        if (site->pc != fresh->pc || site->frame_storage.module != fresh->frame_storage.module ||
            !site->frame != !fresh->frame)
            continue;
        if (memcmp(site->code_seen, fresh->code_seen, sizeof site->code_seen) == 0 &&
            same_rule(&site->rule, &fresh->rule))
            return site;
        /* Code that was patched, by a JIT compiler or a debugger, is still the same frame. */
        fresh->frame = site->frame;
    }
    if (site_count == VP_MOST_SITES)
        return NULL;
    site_count++;
    vp_call_site_slots[slot] = fresh;
    return fresh;
}

struct vp_call_site *vp_call_site_learn(const struct vp_maps *maps, uintptr_t pc, uint64_t epoch)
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
    if (site && epoch != VP_NO_EPOCH)
        *site->seen_in = epoch;
    return site;
}
