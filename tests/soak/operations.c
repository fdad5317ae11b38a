/* What a worker does. Most writes cover whole pages of the simulator's, which then cost it no host
 * memory, and most work takes less time than its call, so that few calls wait. */
#include "soak.h"

#include <pthread.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GRANULE (2 * MIB)
#define TIMED_BYTES MIB
#define TIMED_BURST 4096
#define KEEPSAKE_BYTES (64 * KIB)
#define PINNED_BYTES 256

static size_t below(struct worker *worker, size_t bound)
{
    return (size_t)rand_r(&worker->seed) % bound;
}

static size_t any_size(struct worker *worker)
{
    if (below(worker, 16))
        return 1 + below(worker, (size_t)256 << below(worker, 12));
    return MIB + 64 * KIB * (1 + below(worker, 64));
}

static void free_plainly(struct worker *worker, struct slot *slot)
{
    (void)worker;
    VP_CHECK(cuMemFree(slot->address));
}

static void free_in_order(struct worker *worker, struct slot *slot)
{
    VP_CHECK(cuMemFreeAsync(slot->address, worker->stream));
}

static void free_pinned(struct worker *worker, struct slot *slot)
{
    (void)worker;
    VP_CHECK(cuMemFreeHost((void *)(uintptr_t)slot->address));
}

static void unmap(struct worker *worker, struct slot *slot)
{
    (void)worker;
    VP_CHECK(cuMemUnmap(slot->address, slot->bytes));
    VP_CHECK(cuMemAddressFree(slot->address, slot->bytes));
}

static void take_mapping(struct worker *worker, struct slot *slot)
{
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = worker->device}};
    *slot = (struct slot){.give_up = unmap, .bytes = (1 + below(worker, 4)) * GRANULE};
    VP_CHECK(cuMemCreate(&handle, slot->bytes, &properties, 0));
    VP_CHECK(cuMemAddressReserve(&slot->address, slot->bytes, 0, 0, 0));
    VP_CHECK(cuMemMap(slot->address, slot->bytes, 0, handle, 0));
    VP_CHECK(cuMemRelease(handle));
}

static void take(struct worker *worker, struct slot *slot)
{
    size_t lot = below(worker, 1000), pitch = 0;
    void *pinned = NULL;
    *slot = (struct slot){.give_up = free_plainly, .bytes = any_size(worker)};
    if (lot < 1) {
        VP_CHECK(cuMemAllocManaged(&slot->address, slot->bytes, CU_MEM_ATTACH_GLOBAL));
    } else if (lot < 2) {
        VP_CHECK(cuMemAllocHost(&pinned, slot->bytes));
        *slot = (struct slot){.give_up = free_pinned, .address = (uintptr_t)pinned};
    } else if (lot < 10) {
        take_mapping(worker, slot);
    } else if (lot < 50) {
        VP_CHECK(cuMemAllocAsync(&slot->address, slot->bytes, worker->stream));
        slot->give_up = free_in_order;
    } else if (lot < 80) {
        VP_CHECK(cuMemAllocPitch(&slot->address, &pitch, 1000, 1 + slot->bytes / KIB, 4));
    } else {
        slot->address = vp_alloc(slot->bytes);
        slot->give_up = lot < 100 ? free_in_order : free_plainly;
    }
}

static void take_or_give_up(struct worker *worker)
{
    struct slot *slot = &worker->slots[below(worker, SLOTS)];
    if (slot->give_up) {
        slot->give_up(worker, slot);
        slot->give_up = NULL;
    } else {
        take(worker, slot);
    }
    worker->operations++;
}

static void launch(struct worker *worker)
{
    VP_CHECK(VP_LAUNCH(worker->spin, worker->stream, 100));
    worker->operations++;
}

static void copy(struct worker *worker)
{
    CUdeviceptr first = worker->scratch, second = first + TIMED_BYTES, small = second + TIMED_BYTES;
    size_t lot = below(worker, 10);
    if (lot == 0)
        VP_CHECK(cuMemcpyDtoDAsync(second, first, TIMED_BYTES, worker->stream));
    else if (lot == 1)
        VP_CHECK(cuMemsetD32Async(first, worker->seed, TIMED_BYTES / 4, worker->stream));
    else if (lot % 2)
        VP_CHECK(cuMemcpyHtoDAsync(small, worker->pinned, PINNED_BYTES, worker->stream));
    else
        VP_CHECK(cuMemcpyDtoHAsync(worker->pinned, small, PINNED_BYTES, worker->stream));
    worker->operations++;
}

