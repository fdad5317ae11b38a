/* Room on the stack for our code. A coroutine may have 4 KiB in all, and nothing tells how much of
 * that is left. So a call that arrives anywhere but on the thread's own stack, or near its end,
 * moves to a spare stack until it returns. */
#ifndef VP_STACK_ROOM_H
#define VP_STACK_ROOM_H

#include "base/lock.h"
#include "stack/span.h"

struct vp_registers {
    uintptr_t pc, sp, fp;
};

struct vp_thread_stacks {
    uintptr_t roomy_start, roomy_bytes; /* stack pointers that have enough below them */
    struct vp_host_range own;           /* empty until the thread first asks for room */
    const struct vp_registers *left_at; /* on a spare stack: where the program's was left */
};
extern VP_THREAD_LOCAL struct vp_thread_stacks vp_thread_stacks;

__attribute__((always_inline)) static inline struct vp_registers vp_registers_here(void)
{
    /* FP comes first, since the compiler may choose it for one of the other outputs. */
    struct vp_registers here;
#ifdef __aarch64__
    __asm__ volatile("mov %0, x29\n\tmov %1, sp\n\tadr %2, 1f\n1:"
                     : "=r"(here.fp), "=r"(here.sp), "=r"(here.pc));
#else
    __asm__ volatile("mov %%rbp, %0\n\tmov %%rsp, %1\n\tlea 0(%%rip), %2"
                     : "=r"(here.fp), "=r"(here.sp), "=r"(here.pc));
#endif
    return here;
}

/* False on a thread that has not yet called vp_with_room. */
__attribute__((always_inline)) static inline bool vp_has_room(void)
{
    uintptr_t sp;
#ifdef __aarch64__
    __asm__ volatile("mov %0, sp" : "=r"(sp));
#else
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp));
#endif
    return sp - vp_thread_stacks.roomy_start < vp_thread_stacks.roomy_bytes;
}

static inline bool vp_is_on_spare_stack(void)
{
    return vp_thread_stacks.left_at && vp_has_room();
}

/* Calls the function, on a spare stack if need be. Only the function changes errno. */
void vp_with_room(void (*function)(void *), void *argument);

/* For brief and rare work, whatever room there seems to be: a coroutine's stack may be an array on
 * the thread's own. Signals wait meanwhile, so that a thread that never leaves its own stack is
 * never seen off it, as by a garbage collector. */
void vp_on_spare_stack(void (*function)(void *), void *argument);

/* Fills in vp_thread_stacks.own, the first time. */
void vp_find_own_stack(void);

#endif
