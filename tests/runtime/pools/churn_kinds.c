/* Each way to take memory, and to give it up. One that finds no room leaves its slot empty. */
#include "churn.h"

#include <stdlib.h>

#define GRANULE (2 * MIB)

bool frees_cross_kinds;

static bool fits(CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        must(result, "an allocation");
    return result == CUDA_SUCCESS;
}

static void fill(struct slot *slot, take_fn *give_up, size_t live_bytes)
{
    slot->give_up = give_up;
    slot->live_bytes = live_bytes;
}

static size_t any_size(struct worker *worker)
{
    size_t unit = below(2, worker) ? 3 * MIB / 2 : 1000;
    return (1 + below(8, worker)) * unit;
}

static CUstream stream_of(const struct worker *worker)
{
    return worker->streams[worker->device];
}

static void free_plainly(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuMemFree(slot->address));
}

static void free_either_way(struct slot *slot, struct worker *worker)
{
    if (frees_cross_kinds && below(2, worker))
        MUST(cuMemFreeAsync(slot->address, stream_of(worker)));
    else
        free_plainly(slot, worker);
}

static void take_block(struct slot *slot, struct worker *worker)
{
    size_t bytes = any_size(worker);
    if (fits(cuMemAlloc(&slot->address, bytes)))
        fill(slot, free_either_way, bytes);
}

static void take_rows(struct slot *slot, struct worker *worker)
{
    size_t pitch = 0;
    size_t rows = 1 + below(1000, worker);
    if (fits(cuMemAllocPitch(&slot->address, &pitch, 1 + below(5000, worker), rows, 4)))
        fill(slot, free_either_way, pitch * rows);
}

static CUresult create(CUmemGenericAllocationHandle *handle, size_t bytes, CUmemLocation where)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = where};
    return cuMemCreate(handle, bytes, &properties, 0);
}

static CUmemLocation on(int device)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

static void unmap(struct slot *slot, struct worker *worker)
{
    (void)worker;
    CUmemGenericAllocationHandle handle = 0;
    MUST(cuMemRetainAllocationHandle(&handle, (void *)(uintptr_t)slot->address));
    MUST(cuMemUnmap(slot->address, 2 * slot->live_bytes));
    MUST(cuMemRelease(handle));
    MUST(cuMemAddressFree(slot->address, 2 * slot->live_bytes));
}

/* Maps one handle twice, side by side, and leaves only the mappings to keep it alive. */
static void take_mapping(struct slot *slot, struct worker *worker)
{
    size_t bytes = (1 + below(4, worker)) * GRANULE;
    if (!fits(create(&slot->handle, bytes, on(slot->device))))
        return;
    MUST(cuMemAddressReserve(&slot->address, 2 * bytes, 0, 0, 0));
    MUST(cuMemMap(slot->address, bytes, 0, slot->handle, 0));
    MUST(cuMemMap(slot->address + bytes, bytes, 0, slot->handle, 0));
    MUST(cuMemRelease(slot->handle));
    fill(slot, unmap, bytes);
}

static void release(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuMemRelease(slot->handle));
}

static void take_host_handle(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(create(&slot->handle, GRANULE, (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST}));
    fill(slot, release, 0);
}

static void end_multicast(struct slot *slot, struct worker *worker)
{
    if (below(2, worker))
        MUST(cuMulticastUnbind(slot->handle, slot->device, GRANULE, GRANULE));
    MUST(cuMemRelease(slot->handle));
    MUST(cuMemUnmap(slot->address, 2 * GRANULE));
    MUST(cuMemAddressFree(slot->address, 2 * GRANULE));
}

