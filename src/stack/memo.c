#include "stack/memo.h"

#include "stack/fingerprint.h"
#include "stack/python.h"
#include "stack/unloads.h"

#define MEMOS 4096
#define SET_BITS 10
#define WAYS 8
#define USUAL_MEMO_BYTES 384

struct memo {
    _Alignas(64) uint64_t key;
    void *result;
    /* Hints, which need no mark: the memo that was needed next the last time, and its result. */
    _Atomic(struct memo *) follower;
    _Atomic(void *) followers_result;
    atomic_bool is_busy;
    struct vp_native_trail trail;
};

/* Memos are handed out in order, so those of one loop lie together. */
static struct memo memos[MEMOS];
static atomic_uint memos_begun;

/* Only hints, the newest first. Each is some bits of a key plus the number of its memo. */
static _Alignas(64) _Atomic uint32_t sets[1 << SET_BITS][WAYS];

static VP_THREAD_LOCAL struct memo *latest; /* that this thread found */

static _Atomic uint32_t *set_of(uint64_t key)
{
    return sets[key >> (64 - SET_BITS)];
}

static uint32_t tag_of(uint64_t key)
{
    return ((uint32_t)key | 1) * MEMOS;
}

static bool take(struct memo *memo)
{
    return !atomic_exchange_explicit(&memo->is_busy, true, memory_order_acquire);
}

static void let_go(struct memo *memo)
{
    atomic_store_explicit(&memo->is_busy, false, memory_order_release);
}

void vp_memo_key_here(struct vp_memo_key *key, size_t most_python, uint64_t first, uint64_t second)
{
    /* On any other stack, the words of a trail may not be there to read. */
    struct vp_host_range own = vp_thread_stacks.own;
    uint64_t epoch = vp_unload_epoch();
    key->fingerprint = 0;
    if (!vp_host_range_holds(own, key->from.sp) || epoch == VP_NO_EPOCH)
        return;
    uint64_t fingerprint = vp_fingerprint_add(VP_EMPTY_FINGERPRINT, first, second);
    fingerprint = vp_fingerprint_add(fingerprint, key->from.pc, key->from.sp);
    fingerprint = vp_fingerprint_add(fingerprint, own.end, epoch);
    key->fingerprint = vp_python_fingerprint(fingerprint, most_python, &key->python_count);
}

static inline void *result_of(struct memo *memo, const struct vp_memo_key *key)
{
    if (!take(memo))
        return NULL;
    void *result = memo->key == key->fingerprint ? memo->result : NULL;
    __builtin_prefetch(result);
    if (result && !vp_native_retrace(&memo->trail, &key->from))
        result = NULL;
    let_go(memo);
    return result;
}

/* Programs repeat themselves, and their own work pushes our lines out of the processor's caches.
 * So what the next search will probably need is loaded while the program runs. */
static void note_found(struct memo *memo, void *result)
{
    if (latest && atomic_load_explicit(&latest->follower, memory_order_relaxed) != memo) {
        atomic_store_explicit(&latest->follower, memo, memory_order_relaxed);
        atomic_store_explicit(&latest->followers_result, result, memory_order_relaxed);
    }
    latest = memo;
    const char *follower = (char *)atomic_load_explicit(&memo->follower, memory_order_relaxed);
    for (size_t at = 0; follower && at < USUAL_MEMO_BYTES; at += 64)
        __builtin_prefetch(follower + at);
    __builtin_prefetch(atomic_load_explicit(&memo->followers_result, memory_order_relaxed));
}

void *vp_memo_find(const struct vp_memo_key *key)
{
    if (!key->fingerprint)
        return NULL;
    struct memo *guess =
        latest ? atomic_load_explicit(&latest->follower, memory_order_relaxed) : NULL;
    struct memo *memo = guess;
    _Atomic uint32_t *set = set_of(key->fingerprint);
    __builtin_prefetch((const void *)set);
    void *result = guess ? result_of(guess, key) : NULL;
    for (size_t way = 0; !result && way < WAYS; way++) {
        uint32_t number =
            atomic_load_explicit(&set[way], memory_order_relaxed) - tag_of(key->fingerprint);
        if (number < MEMOS && (memo = &memos[number]) != guess)
            result = result_of(memo, key);
    }
    if (result)
        note_found(memo, result);
    return result;
}

struct vp_native_trail *vp_memo_begin(const struct vp_memo_key *key)
{
    struct memo *memo = key->fingerprint ? &memos[memos_begun++ % MEMOS] : NULL;
    return memo && take(memo) ? &memo->trail : NULL;
}

void vp_memo_end(struct vp_native_trail *trail, const struct vp_memo_key *key, void *result)
{
    if (!trail)
        return;
    struct memo *memo = (struct memo *)(void *)((char *)trail - offsetof(struct memo, trail));
    bool is_kept = result && trail->is_whole;
    memo->key = is_kept ? key->fingerprint : 0;
    memo->result = result;
    let_go(memo);
    _Atomic uint32_t *set = set_of(key->fingerprint);
    uint32_t hint = tag_of(key->fingerprint) + (uint32_t)(memo - memos);
    for (size_t way = 0; is_kept && hint && way < WAYS; way++) {
        uint32_t older = atomic_load_explicit(&set[way], memory_order_relaxed);
        atomic_store_explicit(&set[way], hint, memory_order_relaxed);
        hint = older;
    }
}