static void write_keepsake(struct worker *worker)
{
    worker->keepsake = vp_alloc(KEEPSAKE_BYTES);
    worker->keepsake_word = worker->seed;
    VP_CHECK(VP_LAUNCH(worker->fill, worker->stream, worker->keepsake, KEEPSAKE_BYTES / 4,
                       worker->keepsake_word, 0));
}

/* Its data must have outlived any sleep, and all that other threads did. */
static void renew_keepsake(struct worker *worker)
{
    VP_CHECK(cuStreamSynchronize(worker->stream));
    REQUIRE(vp_word_at(worker->keepsake + 4 * below(worker, KEEPSAKE_BYTES / 4)) ==
            worker->keepsake_word);
    VP_CHECK(cuMemFree(worker->keepsake));
    write_keepsake(worker);
    worker->operations += 4;
}

/* A global capture would make the other threads' calls fail. */
static void capture(struct worker *worker)
{
    CUgraph graph = NULL;
    CUgraphExec runnable = NULL;
    CUdeviceptr temporary = 0;
    bool is_relaxed = below(worker, 2);
    VP_CHECK(cuStreamBeginCapture(worker->stream, is_relaxed
                                                      ? CU_STREAM_CAPTURE_MODE_RELAXED
                                                      : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    VP_CHECK(cuMemAllocAsync(&temporary, GRANULE, worker->stream));
    launch(worker);
    copy(worker);
    if (is_relaxed) {
        VP_CHECK(cuMemFree(vp_alloc(any_size(worker))));
        worker->operations += 2;
    }
    VP_CHECK(cuMemFreeAsync(temporary, worker->stream));
    VP_CHECK(cuStreamEndCapture(worker->stream, &graph));
    VP_CHECK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    VP_CHECK(cuGraphLaunch(runnable, worker->stream));
    VP_CHECK(cuStreamSynchronize(worker->stream));
    VP_CHECK(cuGraphExecDestroy(runnable));
    VP_CHECK(cuGraphDestroy(graph));
    worker->operations += 3;
    worker->captures++;
}

static void replace_stream(struct worker *worker)
{
    VP_CHECK(cuStreamSynchronize(worker->stream));
    VP_CHECK(cuStreamDestroy(worker->stream));
    worker->stream = vp_stream(CU_STREAM_NON_BLOCKING);
}

static void *substitute(void *self)
{
    struct worker *worker = self;
    vp_use_device(worker->device);
    take_or_give_up(worker);
    copy(worker);
    launch(worker);
    VP_CHECK(cuDevicePrimaryCtxRelease(worker->device));
    return NULL;
}

static void use_short_lived_thread(struct worker *worker)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, substitute, worker) == 0);
    pthread_join(thread, NULL);
}

void worker_start(struct worker *worker)
{
    vp_use_device(worker->device);
    worker->stream = vp_stream(CU_STREAM_NON_BLOCKING);
    worker->fill = vp_kernel("vp_fill");
    worker->spin = vp_kernel("vp_spin");
    worker->scratch = vp_alloc(2 * TIMED_BYTES + PINNED_BYTES);
    VP_CHECK(cuMemAllocHost((void **)&worker->pinned, PINNED_BYTES));
    write_keepsake(worker);
}

void worker_exhaust_timers(struct worker *worker)
{
    for (int count = 0; count < TIMED_BURST; count++)
        VP_CHECK(cuMemsetD32Async(worker->scratch, 0, TIMED_BYTES / 4, worker->stream));
    VP_CHECK(cuStreamSynchronize(worker->stream));
}

void worker_step(struct worker *worker)
{
    size_t lot = below(worker, 20000);
    if (lot < 1)
        use_short_lived_thread(worker);
    else if (lot < 4)
        replace_stream(worker);
    else if (lot < 10)
        capture(worker);
    else if (lot < 20)
        renew_keepsake(worker);
    else if (lot < 1000)
        copy(worker);
    else if (lot < 5000)
        launch(worker);
    else
        take_or_give_up(worker);
}

void worker_abandon(struct worker *worker)
{
    for (struct slot *slot = worker->slots; slot < worker->slots + SLOTS; slot++) {
        if (slot->give_up == free_in_order || slot->give_up == unmap)
            slot->give_up(worker, slot);
        slot->give_up = NULL;
    }
    VP_CHECK(cuStreamSynchronize(worker->stream));
}
