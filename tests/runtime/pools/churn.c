/* churn SEED ROUNDS all|exact: threads take and give up memory of every kind at random, in slots
 * that they share, so one thread frees what another made, often from another device's context.
 *
 * After each round, with all threads ended, it prints a line for each device (the live bytes by
 * its own count, then the simulator's counts) and waits for a line of input. */
#include "churn.h"

#include "sim/vpsim.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SLOTS 96
#define THREADS 8
#define STEPS_A_ROUND 150

CUipcMemHandle shared_blocks[SHARED_BLOCKS];

static struct slot slots[SLOTS];
static CUcontext contexts[DEVICES];
static size_t kind_count;

void must(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    fprintf(stderr, "churn: %s gave %d\n", call, (int)result);
    _exit(1);
}

static void check(bool holds, const char *what)
{
    must(holds ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM, what);
}

size_t below(size_t bound, struct worker *worker)
{
    return (size_t)rand_r(&worker->seed) % bound;
}

static void start_driver(void)
{
    MUST(cuInit(0));
    for (int device = 0; device < DEVICES; device++)
        MUST(cuDevicePrimaryCtxRetain(&contexts[device], device));
}

/* A child keeps the blocks until this process has gone. */
static void borrow_blocks(void)
{
    int ends[2];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
    bool is_child = fork() == 0;
    close(ends[is_child]);
    if (!is_child) {
        check(read(ends[1], shared_blocks, sizeof shared_blocks) > 0, "read");
        return;
    }
    setenv("VRAMPOOL_POOL", "cache", 1); /* vmm has no legacy IPC */
    start_driver();
    for (int i = 0; i < SHARED_BLOCKS; i++) {
        CUdeviceptr block = 0;
        MUST(cuCtxSetCurrent(contexts[i % DEVICES]));
        MUST(cuMemAlloc(&block, 1000 + (size_t)i * MIB));
        MUST(cuIpcGetMemHandle(&shared_blocks[i], block));
    }
    check(write(ends[0], shared_blocks, sizeof shared_blocks) > 0, "write");
    _exit(read(ends[0], shared_blocks, 1) != 0);
}

static void step(struct slot *slot, struct worker *worker)
{
    worker->device = (int)below(DEVICES, worker);
    MUST(cuCtxSetCurrent(contexts[worker->device]));
    if (slot->give_up) {
        slot->give_up(slot, worker);
        slot->give_up = NULL;
        slot->live_bytes = 0;
    } else {
        slot->device = worker->device;
        kinds[below(kind_count, worker)](slot, worker);
    }
}

static void *work(void *worker)
{
    for (int i = 0; i < STEPS_A_ROUND; i++) {
        struct slot *slot = &slots[below(SLOTS, worker)];
        pthread_mutex_lock(&slot->lock);
        step(slot, worker);
        pthread_mutex_unlock(&slot->lock);
    }
    return NULL;
}

static void print_counts(int device)
{
    size_t live_bytes = 0;
    for (int i = 0; i < SLOTS; i++)
        live_bytes += slots[i].device == device ? slots[i].live_bytes : 0;
    struct vpsim_memory memory;
    vpsim_memory(device, &memory);
    printf("%zu %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
           live_bytes, memory.owned_bytes, memory.mapped_bytes, memory.imported_bytes,
           memory.pinned_host_bytes, memory.managed_bytes, memory.peak_owned_bytes);
    fflush(stdout);
}

static void run_round(struct worker workers[THREADS])
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, work, &workers[i]) == 0, "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    /* A wait lets pools shrink, as far as the frees on every device have come. */
    for (int i = 0; i < 2 * DEVICES; i++) {
        MUST(cuCtxSetCurrent(contexts[i % DEVICES]));
        MUST(cuCtxSynchronize());
    }
}

int main(int argc, char **argv)
{
    static struct worker workers[THREADS];
    if (argc != 4) {
        fputs("usage: churn SEED ROUNDS all|exact\n", stderr);
        return 2;
    }
    unsigned seed = (unsigned)strtoul(argv[1], NULL, 10);
    frees_cross_kinds = strcmp(argv[3], "all") == 0;
    kind_count = frees_cross_kinds ? all_kinds : exact_kinds;
    borrow_blocks();
    start_driver();
    for (int i = 0; i < SLOTS; i++)
        pthread_mutex_init(&slots[i].lock, NULL);
    for (int i = 0; i < THREADS * DEVICES; i++) {
        workers[i / DEVICES].seed = (unsigned)rand_r(&seed);
        MUST(cuCtxSetCurrent(contexts[i % DEVICES]));
        MUST(cuStreamCreate(&workers[i / DEVICES].streams[i % DEVICES], CU_STREAM_NON_BLOCKING));
    }

    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
        run_round(workers);
        for (int device = 0; device < DEVICES; device++)
            print_counts(device);
        if (getchar() == EOF)
            return 1;
    }
    return 0;
}
