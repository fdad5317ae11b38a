/* A plain CUDA driver-API program that replays a trace of allocations. */
#include "replay/trace.h"
#include "support/kernels.h"

#include <cuda.h>
#include <dlfcn.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: replay TRACE.csv [--passes N] [--no-work] [--device N] [--find-room] [--count-calls]\n"
    "Replays an op,id,bytes trace with cuMemAlloc and cuMemFree, and prints its peak.\n"
    "  --passes N   replay it N times; blocks that outlive a pass are freed before the next\n"
    "  --no-work    allocations only: no copies and no launches\n"
    "  --device N   the device to use, 0 by default\n"
    "  --find-room  only print the number of a device that has room for the trace\n"
    "  --count-calls  print each pass's virtual-memory calls; needs the simulator\n";

/* A trace holds no work, so this is made up. Each new block gets a short kernel, and a stamp that
 * must still be there at its free. Now and then a large block gets a batch of data. */
enum {
    KERNEL_NS = 50000,
    BATCH_BYTES = 2 << 20,
    BLOCKS_PER_BATCH = 32,
    EXIT_USAGE = 2
};

struct block {
    CUdeviceptr address;
    uint64_t bytes, stamp;
};

struct replay {
    const char *path;
    uint64_t passes, device;
    bool no_work, find_room, count_calls;

    struct trace trace;
    size_t line_number; /* 0 between passes */
    struct block *blocks;
    CUfunction kernel;
    void *batch;
    uint64_t alloc_count, live_bytes, peak_bytes;
};

static _Noreturn void fail(const struct replay *replay, const char *what, const char *why)
{
    if (replay->line_number)
        errx(EXIT_FAILURE, "%s:%zu: %s: %s", replay->path, replay->line_number, what, why);
    errx(EXIT_FAILURE, "%s: %s", what, why);
}

static void check(const struct replay *replay, const char *function, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    cuGetErrorName(result, &name);
    fail(replay, function, name ? name : "unknown error");
}

#define CALL(function, ...) check(replay, #function, function(__VA_ARGS__))

static size_t stamp_bytes(const struct block *block)
{
    return block->bytes < sizeof block->stamp ? block->bytes : sizeof block->stamp;
}

static void work_on(struct replay *replay, const struct block *block)
{
    if (block->bytes >= 2 * BATCH_BYTES && replay->alloc_count % BLOCKS_PER_BATCH == 0) {
        CUdeviceptr first = block->address, second = first + BATCH_BYTES;
        CALL(cuMemcpyHtoDAsync, first, replay->batch, BATCH_BYTES, NULL);
        CALL(cuMemcpyDtoDAsync, second, first, BATCH_BYTES, NULL);
        CALL(cuMemcpyDtoHAsync, replay->batch, second, BATCH_BYTES, NULL);
    }
    CALL(cuMemcpyHtoD, block->address, &block->stamp, stamp_bytes(block));
    uint64_t ns = KERNEL_NS;
    CALL(cuLaunchKernel, replay->kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&ns}, NULL);
}

static void allocate(struct replay *replay, uint64_t bytes, struct block *block)
{
    *block = (struct block){.bytes = bytes, .stamp = ++replay->alloc_count};
    CALL(cuMemAlloc, &block->address, bytes);
    replay->live_bytes += bytes;
    if (replay->live_bytes > replay->peak_bytes)
        replay->peak_bytes = replay->live_bytes;
    if (!replay->no_work)
        work_on(replay, block);
}

static void release(struct replay *replay, struct block *block)
{
    uint64_t stamp = block->stamp;
    if (!replay->no_work)
        CALL(cuMemcpyDtoH, &stamp, block->address, stamp_bytes(block));
    if (stamp != block->stamp)
        fail(replay, "wrong data", "the block does not hold what was written to it");
    CALL(cuMemFree, block->address);
    replay->live_bytes -= block->bytes;
    block->address = 0;
}

static void run_pass(struct replay *replay)
{
    for (size_t i = 0; i < replay->trace.block_count; i++) {
        if (replay->blocks[i].address)
            release(replay, &replay->blocks[i]);
    }
    for (size_t i = 0; i < replay->trace.step_count; i++) {
        const struct step *step = &replay->trace.steps[i];
        replay->line_number = i + 2;
        if (step->is_alloc)
            allocate(replay, step->bytes, &replay->blocks[step->block]);
        else
            release(replay, &replay->blocks[step->block]);
    }
    replay->line_number = 0;
}

