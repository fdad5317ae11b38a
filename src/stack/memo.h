/* Recognizes a stack that has been captured before, for a small part of a capture's cost.
 *
 * A capture is a function of few inputs: the registers at which it starts, the words that the
 * unwinder reads from the stack, the code that is loaded, and the code object and instruction of
 * each Python frame. A memo holds a fingerprint of those, and what the caller made of the frames.
 * All but the words go into the key, which finds a few memos. Each of them has the trail of its
 * walk, which says where the words lie. So they are read again without unwinding, and with loads
 * that do not wait for each other.
 *
 * The table has a fixed size, and a new memo takes the place of the oldest. A thread marks a memo
 * as busy while it reads or writes it, and passes over one that is busy. So nobody ever waits, not
 * in a signal handler and not after a fork. */
#ifndef VP_STACK_MEMO_H
#define VP_STACK_MEMO_H

#include "stack/native.h"

struct vp_memo_key {
    struct vp_registers from;
    uint64_t fingerprint; /* 0 if this stack can have no memo */
    size_t python_count;
};

/* For the calling thread's stack, from vp_native_start, with at most so many Python frames. The two
 * words are all else that the caller's result depends on. */
void vp_memo_key_here(struct vp_memo_key *key, size_t most_python, uint64_t first, uint64_t second);

/* The result that was kept for this very stack, or NULL. */
void *vp_memo_find(const struct vp_memo_key *key);

/* Gives the trail of a new memo for the walk to fill in, or NULL. Then call vp_memo_end with it,
 * and with a result that lasts for good, or with NULL if none is to be kept. */
struct vp_native_trail *vp_memo_begin(const struct vp_memo_key *key);
void vp_memo_end(struct vp_native_trail *trail, const struct vp_memo_key *key, void *result);

#endif
