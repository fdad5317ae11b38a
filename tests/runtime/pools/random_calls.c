/* random_calls SEED STEPS makes random calls on two tight cards, and prints each with its result.
 * It is a plain CUDA program, so any pool must leave the output as it is.
 *
 * For stretches a kernel waits for the host, and the program makes only calls that do not wait for
 * it on the bare driver. A call that does wait then never returns, and the alarm names it. */
#include "support/program.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CARDS 2
#define LONGEST_STEP_S 30

enum kind {
    NOTHING,
    BLOCK,
    ORDERED,
    HANDLE,
    ARRAY,
    MODULE
};

static struct slot {
    enum kind kind;
    uint64_t value;
    size_t bytes;
    uint32_t tag; /* in a block's first and last words; 0 if it was not written */
} slots[CARDS][24];

static struct card {
    CUcontext context;
    CUstream busy, idle, captured;
    CUfunction waiter;
} cards[CARDS];

static uint64_t seed;
static int current;
static size_t favourites[6];
static atomic_uint gate[2]; /* the kernel has started; it may end */
static bool is_gate_closed, is_capturing, has_pools, has_one_queue;

static uint64_t below(uint64_t bound)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed >> 33) % bound;
}

static CUresult say(const char *what, size_t bytes, CUresult result)
{
    printf("%s %zu on card %d: %s\n", what, bytes, current, vp_result_name(result));
    return result;
}

static size_t any_size(void)
{
    static const size_t most[] = {4 * KIB, MIB, 8 * MIB, 96 * MIB, 96 * MIB};
    return 8 + 4 * below(most[below(COUNT(most))] / 4);
}

/* Mostly sizes that recur, and some just below them, which a pool might serve with slack. */
static size_t pick_size(void)
{
    size_t size = favourites[below(COUNT(favourites))];
    switch (below(8)) {
    case 0:
        return any_size();
    case 1:
        return size - 4 * below(size / 8);
    default:
        return size;
    }
}

/* Whether work in the idle stream can end now. */
static bool can_work(void)
{
    return !is_capturing && !(is_gate_closed && has_one_queue);
}

static void allocate_block(struct slot *slot, size_t bytes)
{
    CUdeviceptr block = 0;
    if (say("cuMemAlloc", bytes, cuMemAlloc(&block, bytes)))
        return;
    *slot = (struct slot){BLOCK, block, bytes, (uint32_t)below(UINT32_MAX) | 1};
    if (!can_work()) {
        slot->tag = 0;
        return;
    }
    CUstream stream = cards[current].idle;
    VP_CHECK(cuMemsetD32Async(block, slot->tag, 1, stream));
    VP_CHECK(cuMemsetD32Async(block + bytes - 4, slot->tag, 1, stream));
    VP_CHECK(cuStreamSynchronize(stream));
}

static void allocate_ordered(struct slot *slot, size_t bytes)
{
    CUdeviceptr block = 0;
    if (!say("cuMemAllocAsync", bytes, cuMemAllocAsync(&block, bytes, cards[current].idle)))
        *slot = (struct slot){ORDERED, block, bytes, 0};
    VP_CHECK(cuStreamSynchronize(cards[current].idle));
}

static void allocate_handle(struct slot *slot, size_t bytes)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = current}};
    CUmemGenericAllocationHandle handle = 0;
    bytes = (bytes / (2 * MIB) + 1) * 2 * MIB;
    if (!say("cuMemCreate", bytes, cuMemCreate(&handle, bytes, &properties, 0)))
        *slot = (struct slot){HANDLE, handle, bytes, 0};
}

static void allocate_array(struct slot *slot, size_t bytes)
{
    CUDA_ARRAY_DESCRIPTOR shape = {4096, bytes / (16 * KIB) + 1, CU_AD_FORMAT_FLOAT, 1};
    CUarray array = NULL;
    if (!say("cuArrayCreate", bytes, cuArrayCreate(&array, &shape)))
        *slot = (struct slot){ARRAY, (uintptr_t)array, bytes, 0};
}

static void load_code(struct slot *slot)
{
    CUmodule module = NULL;
    CUfunction function;
    VP_CHECK(cuModuleLoadData(&module, vp_kernels_ptx));
    say("cuModuleGetFunction", 0, cuModuleGetFunction(&function, module, "vp_spin"));
    *slot = (struct slot){MODULE, (uintptr_t)module, 0, 0};
}

/* All that the card has left, so that any byte which a pool holds back shows. */
static size_t the_rest(void)
{
    size_t available = 0, total;
    say("cuMemGetInfo", 0, cuMemGetInfo(&available, &total));
    size_t unit = available > 2 * MIB ? 2 * MIB : 512;
    return available < 512 ? 512 : available / unit * unit;
}

