#include "stack/native.h"

#include "base/lock.h"
#include "base/message.h"
#include "stack/sites.h"

#include <errno.h>

#define THREAD_STACKS 4
#define FIBER_SLOT_BITS 13
#define PAGE_BITS 12
#define FIBER_LENGTH_BITS 19

struct registers {
    uintptr_t pc, sp, fp;
};

/* What a capture needs only when it meets something new. */
struct lookup {
    uintptr_t sp;
    bool tried, succeeded;
    struct vp_maps maps;
};

static VP_THREAD_LOCAL struct {
    struct vp_span stacks[THREAD_STACKS];
    size_t stacks_seen;
    uintptr_t dead_end; /* a PC whose rule left the stack although its bounds were fresh */
} this_thread;

/* For threads with more stacks than they can remember. A word holds the page of a stack pointer
 * and the number of pages from there to the end of its mapping. */
static _Atomic uint64_t fiber_slots[1 << FIBER_SLOT_BITS];

static _Atomic uint64_t *fiber_slot(uint64_t page)
{
    return &fiber_slots[vp_hash_bits(page, FIBER_SLOT_BITS)];
}

static void remember_stack(uintptr_t sp, struct vp_span stack)
{
    uint64_t page = sp >> PAGE_BITS, pages = (stack.end >> PAGE_BITS) - page;
    if (pages >> FIBER_LENGTH_BITS == 0)
        atomic_store_explicit(fiber_slot(page), page << FIBER_LENGTH_BITS | pages,
                              memory_order_relaxed);

    bool replaced = false;
    for (struct vp_span *old = this_thread.stacks; old < this_thread.stacks + THREAD_STACKS; old++)
        if (old->start < stack.end && stack.start < old->end) {
            *old = stack;
            replaced = true;
        }
    if (!replaced)
        this_thread.stacks[this_thread.stacks_seen++ % THREAD_STACKS] = stack;
}

/* 0 if it is not known. */
static uintptr_t remembered_stack_end(uintptr_t sp)
{
    for (size_t i = 0; i < THREAD_STACKS; i++)
        if (vp_span_holds(this_thread.stacks[i], sp))
            return this_thread.stacks[i].end;
    if (this_thread.stacks_seen <= THREAD_STACKS)
        return 0;
    uint64_t page = sp >> PAGE_BITS;
    uint64_t word = atomic_load_explicit(fiber_slot(page), memory_order_relaxed);
    uint64_t pages = word & ((UINT64_C(1) << FIBER_LENGTH_BITS) - 1);
    return word >> FIBER_LENGTH_BITS == page ? (page + pages) << PAGE_BITS : 0;
}

static bool read_maps_once(struct lookup *lookup)
{
    if (!lookup->tried) {
        lookup->tried = true;
        lookup->succeeded = vp_maps_read(lookup->sp, &lookup->maps);
        if (lookup->succeeded)
            remember_stack(lookup->sp, lookup->maps.stack);
    }
    return lookup->succeeded;
}

__attribute__((cold)) static struct vp_call_site *learn(struct lookup *lookup, uintptr_t pc)
{
    if (vp_call_sites_full()) {
        VP_WARN_ONCE("%zu call sites are known; native stacks now end at any new one",
                     VP_MOST_SITES);
        return NULL;
    }
    return read_maps_once(lookup) ? vp_call_site_learn(&lookup->maps, pc) : NULL;
}

static inline uintptr_t without_signature(uintptr_t return_address)
{
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which older processors ignore */
    return link;
#else
    return return_address;
#endif
}

__attribute__((no_sanitize("address", "thread", "undefined"))) static inline bool
read_stack(uintptr_t address, uintptr_t sp, uintptr_t end, uintptr_t *word)
{
    typedef uintptr_t __attribute__((may_alias, aligned(1))) any_word;
    if (address < sp || address > end - sizeof *word)
        return false;
    *word = *(const any_word *)address;
    return true;
}

