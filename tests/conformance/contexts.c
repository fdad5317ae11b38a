/* Every way in which a context, or the process, ends. */
#include "conformance/conformance.h"

#include <sys/wait.h>
#include <unistd.h>

static CUcontext begin_primary(void)
{
    return use_device(0);
}

static CUcontext begin_created(void)
{
    return create_context(0);
}

/* Nothing of one life may show in the next: not a block, and not an event or stream of ours. */
static void live_three_times(CUcontext (*begin)(void), CUresult (*end)(CUcontext))
{
    CUdeviceptr earlier = 0;
    for (int life = 0; life < 3; life++) {
        CUcontext context = begin();
        if (earlier)
            SHOW(cuMemFree(earlier));
        CUdeviceptr blocks[] = {vp_alloc(LARGE), vp_alloc(LARGE), vp_alloc(LARGE)};
        for (unsigned index = 0; index < COUNT(blocks); index++)
            VP_CHECK(cuMemsetD32(blocks[index], index, LARGE / 4));
        printf("the blocks hold %u %u %u\n", vp_word_at(blocks[0]), vp_word_at(blocks[1]),
               vp_word_at(blocks[2]));
        VP_CHECK(cuMemFree(blocks[0]));
        VP_CHECK(cuMemFree(blocks[1]));
        earlier = blocks[2];
        VP_CHECK(cuMemsetD8(earlier, 1, LARGE));
        SHOW(end(context));
        pause_ms(life == 1 ? PAUSE_MS : 0);
    }
}

static CUresult by_name(const char *name, int version, CUcontext context)
{
    void *function = NULL;
    VP_CHECK(cuGetProcAddress(name, &function, version, 0, NULL));
    return context ? ((CUresult(*)(CUcontext))function)(context)
                   : ((CUresult(*)(CUdevice))function)(0);
}

