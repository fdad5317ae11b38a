/* Programs that a careless pool would hang, starve or corrupt. Each runs as it is, and again after
 * a loop has warmed the pool, since a pool may keep only what is asked for again. */
#include "conformance/conformance.h"
#include "conformance/deep_bound.h"

#include <dlfcn.h>
#include <err.h>

#define WARMING_ROUNDS 4
#define LONGEST_DECAY_MS 1000

/* The body frees its first blocks `rounds` times over. */
#define COLD_AND_WARM(name)                                                                        \
    static void name##_after(int rounds);                                                          \
    CASE(name)                                                                                     \
    {                                                                                              \
        name##_after(1);                                                                           \
    }                                                                                              \
    CASE(name##_warmed)                                                                            \
    {                                                                                              \
        name##_after(WARMING_ROUNDS);                                                              \
    }                                                                                              \
    static void name##_after(int rounds)

static void churn(size_t bytes, int rounds)
{
    while (rounds--)
        VP_CHECK(cuMemFree(vp_alloc(bytes)));
}

/* Makes any card as tight as a small one. */
static void leave_room(size_t bytes)
{
    size_t available = free_memory();
    if (available < bytes + LARGE)
        skip("a larger card");
    vp_alloc((available - bytes) / LARGE * LARGE);
}

/* The kernel waits for the host, as a collective waits for its peer, while the host allocates. */
COLD_AND_WARM(room_beside_a_waiting_kernel)
{
    struct gate gate;
    CUdeviceptr block;
    use_device(0);
    CUstream stream = new_stream();
    leave_room(1024 * MIB);
    churn(200 * MIB, rounds);
    gate_close(&gate, stream, EXPECT_NO_WAIT);
    SHOW(cuMemAlloc(&block, 900 * MIB));
    gate_open(&gate, "the allocation");
}

COLD_AND_WARM(room_after_a_smaller_block)
{
    CUdeviceptr block;
    use_device(0);
    leave_room(1024 * MIB);
    churn(256 * MIB, rounds);
    vp_alloc(128 * MIB);
    SHOW(cuMemAlloc(&block, 800 * MIB));
}

struct latecomer {
    struct gate earlier, later;
    CUfunction kernel;
    CUstream stream;
    atomic_bool free_is_next;
};

/* Launches the later kernel while the free waits, and only then lets the earlier one end. */
static void launch_late(void *self)
{
    struct latecomer *late = self;
    while (!late->free_is_next)
        pause_ms(1);
    pause_ms(4 * PAUSE_MS);
    gate_launch(&late->later, late->kernel, late->stream);
    late->earlier.flags[1] = 1;
}

/* Much is idle and the program has grown since, so a pool may want to give memory back. */
COLD_AND_WARM(free_ignores_later_work)
{
    use_device(0);
    struct latecomer late = {.kernel = vp_kernel("vp_signal_wait"), .stream = new_stream()};
    CUstream stream = new_stream();
    churn(LARGE, rounds - 1);
    CUdeviceptr block = vp_alloc(LARGE);
    churn(1024 * MIB, rounds + 2);
    gate_prepare(&late.later, EXPECT_NO_WAIT);
    gate_close(&late.earlier, stream, EXPECT_NO_WAIT);
    vp_alloc(1500 * MIB);
    pthread_t thread = start_thread(launch_late, &late);
    late.free_is_next = true;
    SHOW(cuMemFree(block));
    pthread_join(thread, NULL);
    gate_open(&late.later, "for the later kernel, the call");
    pthread_join(late.earlier.opener, NULL);
    SHOW(cuCtxSynchronize());
}

static void free_block(void *block)
{
    VP_CHECK(cuMemFree(*(CUdeviceptr *)block));
}

COLD_AND_WARM(capture_begins_while_a_free_waits)
{
    struct gate gate;
    CUgraph graph;
    use_device(0);
    CUstream stream = new_stream(), captured = new_stream();
    churn(SMALL, rounds - 1);
    CUdeviceptr block = vp_alloc(SMALL);
    gate_close(&gate, stream, EXPECT_NO_WAIT);
    pthread_t thread = start_thread(free_block, &block);
    pause_ms(PAUSE_MS);
    SHOW(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    SHOW(cuStreamEndCapture(captured, &graph));
    gate_open(&gate, "the capture");
    pthread_join(thread, NULL);
}

/* The parent frees all it has, and starts a kernel. Its child needs nearly all that is left. */
static void leave_room_for_a_neighbour(int rounds, int timeout_ms)
{
    struct gate gate;
    CUdeviceptr block;
    bool is_child = become_two_processes();
    use_device(0);
    meet_partner();
    if (!is_child) {
        CUstream stream = new_stream();
        leave_room(1024 * MIB);
        churn(200 * MIB, rounds);
        gate_close(&gate, stream, EXPECT_NO_WAIT);
    }
    meet_partner();
    if (is_child) {
        CUresult result = cuMemAlloc(&block, 900 * MIB);
        for (int waited = 0; result && waited < timeout_ms; waited += PAUSE_MS) {
            pause_ms(PAUSE_MS);
            result = cuMemAlloc(&block, 900 * MIB);
        }
        show("the neighbour's allocation", result);
    }
    meet_partner();
    if (!is_child)
        gate_open(&gate, "the neighbour");
    part_from_partner();
}

CASE(room_for_a_neighbour)
{
    leave_room_for_a_neighbour(1, 0);
}

/* Memory that is in active reuse may stay from other processes until it has decayed. */
CASE(room_for_a_neighbour_warmed)
{
    leave_room_for_a_neighbour(WARMING_ROUNDS, 10 * LONGEST_DECAY_MS);
}

/* A library that is opened with RTLD_DEEPBIND calls the driver past any preloaded one. */
static const struct deep_bound *open_deep_bound(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("a build without sanitizers");
#endif
    void *library = dlopen("$ORIGIN/libdeep_bound.so", RTLD_NOW | RTLD_DEEPBIND);
    const struct deep_bound *functions = library ? dlsym(library, "deep_bound") : NULL;
    if (!functions)
        errx(EXIT_FAILURE, "%s", dlerror());
    return functions;
}

COLD_AND_WARM(deep_bound_reset)
{
    use_device(0);
    churn(LARGE, rounds);
    const struct deep_bound *plugin = open_deep_bound();
    churn(LARGE, rounds);
    plugin->reset();
    CUdeviceptr theirs = plugin->allocate(LARGE), ours = vp_alloc(LARGE);
    VP_CHECK(cuMemsetD32(theirs, MARK, 1));
    VP_CHECK(cuMemsetD32(ours, ~MARK, 1));
    say_whether("the blocks are distinct", theirs != ours && vp_word_at(theirs) == MARK);
    SHOW(cuMemFree(ours));
}

/* The capture outlasts the decay, so whatever a pool does in the background falls within it. */
COLD_AND_WARM(deep_bound_capture)
{
    use_device(0);
    CUfunction spin = vp_kernel("vp_spin");
    churn(LARGE, rounds);
    const struct deep_bound *plugin = open_deep_bound();
    churn(LARGE, rounds);
    VP_CHECK(cuMemsetD8(vp_alloc(2 * LARGE), 1, 2 * LARGE));
    VP_CHECK(VP_LAUNCH(spin, NULL, 1));
    show("the capture", plugin->capture(spin, LONGEST_DECAY_MS * 3 / 2));
}

COLD_AND_WARM(deep_bound_free)
{
    use_device(0);
    churn(LARGE, rounds);
    CUdeviceptr before = vp_alloc(LARGE);
    const struct deep_bound *plugin = open_deep_bound();
    CUdeviceptr after = vp_alloc(LARGE);
    show("a block from before the library came", plugin->free(before));
    show("a block from after", plugin->free(after));
    CUdeviceptr theirs = plugin->allocate(LARGE), ours = vp_alloc(LARGE);
    say_whether("the next blocks are distinct", theirs != ours);
    SHOW(cuMemFree(theirs));
    SHOW(cuMemFree(ours));
}
