/* Work whose true figures the program knows, or measures itself, for gpu-check to hold the log to.
 */
#include "gpu/probes.h"

/* What the program holds, named as the log's gauges are. Idle memory in our pool comes on top. */
static struct {
    size_t live, owned, mapped, driver_idle, pinned_host, managed;
} held;

static void step(const char *name)
{
    VP_CHECK(cuCtxSynchronize());
    figure("live_bytes", (double)held.live);
    figure("owned_bytes", (double)held.owned);
    figure("mapped_bytes", (double)held.mapped);
    figure("driver_idle_bytes", (double)held.driver_idle);
    figure("pinned_host_bytes", (double)held.pinned_host);
    figure("managed_bytes", (double)held.managed);
    nvml_figures();
    pause_at(name);
}

static void hold(CUdeviceptr *blocks, size_t count, size_t asked, size_t rounded)
{
    for (size_t index = 0; index < count; index++)
        blocks[index] = vp_alloc(asked);
    held.live += count * asked;
    held.owned += count * rounded;
    held.mapped += count * rounded;
}

static void hold_a_handle_twice(void)
{
    struct mapping mapping;
    VP_CHECK(map_new(CU_MEM_LOCATION_TYPE_DEVICE, 128 * MIB, &mapping));
    VP_CHECK(map_again(&mapping));
    held.live += mapping.bytes;
    held.owned += mapping.bytes;
    held.mapped += 2 * mapping.bytes;
}

static void hold_a_stream_ordered_block(void)
{
    CUdeviceptr block = 0;
    VP_CHECK(cuMemAllocAsync(&block, 100 * MIB, NULL));
    VP_CHECK(cuStreamSynchronize(NULL));
    size_t reserved = reserved_by(default_pool());
    held.live += 100 * MIB;
    held.owned += reserved;
    held.mapped += reserved;
    held.driver_idle = reserved - 100 * MIB;
}

CASE(hold_each_kind_of_memory)
{
    static CUdeviceptr large[1], odd[64], small[4096];
    void *host = NULL;
    CUdeviceptr managed = 0;
    use_device(0);
    /* What the driver sets up at a first use belongs before the first reading. */
    hold(large, 1, 2 * MIB, 2 * MIB);
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_spin"), new_stream(), 1000));
    VP_CHECK(cuMemsetD8(large[0], 0, 2 * MIB));
    step("a context");

    hold(large, 1, 512 * MIB, 512 * MIB);
    step("a block of 512 MiB");
    hold(odd, COUNT(odd), 3 * MIB, 4 * MIB);
    step("64 blocks of 3 MiB");
    hold(small, COUNT(small), 16 * KIB, 16 * KIB);
    step("4,096 blocks of 16 KiB");
    if (device_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
        hold_a_handle_twice();
        step("a handle mapped twice");
    }
    if (device_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)) {
        hold_a_stream_ordered_block();
        step("a stream-ordered block");
    }
    VP_CHECK(cuMemAllocHost(&host, 32 * MIB));
    held.pinned_host = 32 * MIB;
    if (cuMemAllocManaged(&managed, 32 * MIB, CU_MEM_ATTACH_GLOBAL) == CUDA_SUCCESS)
        held.managed = 32 * MIB;
    step("pinned and managed memory");

    VP_CHECK(cuMemFree(large[0]));
    held.live -= 512 * MIB;
    held.owned -= 512 * MIB;
    held.mapped -= 512 * MIB;
    step("the large block freed");
    churn(96 * MIB);
    step("a loop's block freed");
}

CASE(churn_and_read_back)
{
    static const size_t sizes[] = {SMALL, 3 * MIB, 16 * MIB};
    int allocations = 0, wrong = 0, dirty = 0;
    use_device(0);
    for (unsigned round = 1; round <= 100; round++) {
        CUdeviceptr blocks[COUNT(sizes)];
        for (size_t index = 0; index < COUNT(sizes); index++, allocations++) {
            CUdeviceptr last = (blocks[index] = vp_alloc(sizes[index])) + sizes[index] - 4;
            /* The first rounds' blocks are the driver's, which promises nothing. */
            dirty +=
                round > 5 && sizes[index] > MIB && (vp_word_at(blocks[index]) || vp_word_at(last));
            VP_CHECK(cuMemsetD32(blocks[index], round + 1000 * index, sizes[index] / 4));
        }
        for (size_t index = 0; index < COUNT(sizes); index++) {
            wrong += vp_word_at(blocks[index] + sizes[index] - 4) != round + 1000 * index;
            VP_CHECK(cuMemFree(blocks[index]));
        }
    }
    figure("allocations", allocations);
    figure("wrong", wrong);
    figure("dirty", dirty);
}

#define COPIES 3

enum direction {
    TO_DEVICE,
    TO_HOST,
    WITHIN
};

/* The copies queue behind a gate, so that the host's own delays fall between no two events. */
static void time_copies(enum direction direction, const char *name, size_t bytes, void *host)
{
    struct gate gate;
    CUevent starts[COPIES], ends[COPIES];
    CUdeviceptr first = vp_alloc(bytes), second = direction == WITHIN ? vp_alloc(bytes) : 0;
    CUstream stream = new_stream();
    gate_close(&gate, stream, 2000);
    for (size_t index = 0; index < COPIES; index++) {
        starts[index] = record_event(stream);
        VP_CHECK(direction == TO_DEVICE ? cuMemcpyHtoDAsync(first, host, bytes, stream)
                 : direction == TO_HOST ? cuMemcpyDtoHAsync(host, first, bytes, stream)
                                        : cuMemcpyDtoDAsync(second, first, bytes, stream));
        ends[index] = record_event(stream);
    }
    gate_open(&gate, name);

    double seconds = 0;
    for (size_t index = 0; index < COPIES; index++)
        seconds += seconds_between(starts[index], ends[index]);
    printf("# %s_bytes %zu\n# %s_s %.9f\n", name, COPIES * bytes, name, seconds);
}

CASE(copy_each_way)
{
    void *host = NULL;
    use_device(0);
    VP_CHECK(cuMemAllocHost(&host, 128 * MIB));
    time_copies(TO_DEVICE, "h2d", 128 * MIB, host);
    time_copies(TO_HOST, "d2h", 128 * MIB, host);
    /* Long enough on the fastest card that an event's own few microseconds do not count. */
    time_copies(WITHIN, "d2d", free_memory() > 8 * GIB ? 2 * GIB : 256 * MIB, NULL);
}

CASE(spin_with_gaps)
{
    double by_events = 0, asked = 0;
    use_device(0);
    CUfunction spin = vp_kernel("vp_spin");
    CUstream stream = new_stream();
    for (int burst = 0; burst < 4; burst++) {
        CUevent start = record_event(stream);
        for (int launch = 0; launch < 4; launch++) {
            VP_CHECK(VP_LAUNCH(spin, stream, 20 * NS_PER_MS));
            asked += 0.020;
        }
        by_events += seconds_between(start, record_event(stream));
        pause_ms(60);
    }
    figure("asked_s", asked);
    figure("events_s", by_events);
}

CASE(stay_busy)
{
    use_device(0);
    CUfunction spin = vp_kernel("vp_spin");
    CUstream stream = new_stream();
    announce("busy");
    do {
        VP_CHECK(VP_LAUNCH(spin, stream, 100 * NS_PER_MS));
        VP_CHECK(cuStreamSynchronize(stream));
    } while (!was_answered());
}
