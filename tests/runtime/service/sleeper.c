/* sleeper SLEEPS: threads on two devices allocate, fill, check and free, while the main thread puts
 * the process to sleep and wakes it. It fails if data change, or a sleeping device holds memory. */
#include "sim/vpsim.h"
#include "support/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>
#include <vrampool.h>

#define DEVICES 2
#define THREADS 4
#define SLOTS 6

#define REQUIRE(condition) VP_CHECK((condition) ? CUDA_SUCCESS : CUDA_ERROR_ASSERT)

struct block {
    CUdeviceptr address;
    size_t words;
    uint32_t value;
};

static struct worker {
    pthread_t thread;
    unsigned seed;
    int device;
    atomic_long steps;
    CUstream stream;
    CUfunction fill, sum;
    uint64_t *total;
    struct block blocks[SLOTS];
} workers[THREADS];

static atomic_bool is_over;

static void take(struct worker *worker, struct block *block)
{
    size_t most_words = rand_r(&worker->seed) % 2 ? 1000 : 1500000;
    block->words = 1 + (size_t)rand_r(&worker->seed) % most_words;
    block->value = (uint32_t)rand_r(&worker->seed);
    block->address = vp_alloc(4 * block->words);
    if (4 * block->words > 1 << 20)
        REQUIRE(!vp_word_at(block->address) && !vp_word_at(block->address + 4 * block->words - 4));
    VP_CHECK(VP_LAUNCH(worker->fill, worker->stream, block->address, block->words, block->value,
                       200000));
}

static void check_and_free(struct worker *worker, struct block *block)
{
    *worker->total = 0;
    VP_CHECK(VP_LAUNCH(worker->sum, worker->stream, block->address, block->words,
                       (uintptr_t)worker->total, 0));
    if (rand_r(&worker->seed) % 3)
        VP_CHECK(cuMemFree(block->address));
    else
        VP_CHECK(cuMemFreeAsync(block->address, worker->stream));
    VP_CHECK(cuStreamSynchronize(worker->stream));
    REQUIRE(*worker->total == block->words * block->value);
    block->address = 0;
}

static void *work(void *self)
{
    struct worker *worker = self;
    vp_use_device(worker->device);
    worker->stream = vp_stream(CU_STREAM_NON_BLOCKING);
    worker->fill = vp_kernel("vp_fill");
    worker->sum = vp_kernel("vp_sum");
    VP_CHECK(cuMemAllocHost((void **)&worker->total, sizeof *worker->total));
    for (; !is_over; worker->steps++) {
        struct block *block = &worker->blocks[rand_r(&worker->seed) % SLOTS];
        (block->address ? check_and_free : take)(worker, block);
    }
    for (struct block *block = worker->blocks; block < worker->blocks + SLOTS; block++) {
        if (block->address)
            check_and_free(worker, block);
    }
    return NULL;
}

static void await_progress(void)
{
    for (int index = 0; index < THREADS; index++) {
        for (long seen = workers[index].steps; workers[index].steps < seen + 2;)
            usleep(200);
    }
}

static uint64_t check_asleep(int device)
{
    struct vpsim_memory memory;
    struct vrampool_stats stats = {0};
    vpsim_memory(device, &memory);
    REQUIRE(vrampool_device_stats(device, &stats, sizeof stats) == VRAMPOOL_OK);
    REQUIRE(!memory.owned_bytes && !memory.mapped_bytes);
    REQUIRE(!stats.owned_bytes && !stats.mapped_bytes && !stats.live_bytes && !stats.cached_bytes);
    return stats.offloaded_bytes;
}

int main(int argc, char **argv)
{
    long sleeps = argc == 2 ? strtol(argv[1], NULL, 10) : 0, with_data = 0;
    for (int index = 0; index < THREADS; index++) {
        workers[index].seed = (unsigned)index;
        workers[index].device = index % DEVICES;
        REQUIRE(pthread_create(&workers[index].thread, NULL, work, &workers[index]) == 0);
    }
    for (long left = sleeps; left > 0; left--) {
        await_progress();
        REQUIRE(vrampool_sleep() == VRAMPOOL_OK);
        with_data += check_asleep(0) + check_asleep(1) > 0;
        REQUIRE(vrampool_wake() == VRAMPOOL_OK);
    }
    is_over = true;
    for (int index = 0; index < THREADS; index++)
        pthread_join(workers[index].thread, NULL);
    printf("%ld sleeps, %ld with data\n", sleeps, with_data);
    return 0;
}
