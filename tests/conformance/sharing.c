/* Two processes that share memory, or a card. Only the first prints. */
#include "conformance/conformance.h"

#include <unistd.h>

struct region {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
};

static void map_region(struct region *region, int device)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    VP_CHECK(cuMemAddressReserve(&region->address, LARGE, 0, 0, 0));
    VP_CHECK(cuMemMap(region->address, LARGE, 0, region->handle, 0));
    VP_CHECK(cuMemSetAccess(region->address, LARGE, &access, 1));
}

/* As NCCL frees. */
static void drop_region(const struct region *region)
{
    CUmemGenericAllocationHandle handle = 0;
    VP_CHECK(cuMemRetainAllocationHandle(&handle, (void *)region->address));
    VP_CHECK(cuMemRelease(handle));
    VP_CHECK(cuMemUnmap(region->address, LARGE));
    VP_CHECK(cuMemRelease(handle));
    VP_CHECK(cuMemAddressFree(region->address, LARGE));
}

/* NCCL does not clear these buffers, and needs them to start as zeros. */
static void exchange_regions(int device, struct region *mine, struct region *theirs)
{
    CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = type,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    int descriptor = -1;
    char token = 0;
    VP_CHECK(cuMemCreate(&mine->handle, LARGE, &properties, 0));
    map_region(mine, device);
    VP_CHECK(cuMemExportToShareableHandle(&descriptor, mine->handle, type, 0));
    send_to_partner(&token, 1, descriptor);
    close(descriptor);
    descriptor = receive_from_partner(&token, 1);
    VP_CHECK(cuMemImportFromShareableHandle(&theirs->handle, (void *)(intptr_t)descriptor, type));
    close(descriptor);
    map_region(theirs, device);
}

static CUdeviceptr exchange_blocks(CUdeviceptr mine)
{
    CUipcMemHandle handle;
    CUdeviceptr theirs = 0;
    VP_CHECK(cuIpcGetMemHandle(&handle, mine));
    send_to_partner(&handle, sizeof handle, -1);
    receive_from_partner(&handle, sizeof handle);
    VP_CHECK(cuIpcOpenMemHandle(&theirs, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return theirs;
}

/* A device each, where two can reach each other. */
static int device_for(int rank)
{
    int count = 0, reachable = 0;
    VP_CHECK(cuInit(0));
    VP_CHECK(cuDeviceGetCount(&count));
    if (count > 1)
        VP_CHECK(cuDeviceCanAccessPeer(&reachable, 0, 1));
    return reachable ? rank : 0;
}

static void run_collective(bool shares_blocks)
{
    int rank = become_two_processes(), device = device_for(rank);
    use_device(device);
    CUfunction handshake = vp_kernel("vp_signal_wait"), sum = vp_kernel("vp_sum");
    CUstream stream = new_stream();
    for (unsigned round = 1; round <= 3; round++) {
        struct region mine, theirs;
        exchange_regions(device, &mine, &theirs);
        leave_idle(LARGE);
        CUdeviceptr data = vp_alloc(LARGE), result = vp_alloc(SMALL);
        VP_CHECK(cuMemsetD32Async(data, round + 10 * rank, 100, stream));
        VP_CHECK(cuMemsetD8Async(result, 0, SMALL, stream));
        CUdeviceptr their_data = shares_blocks ? exchange_blocks(data) : theirs.address;
        leave_idle(2 * LARGE);

        /* The second rank is late, and needs the first to allocate while its kernel waits. */
        if (rank)
            meet_partner();
        VP_CHECK(VP_LAUNCH(handshake, stream, mine.address, theirs.address));
        pause_ms(rank ? 0 : PAUSE_MS);
        CUdeviceptr scratch = vp_alloc(5 * LARGE);
        VP_CHECK(VP_LAUNCH(sum, stream, their_data, 100, result, 0));
        if (!rank)
            meet_partner();
        VP_CHECK(cuStreamSynchronize(stream));
        if (!rank)
            printf("round %u: the partner's data add up to %u\n", round, vp_word_at(result));

        if (shares_blocks)
            VP_CHECK(cuIpcCloseMemHandle(their_data));
        meet_partner();
        drop_region(&theirs);
        drop_region(&mine);
        VP_CHECK(cuMemFree(data));
        VP_CHECK(cuMemFree(result));
        VP_CHECK(cuMemFree(scratch));
    }
    part_from_partner();
}

CASE(collective_in_two_processes)
{
    run_collective(true);
}

CASE(collective_without_legacy_ipc)
{
    run_collective(false);
}

/* All of the card but the 256 MiB that a pool may keep for a moment, and a margin. */
static CUresult fill_and_free(size_t room)
{
    size_t chunk = 64 * MIB, wanted = (room - 320 * MIB) / chunk, count = 0;
    CUdeviceptr *blocks = calloc(wanted, sizeof *blocks);
    CUresult result = blocks ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
    while (!result && count < wanted && !(result = cuMemAlloc(&blocks[count], chunk)))
        count++;
    while (count)
        VP_CHECK(cuMemFree(blocks[--count]));
    free(blocks);
    return result;
}

CASE(two_processes_take_turns_on_a_card)
{
    int rank = become_two_processes();
    use_device(0);
    meet_partner();
    size_t room = free_memory();
    meet_partner();
    for (int turn = 0; turn < 6; turn++) {
        CUresult result = CUDA_SUCCESS;
        if (turn % 2 == rank) {
            result = fill_and_free(room);
            send_to_partner(&result, sizeof result, -1);
        } else {
            receive_from_partner(&result, sizeof result);
        }
        if (!rank)
            printf("turn %d: %s\n", turn, vp_result_name(result));
    }
    part_from_partner();
}

/* As vLLM sleeps: the memory must be there for others at once. */
CASE(released_handles_go_to_others)
{
    int rank = become_two_processes();
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
    use_device(0);
    meet_partner();
    size_t most = (free_memory() - 32 * MIB) / (2 * MIB) * (2 * MIB);
    meet_partner();
    if (rank) {
        CUmemGenericAllocationHandle handle = 0;
        VP_CHECK(cuMemCreate(&handle, most, &properties, 0));
        VP_CHECK(cuMemRelease(handle));
    }
    meet_partner();
    if (!rank)
        SHOW(cuMemAlloc(&(CUdeviceptr){0}, most));
    part_from_partner();
}
