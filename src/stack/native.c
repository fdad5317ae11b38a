#include "stack/native.h"

#include "base/lock.h"
#include "base/message.h"
#include "stack/fingerprint.h"
#include "stack/sites.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_FIBER_BYTES ((uintptr_t)64 << 20)

/* The stack that is walked. All of a thread's own can be read. A fiber's bounds are not known, and
 * may be others at the next capture, so the kernel is asked about each page that the walk needs. */
struct stack {
    struct vp_host_range readable;
    uintptr_t end;
};

/* A walk's fp has come from an address on the stack, or else is one of these. */
enum {
    FP_OF_START,
    FP_SETTLED /* by what the trail has already */
};

struct walk {
    struct vp_registers at;
    struct stack stack;
    struct vp_native_trail *trail; /* or NULL */
    uintptr_t first_sp, fp_origin;
    const struct vp_module *witnessed[VP_TRAIL_WITNESSES];
};

/* What a capture needs only when it meets something new. */
struct lookup {
    uint64_t epoch;
    struct vp_maps *maps;
    const struct vp_host_mapping *confirmed;
    bool has_read;
};

_Atomic uint64_t vp_unloads = VP_UNLOAD_FINISHED;

/* The last reading, which a capture borrows. Reading again takes as long as the maps are. */
static struct vp_maps *_Atomic kept_maps;

/* Leaves in the lookup maps that are true of the code at `pc`. */
static bool find_maps(struct lookup *lookup, uintptr_t pc)
{
    if (lookup->has_read)
        return lookup->maps;
    if (!lookup->maps)
        lookup->maps = atomic_exchange(&kept_maps, NULL);
    const struct vp_host_mapping *code =
        lookup->maps ? vp_maps_code_at(lookup->maps, pc - 1) : NULL;
    if (code && (code == lookup->confirmed || vp_maps_confirm(lookup->maps, code))) {
        lookup->confirmed = code;
        return true;
    }
    vp_maps_free(lookup->maps);
    lookup->maps = vp_maps_read();
    lookup->has_read = true;
    return lookup->maps;
}

struct lesson {
    struct lookup *lookup;
    uintptr_t pc;
    struct vp_call_site *site;
};

static void take_lesson(void *self)
{
    struct lesson *lesson = self;
    struct lookup *lookup = lesson->lookup;
    if (find_maps(lookup, lesson->pc))
        lesson->site = vp_call_site_learn(lookup->maps, lesson->pc, lookup->epoch);
}

VP_RARE static struct vp_call_site *learn(struct lookup *lookup, uintptr_t pc)
{
    if (!vp_call_sites_can_take(pc)) {
        VP_WARN_ONCE("%zu call sites are known; native stacks now end at any new one",
                     VP_MOST_SITES);
        return NULL;
    }
    int saved_errno = errno;
    struct lesson lesson = {lookup, pc, NULL};
    vp_on_spare_stack(take_lesson, &lesson);
    errno = saved_errno;
    return lesson.site;
}

VP_RARE static void keep_maps(struct vp_maps *maps)
{
    int saved_errno = errno;
    vp_maps_free(atomic_exchange(&kept_maps, maps));
    errno = saved_errno;
}

/* The kernel copies the word as a signal mask before it refuses the request, which is none that it
 * knows. Every sandbox allows this call, and it needs no descriptor. */
static bool is_readable(uintptr_t address)
{
    int saved_errno = errno;
    bool readable = syscall(SYS_rt_sigprocmask, -1, address, NULL, _NSIG / 8) && errno == EINVAL;
    errno = saved_errno;
    return readable;
}

