/* Times warm pairs of an allocation and a free, on the instant driver. */
#include "bench/steps.h"
#include "replay/trace.h"
#include "support/program.h"

#include <dlfcn.h>
#include <err.h>
#include <execinfo.h>
#include <getopt.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "Usage: pairs [FLAG...]\n"
    "Prints for each pair its nanoseconds, its driver calls, those of them that are not instant,\n"
    "and its misses. By default the pairs come from a ring of 256 live blocks of 256 B to 64 MiB,\n"
    "by cuMemAlloc and cuMemFree.\n"
    "  --peer LIBRARY  its peer_alloc(bytes) and peer_free(block, bytes) instead\n"
    "  --trace CSV     the pairs of a trace instead\n"
    "  --live N        a ring of so many blocks of 256 B to 16 KiB instead\n"
    "  --launch        launches of an empty kernel instead\n"
    "  --pairs N       at least so many\n"
    "  --depth N       under at least so many native frames\n"
    "  --stacks N      a ring's pairs from so many different stacks, up to 1031\n"
    "  --contexts N    with so many contexts alive, each on a device of its own\n"
    "  --threads N     each on a device of its own; the time is for a pair on every thread\n"
    "  --instructions  count those, locks and atomic instructions, in the place of the time\n";

#define RING_BLOCKS 256
#define RING_SIZES 1031 /* so that a slot's size changes at every turn */
#define WARM_UP_PASSES 4
#define MOST_THREADS 16
#define COUNTED_BATCHES 5

static struct {
    const char *peer, *trace_path;
    long live, pairs, depth, stacks, contexts, threads;
    bool launches, counts_instructions;
    struct trace trace;
    void *(*peer_alloc)(size_t bytes);
    void (*peer_free)(void *block, size_t bytes);
    uint64_t (*instant_calls)(void);
    uint64_t (*calls_of)(const char *function);
    pthread_barrier_t barrier;
} bench = {.pairs = 1000000, .threads = 1};

struct runner {
    _Alignas(128) pthread_t thread;
    int device;
    struct block {
        CUdeviceptr address;
        size_t bytes;
    } * blocks;
    size_t block_count, slot, turn, sizes[RING_SIZES];
    CUfunction kernel;
    CUstream stream;
    double pairs, ns, calls, slow_calls, misses;
};

static void take(struct block *block, size_t bytes)
{
    block->bytes = bytes;
    if (bench.peer)
        block->address = (uintptr_t)bench.peer_alloc(bytes);
    else
        VP_CHECK(cuMemAlloc(&block->address, bytes));
}

static void give(struct block *block)
{
    if (block->address && bench.peer)
        bench.peer_free((void *)block->address, block->bytes);
    else if (block->address)
        VP_CHECK(cuMemFree(block->address));
    block->address = 0;
}

static long play_trace(struct runner *runner)
{
    long pairs = 0;
    for (size_t at = 0; at < bench.trace.step_count; at++) {
        const struct step *step = &bench.trace.steps[at];
        pairs += step->is_alloc;
        if (step->is_alloc)
            take(&runner->blocks[step->block], step->bytes);
        else
            give(&runner->blocks[step->block]);
    }
    for (size_t at = 0; at < runner->block_count; at++)
        give(&runner->blocks[at]);
    return pairs;
}

static inline void turn_ring(struct runner *runner)
{
    give(&runner->blocks[runner->slot]);
    take(&runner->blocks[runner->slot], runner->sizes[runner->turn]);
    runner->slot = runner->slot + 1 < runner->block_count ? runner->slot + 1 : 0;
    runner->turn = runner->turn + 1 < RING_SIZES ? runner->turn + 1 : 0;
}

/* Each bit of `path` below the highest picks one of two calls, which the comments keep apart. */
__attribute__((noinline)) static void turn_ring_by(struct runner *runner, long path)
{
    if (path < 2) {
        turn_ring(runner);
    } else if (path % 2) {
        turn_ring_by(runner, path / 2);
        __asm__ volatile("/* odd */");
    } else {
        turn_ring_by(runner, path / 2);
        __asm__ volatile("/* even */");
    }
}