#define ENDING(name, begin, call)                                                                  \
    static CUresult end_##name(CUcontext context __attribute__((unused)))                          \
    {                                                                                              \
        return call;                                                                               \
    }                                                                                              \
    CASE(name)                                                                                     \
    {                                                                                              \
        live_three_times(begin, end_##name);                                                       \
    }

/* clang-format off */
ENDING(context_ends_by_destroy, begin_created, cuCtxDestroy(context))
ENDING(context_ends_by_old_destroy, begin_created, by_name("cuCtxDestroy", 2000, context))
ENDING(context_ends_by_detach, begin_created, by_name("cuCtxDetach", 2000, context))
ENDING(context_ends_by_release, begin_primary, cuDevicePrimaryCtxRelease(0))
ENDING(context_ends_by_old_release, begin_primary, by_name("cuDevicePrimaryCtxRelease", 7000, NULL))
ENDING(context_ends_by_reset, begin_primary, cuDevicePrimaryCtxReset(0))
ENDING(context_ends_by_old_reset, begin_primary, by_name("cuDevicePrimaryCtxReset", 7000, NULL))
/* clang-format on */

#define LOOKED_UP(name) ((__typeof__(&(name)))look_up(#name))

/* So that this program still links to a driver that has no green contexts. */
static void *look_up(const char *name)
{
    void *function = NULL;
    need_driver(12050);
    VP_CHECK(cuGetProcAddress(name, &function, 12050, 0, NULL));
    return function;
}

static CUgreenCtx green;

static CUcontext enter_green(void)
{
    CUdevResource processors;
    CUdevResourceDesc description = NULL;
    CUcontext context = NULL;
    VP_CHECK(cuInit(0));
    VP_CHECK(LOOKED_UP(cuDeviceGetDevResource)(0, &processors, CU_DEV_RESOURCE_TYPE_SM));
    VP_CHECK(LOOKED_UP(cuDevResourceGenerateDesc)(&description, &processors, 1));
    VP_CHECK(LOOKED_UP(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    VP_CHECK(LOOKED_UP(cuCtxFromGreenCtx)(&context, green));
    VP_CHECK(cuCtxSetCurrent(context));
    return context;
}

/* The green context then holds the only reference. */
static CUcontext begin_primary_under_green(void)
{
    enter_green();
    CUcontext primary = use_device(0);
    VP_CHECK(cuDevicePrimaryCtxRelease(0));
    return primary;
}

/* clang-format off */
ENDING(context_ends_with_its_green_one, begin_primary_under_green,
       LOOKED_UP(cuGreenCtxDestroy)(green))
/* clang-format on */

CASE(free_waits_for_a_green_context)
{
    struct gate gate;
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    enter_green();
    gate_close(&gate, new_stream(), EXPECT_A_WAIT);
    SHOW(cuMemFree(block));
    gate_open(&gate, "the free");
}

CASE(context_outlives_an_early_release)
{
    struct gate gate;
    use_device(0);
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    VP_CHECK(cuMemsetD32(block, MARK, 1));
    leave_idle(LARGE);
    gate_close(&gate, new_stream(), EXPECT_NO_WAIT);
    SHOW(cuDevicePrimaryCtxRelease(0));
    gate_open(&gate, "the release");
    printf("the block holds %#x\n", vp_word_at(block));
    SHOW(cuMemFree(block));
}

static void free_block(void *block)
{
    VP_CHECK(cuMemFree(*(CUdeviceptr *)block));
}

static void release_beside_a_waiting_free(int ordinal)
{
    struct gate gate;
    CUdeviceptr block = vp_alloc(LARGE);
    gate_close(&gate, new_stream(), EXPECT_NO_WAIT);
    pthread_t freer = start_thread(free_block, &block);
    pause_ms(PAUSE_MS);
    SHOW(cuDevicePrimaryCtxRelease(ordinal));
    gate_open(&gate, "the release");
    pthread_join(freer, NULL);
}

CASE(references_outlast_a_reset)
{
    use_device(0);
    VP_CHECK(cuDevicePrimaryCtxReset(0));
    use_device(0);
    release_beside_a_waiting_free(0);
}

CASE(idle_peer_ends_beside_a_waiting_free)
{
    CUcontext owner = use_device(0);
    use_device(1);
    enable_peer_access(owner);
    VP_CHECK(cuCtxSetCurrent(owner));
    release_beside_a_waiting_free(1);
}

CASE(blocks_belong_to_their_context)
{
    CUcontext owner = NULL, first = use_device(0);
    leave_idle(LARGE);
    CUcontext second = create_context(0);
    CUdeviceptr block = vp_alloc(LARGE);
    VP_CHECK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, block));
    say_whether("the second context owns its block", owner == second);
    leave_idle(2 * LARGE);
    VP_CHECK(cuCtxSetCurrent(first));
    block = vp_alloc(2 * LARGE);
    VP_CHECK(cuCtxDestroy(second));
    SHOW(cuMemsetD8(block, 1, 2 * LARGE));
    SHOW(cuCtxSynchronize());
}

static void come_and_go(void *wrong)
{
    for (uint32_t round = 1; round <= 20; round++) {
        use_device(0);
        CUdeviceptr block = vp_alloc(LARGE);
        VP_CHECK(cuMemsetD32(block, round, LARGE / 4));
        *(atomic_int *)wrong += vp_word_at(block) != round;
        VP_CHECK(cuMemFree(block));
        VP_CHECK(cuDevicePrimaryCtxRelease(0));
    }
}

CASE(last_release_races_with_a_retain)
{
    atomic_int wrong = 0;
    VP_CHECK(cuInit(0));
    pthread_t other = start_thread(come_and_go, &wrong);
    come_and_go(&wrong);
    pthread_join(other, NULL);
    printf("%d wrong words\n", wrong);
}

CASE(forked_child_gets_no_block)
{
    CUdeviceptr out = 0;
    int status = 0;
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    CUdeviceptr freed = leave_idle(LARGE);
    if (fork() == 0) {
        SHOW(cuMemFree(freed));
        SHOW(cuMemAlloc(&out, LARGE));
        SHOW(cuMemFree(block));
        _exit(0);
    }
    wait(&status);
    printf("the child's status is %d\n", status);
    SHOW(cuMemFree(block));
}

static CUdeviceptr freed_at_exit[2];

static void free_at_exit(void)
{
    static int next;
    SHOW(cuMemFree(freed_at_exit[next++]));
}

/* One handler runs before those that the driver registers, and one after. */
CASE(frees_during_exit)
{
    atexit(free_at_exit);
    use_device(0);
    leave_idle(LARGE);
    freed_at_exit[0] = vp_alloc(SMALL);
    freed_at_exit[1] = vp_alloc(SMALL);
    atexit(free_at_exit);
}