static void fill_slot(struct slot *slot)
{
    uint64_t choice = below(20);
    if (choice == 0 && has_pools && can_work())
        allocate_ordered(slot, pick_size());
    else if (choice == 1)
        allocate_handle(slot, pick_size());
    else if (choice == 2)
        allocate_array(slot, pick_size());
    else if (choice == 3)
        load_code(slot);
    else
        allocate_block(slot, choice < 6 ? the_rest() : pick_size());
}

static void check_tag(const struct slot *slot)
{
    if (slot->tag && (vp_word_at(slot->value) != slot->tag ||
                      vp_word_at(slot->value + slot->bytes - 4) != slot->tag))
        puts("a block was overwritten");
}

static void empty_slot(struct slot *slot)
{
    bool may_wait = !is_gate_closed && !is_capturing;
    bool in_order = slot->kind == ORDERED || (slot->kind == BLOCK && (!may_wait || !below(10)));
    if (slot->kind == HANDLE) {
        say("cuMemRelease", slot->bytes, cuMemRelease(slot->value));
    } else if (in_order && has_pools && can_work()) {
        say("cuMemFreeAsync", slot->bytes, cuMemFreeAsync(slot->value, cards[current].idle));
        VP_CHECK(cuStreamSynchronize(cards[current].idle));
    } else if (!may_wait) {
        return;
    } else if (slot->kind == ARRAY) {
        say("cuArrayDestroy", slot->bytes, cuArrayDestroy((CUarray)slot->value));
    } else if (slot->kind == MODULE) {
        say("cuModuleUnload", 0, cuModuleUnload((CUmodule)slot->value));
    } else {
        check_tag(slot);
        say("cuMemFree", slot->bytes, cuMemFree(slot->value));
    }
    slot->kind = NOTHING;
}

static void toggle_gate(void)
{
    if (is_gate_closed) {
        gate[1] = 1;
        for (int card = 0; card < CARDS; card++)
            VP_CHECK(cuStreamSynchronize(cards[card].busy));
    } else {
        gate[0] = gate[1] = 0;
        const struct card *card = &cards[current];
        VP_CHECK(VP_LAUNCH(card->waiter, card->busy, (uintptr_t)gate, (uintptr_t)(gate + 1)));
    }
    is_gate_closed = !is_gate_closed;
    puts(is_gate_closed ? "a kernel waits" : "the kernel has ended");
}

static void toggle_capture(void)
{
    CUstream stream = cards[0].captured;
    CUgraph graph;
    is_capturing = !is_capturing;
    if (is_capturing)
        say("cuStreamBeginCapture", 0,
            cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    else if (!say("cuStreamEndCapture", 0, cuStreamEndCapture(stream, &graph)))
        VP_CHECK(cuGraphDestroy(graph));
}

static void step(void)
{
    uint64_t choice = below(200);
    struct slot *slot = &slots[current][below(COUNT(slots[0]))];
    if (choice < (is_capturing ? 30U : 2U)) {
        toggle_capture();
    } else if (choice > (is_gate_closed ? 185U : 195U) && !is_capturing) {
        toggle_gate();
    } else if (choice == 100) {
        favourites[below(COUNT(favourites))] = any_size();
    } else if (choice > 100 && choice < 104) {
        current = (current + 1) % CARDS;
        VP_CHECK(cuCtxSetCurrent(cards[current].context));
    } else if (choice == 104) {
        usleep(3000);
    } else if (slot->kind) {
        empty_slot(slot);
    } else {
        fill_slot(slot);
    }
}

static void report_wait(int signal)
{
    static const char text[] = "the next call waited for the kernel\n";
    _exit(write(STDOUT_FILENO, text, sizeof text - 1) < 0 ? signal : EXIT_FAILURE);
}

static void prepare(void)
{
    for (int ordinal = CARDS - 1; ordinal >= 0; ordinal--) {
        struct card *card = &cards[ordinal];
        card->context = vp_use_device(ordinal);
        card->busy = vp_stream(CU_STREAM_NON_BLOCKING);
        card->idle = vp_stream(CU_STREAM_NON_BLOCKING);
        card->captured = vp_stream(CU_STREAM_NON_BLOCKING);
        card->waiter = vp_kernel("vp_signal_wait");
    }
    if (below(2))
        VP_CHECK(cuCtxEnablePeerAccess(cards[1].context, 0));
    VP_CHECK(cuMemHostRegister(gate, sizeof gate,
                               CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    int pools = 0;
    VP_CHECK(cuDeviceGetAttribute(&pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    has_pools = pools;
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    has_one_queue = connections && !strcmp(connections, "1");
    for (size_t index = 0; index < COUNT(favourites); index++)
        favourites[index] = any_size();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    seed = strtoull(argv[1], NULL, 10);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGALRM, report_wait);
    prepare();
    for (long steps = strtol(argv[2], NULL, 10); steps > 0; steps--) {
        alarm(LONGEST_STEP_S);
        step();
    }
    if (is_capturing)
        toggle_capture();
    if (is_gate_closed)
        toggle_gate();
    return 0;
}