static long play(struct runner *runner, long least)
{
    long pairs = 0;
    /* A stack keeps its size, as in a program. With all mixtures heaptrack needs tens of GB. */
    for (; bench.stacks && pairs < least; pairs++)
        turn_ring_by(runner, bench.stacks + (long)runner->turn % bench.stacks);
    while (bench.trace_path && pairs < least)
        pairs += play_trace(runner);
    for (; bench.launches && pairs < least; pairs++)
        VP_CHECK(cuLaunchKernel(runner->kernel, 1, 1, 1, 1, 1, 1, 0, runner->stream, NULL, NULL));
    for (; pairs < least; pairs++)
        turn_ring(runner);
    return pairs;
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double misses(void)
{
    return (double)(bench.calls_of("cuMemAlloc_v2") + bench.calls_of("cuMemCreate"));
}

/* All threads' calls that the simulator proper has served. */
static double slow_calls(void)
{
#define NAMES_ONE(each, name, ...) #name,
#define NAMES_PTDS(each, name, ...) #name, NAMES_ONE(each, name##_ptds, )
#define NAMES_PTSZ(each, name, ...) #name, NAMES_ONE(each, name##_ptsz, )
    static const char *const names[] = {
#include "sim/driver/every_name.def"
    };
    uint64_t sum = 0;
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        sum += bench.calls_of(names[at]);
    return (double)sum;
}

static long play_in_counted_batches(struct runner *runner)
{
    long pairs = 0;
    for (int batch = 0; batch < COUNTED_BATCHES; batch++) {
        steps_begin();
        long played = play(runner, bench.pairs / COUNTED_BATCHES + 1);
        steps_end(played);
        pairs += played;
    }
    return pairs;
}

static void measure(struct runner *runner)
{
    for (int pass = 0; pass < WARM_UP_PASSES; pass++)
        play(runner, bench.trace_path ? 1 : bench.live / 2 + 2L * RING_SIZES);
    pthread_barrier_wait(&bench.barrier);
    double slow_before = slow_calls(), misses_before = misses();
    uint64_t instant_before = bench.instant_calls();
    pthread_barrier_wait(&bench.barrier);
    double start = now_ns();
    runner->pairs = (double)(bench.counts_instructions ? play_in_counted_batches(runner)
                                                       : play(runner, bench.pairs));
    pthread_barrier_wait(&bench.barrier);
    runner->ns = now_ns() - start;
    runner->slow_calls = (slow_calls() - slow_before) / (double)bench.threads;
    runner->calls = runner->slow_calls + (double)(bench.instant_calls() - instant_before);
    runner->misses = (misses() - misses_before) / (double)bench.threads;
}

__attribute__((noinline)) static void descend(struct runner *runner, long frames)
{
    if (frames > 0)
        descend(runner, frames - 1);
    else
        measure(runner);
    __asm__ volatile("");
}

static void *run(void *self)
{
    struct runner *runner = self;
    unsigned seed = 1;
    void *frames[256];
    for (int device = 1; device < bench.contexts; device++) {
        vp_use_device(device);
        VP_CHECK(cuMemFree(vp_alloc(1)));
    }
    vp_use_device(runner->device);
    for (size_t at = 0; at < RING_SIZES; at++)
        runner->sizes[at] = (size_t)exp2(8 + (bench.live ? 6.0 : 18.0) * rand_r(&seed) / RAND_MAX);
    runner->block_count = bench.trace_path ? bench.trace.block_count
                                           : (size_t)(bench.live ? bench.live : RING_BLOCKS);
    runner->blocks = calloc(runner->block_count + 1, sizeof *runner->blocks);
    runner->kernel = vp_kernel("vp_spin");
    runner->stream = vp_stream(CU_STREAM_NON_BLOCKING);
    descend(runner, bench.depth - backtrace(frames, 256) - 2);
    free(runner->blocks);
    return NULL;
}

/* A real driver has threads, and in a process without any, glibc's locks skip their atomics. */
static void *lie_dormant(void *unused)
{
    pause();
    return unused;
}

static void start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
    if (pthread_create(thread, NULL, body, argument) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
}

static void *symbol(void *library, const char *name)
{
    void *found = dlsym(library, name);
    if (!found)
        errx(EXIT_FAILURE, "%s", dlerror());
    return found;
}

static void read_arguments(int argc, char **argv)
{
    static const struct option flags[] = {{"peer", required_argument, NULL, 'p'},
                                          {"trace", required_argument, NULL, 't'},
                                          {"live", required_argument, NULL, 'l'},
                                          {"pairs", required_argument, NULL, 'n'},
                                          {"depth", required_argument, NULL, 'd'},
                                          {"stacks", required_argument, NULL, 's'},
                                          {"contexts", required_argument, NULL, 'c'},
                                          {"threads", required_argument, NULL, 'j'},
                                          {"launch", no_argument, NULL, 'k'},
                                          {"instructions", no_argument, NULL, 'i'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        long number = optarg ? strtol(optarg, NULL, 10) : 0;
        bench.peer = flag == 'p' ? optarg : bench.peer;
        bench.trace_path = flag == 't' ? optarg : bench.trace_path;
        bench.live = flag == 'l' ? number : bench.live;
        bench.pairs = flag == 'n' ? number : bench.pairs;
        bench.depth = flag == 'd' ? number : bench.depth;
        bench.stacks = flag == 's' ? number : bench.stacks;
        bench.contexts = flag == 'c' ? number : bench.contexts;
        bench.threads = flag == 'j' ? number : bench.threads;
        bench.launches |= flag == 'k';
        bench.counts_instructions |= flag == 'i';
        if (flag == '?' || number < 0 || bench.threads < 1 || bench.threads > MOST_THREADS)
            errx(2, "wrong usage\n%s", usage);
    }
}

int main(int argc, char **argv)
{
    static struct runner runners[MOST_THREADS];
    read_arguments(argc, argv);
    if (bench.counts_instructions)
        steps_watch();
    pthread_t dormant;
    start_thread(&dormant, lie_dormant, NULL);
    pthread_detach(dormant);
    if (bench.trace_path)
        bench.trace = trace_read(bench.trace_path);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    bench.instant_calls = symbol(driver, "vpsim_instant_calls");
    bench.calls_of = symbol(driver, "vpsim_calls");
    if (bench.peer) {
        void *peer = dlopen(bench.peer, RTLD_NOW);
        if (!peer)
            errx(EXIT_FAILURE, "%s", dlerror());
        bench.peer_alloc = symbol(peer, "peer_alloc");
        bench.peer_free = symbol(peer, "peer_free");
    }

    pthread_barrier_init(&bench.barrier, NULL, (unsigned)bench.threads);
    for (int device = 1; device < bench.threads; device++) {
        runners[device].device = device;
        start_thread(&runners[device].thread, run, &runners[device]);
    }
    run(&runners[0]);
    for (int device = 1; device < bench.threads; device++)
        pthread_join(runners[device].thread, NULL);
    if (!bench.counts_instructions)
        printf("ns %.1f\n", runners[0].ns / runners[0].pairs);
    printf("calls %.3f\nslow_calls %.5f\nmisses %.5f\n", runners[0].calls / runners[0].pairs,
           runners[0].slow_calls / runners[0].pairs, runners[0].misses / runners[0].pairs);
    return EXIT_SUCCESS;
}