/* Binds half of a handle, before or after mapping the object; only the bind keeps it alive. */
static void take_multicast(struct slot *slot, struct worker *worker)
{
    CUmemGenericAllocationHandle memory = 0;
    CUmulticastObjectProp properties = {.numDevices = DEVICES, .size = 2 * GRANULE};
    int version = 0;
    MUST(cuDriverGetVersion(&version));
    if (version < 12010 || !fits(create(&memory, 2 * GRANULE, on(slot->device))))
        return;
    MUST(cuMulticastCreate(&slot->handle, &properties));
    for (int device = 0; device < DEVICES; device++)
        MUST(cuMulticastAddDevice(slot->handle, device));
    MUST(cuMemAddressReserve(&slot->address, 2 * GRANULE, 0, 0, 0));
    if (below(2, worker)) {
        MUST(cuMemMap(slot->address, 2 * GRANULE, 0, slot->handle, 0));
        MUST(cuMulticastBindMem(slot->handle, GRANULE, memory, 0, GRANULE, 0));
    } else {
        MUST(cuMemMap(slot->address, 2 * GRANULE, 0, memory, 0));
        MUST(cuMulticastBindAddr(slot->handle, GRANULE, slot->address + GRANULE, GRANULE, 0));
        MUST(cuMemUnmap(slot->address, 2 * GRANULE));
        MUST(cuMemMap(slot->address, 2 * GRANULE, 0, slot->handle, 0));
    }
    MUST(cuMemRelease(memory));
    fill(slot, end_multicast, 2 * GRANULE);
}

static void destroy_array(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuArrayDestroy(slot->object));
}

static void take_array(struct slot *slot, struct worker *worker)
{
    CUarray array = NULL;
    size_t width = 1 + below(900, worker), height = 1 + below(300, worker);
    bool is_flat = below(2, worker);
    CUDA_ARRAY_DESCRIPTOR flat = {width, height, CU_AD_FORMAT_FLOAT, 4};
    CUDA_ARRAY3D_DESCRIPTOR solid = {width, height, 3, CU_AD_FORMAT_HALF, 1, 0};
    if (fits(is_flat ? cuArrayCreate(&array, &flat) : cuArray3DCreate(&array, &solid)))
        fill(slot, destroy_array, width * height * (is_flat ? 16 : 6));
    slot->object = array;
}

static void destroy_mipmap(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuMipmappedArrayDestroy(slot->object));
}

static void take_mipmap(struct slot *slot, struct worker *worker)
{
    CUmipmappedArray array = NULL;
    size_t side = 4 * (1 + below(200, worker));
    CUDA_ARRAY3D_DESCRIPTOR shape = {side, side, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0};
    if (fits(cuMipmappedArrayCreate(&array, &shape, 3)))
        fill(slot, destroy_mipmap, 4 * side * side * (16 + 4 + 1) / 16);
    slot->object = array;
}

static void take_managed(struct slot *slot, struct worker *worker)
{
    MUST(cuMemAllocManaged(&slot->address, any_size(worker), CU_MEM_ATTACH_GLOBAL));
    fill(slot, free_plainly, 0);
}

static void free_pinned(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuMemFreeHost(slot->object));
}

static void take_pinned(struct slot *slot, struct worker *worker)
{
    size_t bytes = any_size(worker);
    MUST(below(2, worker) ? cuMemAllocHost(&slot->object, bytes)
                          : cuMemHostAlloc(&slot->object, bytes, CU_MEMHOSTALLOC_PORTABLE));
    fill(slot, free_pinned, 0);
}

static void unregister(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuMemHostUnregister(slot->object));
    free(slot->object);
}

static void take_registered(struct slot *slot, struct worker *worker)
{
    size_t bytes = 1 + below(100000, worker);
    slot->object = malloc(bytes);
    MUST(cuMemHostRegister(slot->object, bytes, 0));
    fill(slot, unregister, 0);
}

static void close_import(struct slot *slot, struct worker *worker)
{
    (void)worker;
    MUST(cuIpcCloseMemHandle(slot->address));
}

