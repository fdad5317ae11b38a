/* churn SEED THREADS ROUNDS: threads take and give up memory at random in slots that they share,
 * so one thread frees what another made, often from another device's context.
 *
 * After each round, with all threads ended, it prints a line for each device (the live bytes by
 * its own count; the simulator's owned and mapped bytes) and waits for a line of input. */
#include "sim/vpsim.h"

#include <cuda.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEVICES 2
#define SLOTS 48
#define MOST_THREADS 16
#define STEPS_A_ROUND 150
#define MIB ((size_t)1 << 20)

struct slot {
    pthread_mutex_t lock;
    CUdeviceptr address;
    size_t bytes; /* 0: empty */
    int device;
    bool is_mapping;
};

static struct slot slots[SLOTS];
static CUcontext contexts[DEVICES];

#define MUST(call) must(call, #call)

static void must(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    fprintf(stderr, "churn: %s gave %d\n", call, (int)result);
    _exit(1);
}

static bool fits(CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        must(result, "an allocation");
    return result == CUDA_SUCCESS;
}

static size_t below(size_t bound, unsigned *seed)
{
    return (size_t)rand_r(seed) % bound;
}

static void take_block(struct slot *slot, unsigned *seed)
{
    size_t unit = below(2, seed) ? 3 * MIB / 2 : 1000;
    size_t bytes = (1 + below(8, seed)) * unit;
    if (fits(cuMemAlloc(&slot->address, bytes)))
        slot->bytes = bytes;
}

static void take_rows(struct slot *slot, unsigned *seed)
{
    size_t pitch = 0;
    size_t rows = 1 + below(1000, seed);
    if (fits(cuMemAllocPitch(&slot->address, &pitch, 1 + below(5000, seed), rows, 4)))
        slot->bytes = pitch * rows;
}

/* Maps one handle twice, side by side, and leaves only the mappings to keep it alive. */
static void take_mapping(struct slot *slot, unsigned *seed)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = slot->device},
    };
    CUmemGenericAllocationHandle handle = 0;
    size_t bytes = (1 + below(4, seed)) * 2 * MIB;
    if (!fits(cuMemCreate(&handle, bytes, &properties, 0)))
        return;
    MUST(cuMemAddressReserve(&slot->address, 2 * bytes, 0, 0, 0));
    MUST(cuMemMap(slot->address, bytes, 0, handle, 0));
    MUST(cuMemMap(slot->address + bytes, bytes, 0, handle, 0));
    MUST(cuMemRelease(handle));
    slot->bytes = bytes;
    slot->is_mapping = true;
}

static void give_up_mapping(const struct slot *slot)
{
    CUmemGenericAllocationHandle handle = 0;
    MUST(cuMemRetainAllocationHandle(&handle, (void *)(uintptr_t)slot->address));
    MUST(cuMemUnmap(slot->address, 2 * slot->bytes));
    MUST(cuMemRelease(handle));
    MUST(cuMemAddressFree(slot->address, 2 * slot->bytes));
}

static void step(struct slot *slot, unsigned *seed)
{
    static void (*const ways[])(struct slot *, unsigned *) = {take_block, take_block, take_rows,
                                                              take_mapping};
    int device = (int)below(DEVICES, seed);
    MUST(cuCtxSetCurrent(contexts[device]));
    if (!slot->bytes) {
        slot->device = device;
        ways[below(sizeof ways / sizeof *ways, seed)](slot, seed);
        return;
    }
    if (slot->is_mapping)
        give_up_mapping(slot);
    else
        MUST(cuMemFree(slot->address));
    slot->bytes = 0;
    slot->is_mapping = false;
}

static void *work(void *seed)
{
    for (int i = 0; i < STEPS_A_ROUND; i++) {
        struct slot *slot = &slots[below(SLOTS, seed)];
        pthread_mutex_lock(&slot->lock);
        step(slot, seed);
        pthread_mutex_unlock(&slot->lock);
    }
    return NULL;
}

static void print_counts(int device)
{
    size_t live_bytes = 0;
    for (int i = 0; i < SLOTS; i++)
        live_bytes += slots[i].device == device ? slots[i].bytes : 0;
    struct vpsim_memory memory;
    vpsim_memory(device, &memory);
    printf("%zu %" PRIu64 " %" PRIu64 "\n", live_bytes, memory.owned_bytes, memory.mapped_bytes);
    fflush(stdout);
}

static void run_round(long thread_count, unsigned *seed)
{
    pthread_t threads[MOST_THREADS];
    unsigned seeds[MOST_THREADS];
    for (long i = 0; i < thread_count; i++) {
        seeds[i] = (unsigned)rand_r(seed);
        if (pthread_create(&threads[i], NULL, work, &seeds[i]) != 0)
            must(CUDA_ERROR_OPERATING_SYSTEM, "pthread_create");
    }
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    long thread_count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > MOST_THREADS) {
        fprintf(stderr, "usage: churn SEED THREADS ROUNDS, with 1 to %d threads\n", MOST_THREADS);
        return 2;
    }
    unsigned seed = (unsigned)strtoul(argv[1], NULL, 10);
    MUST(cuInit(0));
    for (int device = 0; device < DEVICES; device++)
        MUST(cuDevicePrimaryCtxRetain(&contexts[device], device));
    for (int i = 0; i < SLOTS; i++)
        pthread_mutex_init(&slots[i].lock, NULL);

    for (long rounds = strtol(argv[3], NULL, 10); rounds > 0; rounds--) {
        run_round(thread_count, &seed);
        for (int device = 0; device < DEVICES; device++)
            print_counts(device);
        if (getchar() == EOF)
            return 1;
    }
    return 0;
}
