#include "stack/room.h"

#include "base/figures.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROOM_BYTES ((uintptr_t)64 << 10)
#define GUARD_BYTES ((uintptr_t)64 << 10)
/* As much as a thread gets, since the driver runs there too. Only what is touched takes memory. */
#define SPARE_BYTES ((uintptr_t)8 << 20)
#define MOST_KEPT_SPARES 64
/* Whatever the limit, the kernel maps nothing this close below the main stack's top. */
#define MOST_MAIN_BYTES ((uintptr_t)64 << 20)

void vp_call_on_stack(void *argument, void (*function)(void *), void *top);

VP_THREAD_LOCAL struct vp_thread_stacks vp_thread_stacks;
static VP_THREAD_LOCAL bool has_looked;
static char *_Atomic spares[MOST_KEPT_SPARES];
static _Atomic pthread_t main_thread;

/* Not by its ID, which the only thread of a forked child also has, on any stack. */
__attribute__((constructor)) static void note_main_thread(void)
{
    main_thread = pthread_self();
}

static char *map_spare(void)
{
    int saved_errno = errno;
    char *spare = mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (spare != MAP_FAILED) {
        mprotect(spare, GUARD_BYTES, PROT_NONE);
        madvise(spare, SPARE_BYTES, MADV_NOHUGEPAGE);
    }
    errno = saved_errno;
    return spare == MAP_FAILED ? NULL : spare;
}

static char *take_spare(void)
{
    for (size_t slot = 0; slot < MOST_KEPT_SPARES; slot++) {
        char *spare = spares[slot] ? atomic_exchange(&spares[slot], NULL) : NULL;
        if (spare)
            return spare;
    }
    return map_spare();
}

static void keep_spare(char *spare)
{
    for (size_t slot = 0; slot < MOST_KEPT_SPARES; slot++) {
        char *none = NULL;
        if (!spares[slot] && atomic_compare_exchange_strong(&spares[slot], &none, spare))
            return;
    }
    munmap(spare, SPARE_BYTES);
}

static void set_roomy(struct vp_host_range stack)
{
    uintptr_t bytes = stack.end - stack.start;
    vp_thread_stacks.roomy_start = stack.start + ROOM_BYTES;
    vp_thread_stacks.roomy_bytes = bytes > ROOM_BYTES ? bytes - ROOM_BYTES : 0;
}

/* The kernel would deliver the next signal to the top of a signal stack that we had left, over the
 * running handler's frames. */
static bool is_on_signal_stack(void)
{
    stack_t stack = {0};
    int saved_errno = errno;
    syscall(SYS_sigaltstack, NULL, &stack);
    errno = saved_errno;
    return stack.ss_flags & SS_ONSTACK;
}

VP_APART static void call_on_spare(void (*function)(void *), void *argument)
{
    char *spare = is_on_signal_stack() ? NULL : take_spare();
    if (!spare) {
        function(argument);
        return;
    }
    struct vp_thread_stacks before = vp_thread_stacks;
    struct vp_registers here = vp_registers_here();
    vp_thread_stacks.left_at = &here;
    set_roomy(
        (struct vp_host_range){(uintptr_t)spare + GUARD_BYTES, (uintptr_t)spare + SPARE_BYTES});
    vp_call_on_stack(argument, function, spare + SPARE_BYTES);
    vp_thread_stacks = before;
    keep_spare(spare);
}

/* For this thread alone, pthread_getattr_np would parse /proc/self/maps. */
static struct vp_host_range main_stack(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    uintptr_t top = getauxval(AT_EXECFN);
    return (struct vp_host_range){top - vp_min(vp_min(limit.rlim_cur, MOST_MAIN_BYTES), top), top};
}

static void ask_for_stack(void *span)
{
    pthread_attr_t attributes;
    void *start;
    size_t bytes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &start, &bytes) == 0)
        *(struct vp_host_range *)span =
            (struct vp_host_range){(uintptr_t)start, (uintptr_t)start + bytes};
    pthread_attr_destroy(&attributes);
}

void vp_on_spare_stack(void (*function)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (vp_is_on_spare_stack())
        function(argument);
    else
        call_on_spare(function, argument);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Asking takes stack too. */
static struct vp_host_range thread_stack(void)
{
    struct vp_host_range stack = {0};
    vp_on_spare_stack(ask_for_stack, &stack);
    return stack;
}

VP_RARE void vp_find_own_stack(void)
{
    if (has_looked)
        return;
    has_looked = true;
    int saved_errno = errno;
    /* Another library's constructor can use CUDA before ours has run. */
    bool is_main =
        main_thread ? pthread_equal(main_thread, pthread_self()) : syscall(SYS_gettid) == getpid();
    vp_thread_stacks.own = is_main ? main_stack() : thread_stack();
    set_roomy(vp_thread_stacks.own);
    errno = saved_errno;
}

void vp_with_room(void (*function)(void *), void *argument)
{
    if (!has_looked)
        vp_find_own_stack();
    if (vp_has_room())
        function(argument);
    else
        call_on_spare(function, argument);
}