static CUresult use_device(int ordinal, CUdevice *device)
{
    CUcontext context = NULL;
    CUresult result = cuDeviceGet(device, ordinal);
    if (result == CUDA_SUCCESS)
        result = cuDevicePrimaryCtxRetain(&context, *device);
    return result == CUDA_SUCCESS ? cuCtxSetCurrent(context) : result;
}

static uint64_t virtual_memory_calls(const struct replay *replay)
{
    uint64_t (*calls)(const char *) = dlsym(RTLD_DEFAULT, "vpsim_calls");
    if (!calls)
        fail(replay, "--count-calls", "the driver is not the simulator");
    return calls("cuMemCreate") + calls("cuMemMap") + calls("cuMemSetAccess") +
           calls("cuMemUnmap") + calls("cuMemRelease") + calls("cuMemAlloc_v2") +
           calls("cuMemFree_v2") + calls("cuMemFreeAsync");
}

static void run(struct replay *replay)
{
    CUdevice device = 0;
    check(replay, "cannot use the device", use_device((int)replay->device, &device));
    replay->blocks = calloc(replay->trace.block_count + 1, sizeof *replay->blocks);
    if (!replay->blocks)
        fail(replay, replay->path, "the trace does not fit in host memory");
    if (!replay->no_work) {
        CUmodule module = NULL;
        CALL(cuModuleLoadData, &module, vp_kernels_ptx);
        CALL(cuModuleGetFunction, &replay->kernel, module, "vp_spin");
        CALL(cuMemAllocHost, &replay->batch, BATCH_BYTES);
    }
    for (uint64_t pass = 0; pass < replay->passes; pass++) {
        uint64_t calls = replay->count_calls ? virtual_memory_calls(replay) : 0;
        run_pass(replay);
        if (replay->count_calls)
            printf("%" PRIu64 " driver calls\n", virtual_memory_calls(replay) - calls);
    }
    check(replay, "cuCtxSynchronize", cuCtxSynchronize());
    printf("replay: %" PRIu64 " allocations, at most %" PRIu64 " bytes live\n", replay->alloc_count,
           replay->peak_bytes);
    free(replay->blocks);
}

/* Room is a quarter above the peak, for the driver's rounding. */
static void find_room(const struct replay *replay)
{
    int count = 0;
    CALL(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device = 0;
        size_t free_bytes = 0, total_bytes = 0;
        if (use_device(ordinal, &device) != CUDA_SUCCESS)
            continue;
        CALL(cuMemGetInfo, &free_bytes, &total_bytes);
        CALL(cuDevicePrimaryCtxRelease, device);
        if (free_bytes / 5 * 4 >= replay->trace.peak_bytes) {
            printf("%d\n", ordinal);
            return;
        }
    }
    fail(replay, replay->path, "no device has room for it");
}

static _Noreturn void refuse_usage(void)
{
    fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static uint64_t number_option(const char *name, uint64_t least)
{
    uint64_t number = 0;
    if (parse_number(optarg, '\0', &number) && number >= least && number <= INT_MAX)
        return number;
    warnx("%s takes a whole number from %" PRIu64 " to %d", name, least, INT_MAX);
    refuse_usage();
}

static void read_arguments(int argc, char **argv, struct replay *replay)
{
    static const struct option options[] = {
        {"passes", required_argument, NULL, 'p'},
        {"device", required_argument, NULL, 'd'},
        {"no-work", no_argument, NULL, 'n'},
        {"find-room", no_argument, NULL, 'f'},
        {"count-calls", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'p':
            replay->passes = number_option("--passes", 1);
            break;
        case 'd':
            replay->device = number_option("--device", 0);
            break;
        case 'n':
            replay->no_work = true;
            break;
        case 'f':
            replay->find_room = true;
            break;
        case 'c':
            replay->count_calls = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            refuse_usage();
        }
    }
    if (optind != argc - 1)
        refuse_usage();
    replay->path = argv[optind];
}

int main(int argc, char **argv)
{
    struct replay replay = {.passes = 1};
    read_arguments(argc, argv, &replay);
    replay.trace = trace_read(replay.path);
    check(&replay, "cuInit", cuInit(0));
    if (replay.find_room)
        find_room(&replay);
    else
        run(&replay);
    free(replay.trace.steps);
    return EXIT_SUCCESS;
}