/* Moves to the caller. False if the rule leads out of the stack, or not up it. */
static inline bool step(const struct vp_unwind_rule *rule, uintptr_t end, struct registers *at)
{
    uintptr_t cfa = (rule->cfa_source == VP_CFA_FROM_SP ? at->sp : at->fp) + rule->cfa_offset;
    if (rule->cfa_source == VP_CFA_SAVED_NEAR_FP && !read_stack(cfa, at->sp, end, &cfa))
        return false;
    uintptr_t pc;
    if (cfa <= at->sp || !read_stack(cfa + rule->return_offset, at->sp, end, &pc))
        return false;
    if (rule->fp_saved == VP_SAVED_NOWHERE) {
        at->fp = 0;
    } else if (rule->fp_saved != VP_SAVED_IN_PLACE) {
        uintptr_t base = rule->fp_saved == VP_SAVED_NEAR_CFA ? cfa : at->fp;
        if (!read_stack(base + rule->fp_offset, at->sp, end, &at->fp))
            return false;
    }
    at->pc = without_signature(pc);
    at->sp = cfa;
    return true;
}

static inline struct vp_call_site *caller_of(struct vp_call_site *callee, uintptr_t pc,
                                             struct lookup *lookup)
{
    struct vp_call_site *site =
        callee ? atomic_load_explicit(&callee->last_caller, memory_order_acquire) : NULL;
    if (site && vp_call_site_is_at(site, pc))
        return site;
    site = vp_call_site_find(pc);
    site = site ? site : learn(lookup, pc);
    if (callee)
        atomic_store_explicit(&callee->last_caller, site, memory_order_release);
    return site;
}

/* Sets *dead_end to the PC of a step that failed. */
static size_t walk(struct registers at, uintptr_t end, struct lookup *lookup,
                   struct vp_native_frame **frames, size_t most, uintptr_t *dead_end)
{
    size_t count = 0;
    for (struct vp_call_site *site = NULL; count < most && at.pc;) {
        site = caller_of(site, at.pc, lookup);
        if (!site)
            break;
        if (site->frame)
            frames[count++] = site->frame;
        if (site->rule.cfa_source == VP_CFA_UNKNOWN)
            break;
        if (!step(&site->rule, end, &at)) {
            *dead_end = site->pc;
            break;
        }
    }
    return count;
}

static size_t capture_from(struct registers start, struct lookup *lookup,
                           struct vp_native_frame **frames, size_t most)
{
    size_t count = 0;
    uintptr_t end = remembered_stack_end(start.sp), dead_end = 0;
    if (end) {
        count = walk(start, end, lookup, frames, most, &dead_end);
        if (!dead_end || dead_end == this_thread.dead_end)
            return count;
        /* A larger stack may have taken the place of the remembered one. */
    }
    if (!read_maps_once(lookup))
        return count;
    dead_end = 0;
    count = walk(start, lookup->maps.stack.end, lookup, frames, most, &dead_end);
    if (dead_end)
        this_thread.dead_end = dead_end;
    return count;
}

__attribute__((noinline)) size_t vp_native_capture(struct vp_native_frame **frames, size_t most)
{
    /* FP comes first, since the compiler may choose it for one of the other outputs. */
    struct registers start;
#ifdef __aarch64__
    __asm__ volatile("mov %0, x29\n\tmov %1, sp\n\tadr %2, 1f\n1:"
                     : "=r"(start.fp), "=r"(start.sp), "=r"(start.pc));
#else
    __asm__ volatile("mov %%rbp, %0\n\tmov %%rsp, %1\n\tlea 0(%%rip), %2"
                     : "=r"(start.fp), "=r"(start.sp), "=r"(start.pc));
#endif
    int saved_errno = errno;
    struct lookup lookup = {.sp = start.sp};
    size_t count = capture_from(start, &lookup, frames, most);
    if (lookup.tried)
        vp_maps_free(&lookup.maps);
    errno = saved_errno;
    return count;
}
