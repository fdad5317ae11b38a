/* What is known about each return address. Sites are never freed, and are found with no lock. */
#ifndef VP_STACK_SITES_H
#define VP_STACK_SITES_H

#include "stack/cfi.h"
#include "stack/unloads.h"

#include <stdatomic.h>
#include <string.h>

#define VP_SITE_SLOT_BITS 17
#define VP_SITE_SLOTS ((size_t)1 << VP_SITE_SLOT_BITS)
#define VP_MOST_SITES (VP_SITE_SLOTS / 2)

struct vp_call_site {
    uintptr_t pc;
    /* After dlclose, one address may have several sites, and the stamp tells which is there now. A
     * build ID vouches for all of a module's sites at once, so they share its stamp. */
    _Atomic uint64_t *seen_in;
    /* The code before the address shows changes that no dlclose of ours announced. */
    const void *code;
    uint64_t code_seen[2];
    struct vp_unwind_rule rule;
    struct vp_native_frame *frame; /* NULL in our own module, and where there is no code */
    _Atomic(struct vp_call_site *) last_caller; /* a guess, which lets the processor run ahead */
    struct vp_native_frame frame_storage;
    _Atomic uint64_t seen_in_storage;
};

extern struct vp_call_site *_Atomic vp_call_site_slots[VP_SITE_SLOTS];

static inline size_t vp_hash_bits(uint64_t value, unsigned bits)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline bool vp_call_site_is_at(const struct vp_call_site *site, uintptr_t pc, uint64_t epoch)
{
    return site->pc == pc && atomic_load_explicit(site->seen_in, memory_order_relaxed) == epoch &&
           memcmp(site->code, site->code_seen, sizeof site->code_seen) == 0;
}

/* `pc` is one that this thread will return to, so its code is mapped. */
static inline struct vp_call_site *vp_call_site_find(uintptr_t pc, uint64_t epoch)
{
    for (size_t slot = vp_hash_bits(pc, VP_SITE_SLOT_BITS);; slot = (slot + 1) % VP_SITE_SLOTS) {
        struct vp_call_site *site =
            atomic_load_explicit(&vp_call_site_slots[slot], memory_order_acquire);
        if (!site || vp_call_site_is_at(site, pc, epoch))
            return site;
    }
}

/* False if the table is full, and has no site at this address that could be stamped again. */
bool vp_call_sites_can_take(uintptr_t pc);

/* NULL if the table is full or memory ran out. Hold no lock. May change errno. */
struct vp_call_site *vp_call_site_learn(const struct vp_maps *maps, uintptr_t pc, uint64_t epoch);

#endif