static struct vp_host_range pages_of_word(uintptr_t address)
{
    return (struct vp_host_range){address & -VP_SMALLEST_PAGE,
                                  ((address + sizeof address - 1) | (VP_SMALLEST_PAGE - 1)) + 1};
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
read_stack(uintptr_t address, uintptr_t sp, struct stack *stack, uintptr_t *word)
{
    typedef uintptr_t __attribute__((may_alias, aligned(1))) any_word;
    if (address < sp)
        return false;
    if (!VP_LIKELY(address >= stack->readable.start &&
                   address <= stack->readable.end - sizeof *word)) {
        if (address > stack->end - sizeof *word || !is_readable(address))
            return false;
        stack->readable = pages_of_word(address);
    }
    *word = *(const any_word *)address;
    return true;
}

static inline void note_word(struct walk *walk, uintptr_t address)
{
    struct vp_native_trail *trail = walk->trail;
    uintptr_t bytes = address - walk->first_sp;
    if (!trail)
        return;
    if (bytes % sizeof address || bytes / sizeof address > UINT16_MAX ||
        trail->word_count == VP_TRAIL_WORDS)
        trail->is_whole = false;
    else
        trail->words[trail->word_count++] = (uint16_t)(bytes / sizeof address);
}

/* Most code keeps data in that register, which differs from one call to the next. So its value
 * joins the trail only once a rule needs it. */
static inline void note_fp(struct walk *walk)
{
    if (walk->fp_origin == FP_OF_START && walk->trail)
        walk->trail->needs_first_fp = true;
    else if (walk->fp_origin != FP_OF_START && walk->fp_origin != FP_SETTLED)
        note_word(walk, walk->fp_origin);
    walk->fp_origin = FP_SETTLED;
}

static inline uint64_t fingerprint_of_code(const void *code)
{
    uint64_t words[2];
    memcpy(words, code, sizeof words);
    return vp_fingerprint_add(VP_EMPTY_FINGERPRINT, words[0], words[1]);
}

static inline void note_witness(struct walk *walk, const struct vp_call_site *site)
{
    struct vp_native_trail *trail = walk->trail;
    const struct vp_module *module = site->frame_storage.module;
    for (size_t at = trail->witness_count; module && at--;) {
        if (walk->witnessed[at] == module)
            return;
    }
    if (trail->witness_count == VP_TRAIL_WITNESSES) {
        trail->is_whole = false;
        return;
    }
    walk->witnessed[trail->witness_count] = module;
    trail->witnesses[trail->witness_count++] =
        (struct vp_witness){site->code, fingerprint_of_code(site->code_seen)};
}

/* Moves to the caller. False if the rule leads out of the stack, or not up it. */
static inline bool step(const struct vp_unwind_rule *rule, struct walk *walk)
{
    struct vp_registers *at = &walk->at;
    if (rule->cfa_source != VP_CFA_FROM_SP || rule->fp_saved == VP_SAVED_NEAR_FP)
        note_fp(walk);
    uintptr_t cfa = (rule->cfa_source == VP_CFA_FROM_SP ? at->sp : at->fp) + rule->cfa_offset;
    if (rule->cfa_source == VP_CFA_SAVED_NEAR_FP) {
        note_word(walk, cfa);
        if (!read_stack(cfa, at->sp, &walk->stack, &cfa))
            return false;
    }
    uintptr_t pc;
    if (cfa <= at->sp || !read_stack(cfa + rule->return_offset, at->sp, &walk->stack, &pc))
        return false;
    note_word(walk, cfa + rule->return_offset);
    if (rule->fp_saved == VP_SAVED_NOWHERE) {
        at->fp = 0;
        walk->fp_origin = FP_SETTLED;
    } else if (rule->fp_saved != VP_SAVED_IN_PLACE) {
        walk->fp_origin = (rule->fp_saved == VP_SAVED_NEAR_CFA ? cfa : at->fp) + rule->fp_offset;
        if (!read_stack(walk->fp_origin, at->sp, &walk->stack, &at->fp))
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
    if (site && vp_call_site_is_at(site, pc, lookup->epoch))
        return site;
    site = vp_call_site_find(pc, lookup->epoch);
    site = site ? site : learn(lookup, pc);
    if (callee)
        atomic_store_explicit(&callee->last_caller, site, memory_order_release);
    return site;
}

static inline struct stack stack_at(uintptr_t sp)
{
    if (!vp_thread_stacks.own.end)
        vp_find_own_stack();
    struct vp_host_range own = vp_thread_stacks.own;
    return vp_host_range_holds(own, sp) ? (struct stack){own, own.end}
                                        : (struct stack){pages_of_word(sp), sp + MOST_FIBER_BYTES};
}

__attribute__((no_sanitize("address", "thread", "undefined"))) static inline uint64_t
fingerprint_of(const struct vp_native_trail *trail, const struct vp_registers *from)
{
    typedef uintptr_t __attribute__((may_alias)) any_word;
    const any_word *stack = (const any_word *)from->sp;
    const uint16_t *word = trail->words, *end = word + trail->word_count;
    uint64_t fingerprint =
        vp_fingerprint_add(VP_EMPTY_FINGERPRINT, trail->needs_first_fp ? from->fp : 0,
                           trail->word_count % 2 ? stack[*word++] : 0);
    for (; word < end; word += 2)
        fingerprint = vp_fingerprint_add(fingerprint, stack[word[0]], stack[word[1]]);
    return fingerprint;
}

bool vp_native_retrace(const struct vp_native_trail *trail, const struct vp_registers *from)
{
    if (fingerprint_of(trail, from) != trail->fingerprint)
        return false;
    /* In order, since it takes the modules before it to know that a call is on the stack, and so
     * that its code is mapped. */
    for (size_t at = 0; at < trail->witness_count; at++) {
        if (fingerprint_of_code(trail->witnesses[at].code) != trail->witnesses[at].fingerprint)
            return false;
    }
    return true;
}

VP_APART size_t vp_native_walk(const struct vp_registers *from, void **frames, size_t most,
                               struct vp_native_trail *trail)
{
    struct walk walk = {*from, stack_at(from->sp), trail, from->sp, .fp_origin = FP_OF_START};
    struct lookup lookup = {.epoch = vp_unload_epoch()};
    if (trail) {
        trail->is_whole = true;
        trail->needs_first_fp = false;
        trail->witness_count = trail->word_count = 0;
    }
    size_t count = 0;
    bool has_failed = false;
    for (struct vp_call_site *site = NULL; !has_failed && count < most && walk.at.pc;) {
        site = caller_of(site, walk.at.pc, &lookup);
        if (site && site->frame && trail)
            note_witness(&walk, site);
        if (site && site->frame)
            frames[count++] = site->frame;
        if (site && (count == most || site->rule.cfa_source == VP_CFA_UNKNOWN))
            break;
        has_failed = !site || !step(&site->rule, &walk);
    }
    if (trail) {
        trail->is_whole &= !has_failed;
        trail->fingerprint = trail->is_whole ? fingerprint_of(trail, from) : 0;
    }
    if (lookup.maps)
        keep_maps(lookup.maps);
    return count;
}

VP_APART size_t vp_native_capture(void **frames, size_t most)
{
    struct vp_registers from = vp_native_start();
    return vp_native_walk(&from, frames, most, NULL);
}