static void take_import(struct slot *slot, struct worker *worker)
{
    MUST(cuIpcOpenMemHandle(&slot->address, shared_blocks[below(SHARED_BLOCKS, worker)],
                            CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    fill(slot, close_import, 0);
}

static void take_ordered(struct slot *slot, struct worker *worker)
{
    size_t bytes = any_size(worker);
    if (fits(cuMemAllocAsync(&slot->address, bytes, stream_of(worker))))
        fill(slot, free_either_way, bytes);
}

/* From any device's default pool, or from a new pool that is destroyed at once. */
static void take_from_pool(struct slot *slot, struct worker *worker)
{
    CUmemoryPool pool = NULL;
    size_t bytes = any_size(worker);
    bool is_new = below(4, worker) == 0;
    slot->device = (int)below(DEVICES, worker);
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = on(slot->device)};
    MUST(is_new ? cuMemPoolCreate(&pool, &properties)
                : cuDeviceGetDefaultMemPool(&pool, slot->device));
    if (fits(cuMemAllocFromPoolAsync(&slot->address, bytes, pool, stream_of(worker))))
        fill(slot, free_either_way, bytes);
    MUST(is_new ? cuMemPoolDestroy(pool) : cuMemPoolTrimTo(pool, below(64 * MIB, worker)));
}

/* Pinned or managed, from a location's default pool, its current one or a new one. */
static void take_from_host_pool(struct slot *slot, struct worker *worker)
{
    int version = 0;
    MUST(cuDriverGetVersion(&version));
    if (version < 13000)
        return;
    CUmemoryPool pool = NULL;
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_HOST};
    if (below(2, worker))
        properties = (CUmemPoolProps){CU_MEM_ALLOCATION_TYPE_MANAGED, .location = on(slot->device)};
    size_t route = below(3, worker);
    MUST(route == 0   ? cuMemPoolCreate(&pool, &properties)
         : route == 1 ? cuMemGetMemPool(&pool, &properties.location, properties.allocType)
                      : cuMemGetDefaultMemPool(&pool, &properties.location, properties.allocType));
    MUST(cuMemAllocFromPoolAsync(&slot->address, any_size(worker), pool, stream_of(worker)));
    fill(slot, free_either_way, 0);
    if (route == 0)
        MUST(cuMemPoolDestroy(pool));
}

static void free_from_graph(struct slot *slot, struct worker *worker)
{
    free_either_way(slot, worker);
    if (below(2, worker))
        MUST(cuDeviceGraphMemTrim(slot->device));
}

static CUgraph capture_allocation(struct slot *slot, struct worker *worker, size_t bytes)
{
    CUgraph graph = NULL;
    MUST(cuStreamBeginCapture(stream_of(worker), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    if (fits(cuMemAllocAsync(&slot->address, bytes, stream_of(worker))))
        fill(slot, free_from_graph, bytes);
    MUST(cuStreamEndCapture(stream_of(worker), &graph));
    return graph;
}

/* On any device. */
static CUgraph add_allocation(struct slot *slot, struct worker *worker, size_t bytes)
{
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    slot->device = (int)below(DEVICES, worker);
    CUDA_MEM_ALLOC_NODE_PARAMS asked = {
        {CU_MEM_ALLOCATION_TYPE_PINNED, .location = on(slot->device)}, .bytesize = bytes};
    MUST(cuGraphCreate(&graph, 0));
    if (fits(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &asked)))
        fill(slot, free_from_graph, bytes);
    slot->address = asked.dptr;
    return graph;
}

static void take_in_graph(struct slot *slot, struct worker *worker)
{
    CUgraphExec runnable = NULL;
    size_t bytes = (1 + below(4, worker)) * GRANULE;
    CUgraph graph = (below(2, worker) ? capture_allocation : add_allocation)(slot, worker, bytes);
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    MUST(cuGraphLaunch(runnable, stream_of(worker)));
    MUST(cuStreamSynchronize(stream_of(worker)));
    MUST(cuGraphExecDestroy(runnable));
    MUST(cuGraphDestroy(graph));
}

take_fn *const kinds[] = {take_block,      take_block,          take_block,       take_rows,
                          take_mapping,    take_multicast,      take_array,       take_mipmap,
                          take_managed,    take_pinned,         take_host_handle, take_import,
                          take_registered, take_from_host_pool, take_ordered,     take_from_pool,
                          take_in_graph};
const size_t all_kinds = COUNT(kinds), exact_kinds = COUNT(kinds) - 3;
