/* What is known about each return address. Sites are never freed, and are found with no lock. */
#ifndef VP_STACK_SITES_H
#define VP_STACK_SITES_H

#include "stack/cfi.h"

#include <stdatomic.h>
#include <string.h>

#define VP_SITE_SLOT_BITS 17
#define VP_SITE_SLOTS ((size_t)1 << VP_SITE_SLOT_BITS)
#define VP_MOST_SITES (VP_SITE_SLOTS / 2)

struct vp_call_site {
    uintptr_t pc;
    /* After dlclose, one address may have several sites. The code before it tells them apart. */
    const void *code;
    uint64_t code_seen[2];
    struct vp_unwind_rule rule;
    struct vp_native_frame *frame; /* NULL in our own module, and where there is no code */
    _Atomic(struct vp_call_site *) last_caller; /* a guess, which lets the processor run ahead */
    struct vp_native_frame frame_storage;
};

extern struct vp_call_site *_Atomic vp_call_site_slots[VP_SITE_SLOTS];

static inline size_t vp_hash_bits(uint64_t value, unsigned bits)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline bool vp_call_site_is_at(const struct vp_call_site *site, uintptr_t pc)
{
    return site->pc == pc && memcmp(site->code, site->code_seen, sizeof site->code_seen) == 0;
}

/* `pc` is one that this thread will return to, so its code is mapped. */
static inline struct vp_call_site *vp_call_site_find(uintptr_t pc)
{
    for (size_t slot = vp_hash_bits(pc, VP_SITE_SLOT_BITS);; slot = (slot + 1) % VP_SITE_SLOTS) {
        struct vp_call_site *site =
            atomic_load_explicit(&vp_call_site_slots[slot], memory_order_acquire);
        if (!site || vp_call_site_is_at(site, pc))
            return site;
    }
}

bool vp_call_sites_full(void);

/* NULL if the table is full or memory ran out. Hold no lock. May change errno. */
struct vp_call_site *vp_call_site_learn(const struct vp_maps *maps, uintptr_t pc);

#endif
