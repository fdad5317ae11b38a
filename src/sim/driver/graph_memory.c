/* Memory in graphs: its nodes and its figures. A node's handle is its action's address. */
#include "sim/driver/memory.h"

static bool has_node(const struct sim_graph *graph, CUgraphNode node)
{
    for (size_t i = 0; i < graph->count; i++) {
        if (graph->actions[i] == (struct sim_action *)node)
            return true;
    }
    return false;
}

/* A new node runs last, and so after all that it depends on. */
static CUresult check_place(const CUgraphNode *out, const struct sim_graph *graph,
                            const CUgraphNode *after, size_t count)
{
    if (!out || !graph || (count && !after))
        return CUDA_ERROR_INVALID_VALUE;
    if (graph->capturing)
        return sim_refuse("while the graph is captured");
    for (size_t i = 0; i < count; i++) {
        if (!has_node(graph, after[i]))
            return CUDA_ERROR_INVALID_VALUE;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (after[earlier] == after[i])
                return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

static CUresult add_node(CUgraphNode *out, struct sim_graph *graph, struct sim_action *action)
{
    sim_graph_add(graph, action);
    *out = (CUgraphNode)action;
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphAddMemAllocNode(CUgraphNode *out, CUgraph handle, const CUgraphNode *after,
                                    size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *asked)
{
    struct sim_graph *graph = sim_object_find(SIM_GRAPH, handle);
    CUresult result = check_place(out, graph, after, count);
    if (result)
        return result;
    if (!asked || !asked->bytesize || asked->poolProps.handleTypes)
        return CUDA_ERROR_INVALID_VALUE;
    CUmemLocation location = asked->poolProps.location;
    if (asked->poolProps.allocType != CU_MEM_ALLOCATION_TYPE_PINNED || asked->accessDescCount ||
        (location.type != CU_MEM_LOCATION_TYPE_DEVICE && sim_domain_at(location) < 0))
        return sim_refuse("but for pinned memory on a device, without access descriptions");
    struct sim_device *device = sim_device_at(location);
    result = device ? sim_pool_allocate(&asked->dptr, asked->bytesize, device->graph_pool, device)
                    : CUDA_ERROR_INVALID_VALUE;
    return result ? result : add_node(out, graph, sim_new(sizeof(struct sim_action)));
}

CUresult sim_cuGraphAddMemFreeNode(CUgraphNode *out, CUgraph handle, const CUgraphNode *after,
                                   size_t count, CUdeviceptr base)
{
    struct sim_graph *graph = sim_object_find(SIM_GRAPH, handle);
    CUresult result = check_place(out, graph, after, count);
    if (result)
        return result;
    struct sim_region *region = sim_region_based(base);
    if (!region || !region->pool || region->pool != region->device->graph_pool)
        return CUDA_ERROR_INVALID_VALUE;
    return add_node(out, graph, sim_pool_free(region));
}

CUresult sim_cuGraphAddNode(CUgraphNode *out, CUgraph handle, const CUgraphNode *after,
                            size_t count, CUgraphNodeParams *any)
{
    if (!any)
        return CUDA_ERROR_INVALID_VALUE;
    if (any->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return sim_cuGraphAddMemFreeNode(out, handle, after, count, any->free.dptr);
    if (any->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return sim_refuse("but to allocate and free");
    CUDA_MEM_ALLOC_NODE_PARAMS asked = {any->alloc.poolProps, any->alloc.accessDescs,
                                        any->alloc.accessDescCount, any->alloc.bytesize, 0};
    CUresult result = sim_cuGraphAddMemAllocNode(out, handle, after, count, &asked);
    return result ? result : SIM_ANSWER(&any->alloc.dptr, asked.dptr);
}

CUresult sim_cuGraphAddNode_v2(CUgraphNode *out, CUgraph handle, const CUgraphNode *after,
                               const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *any)
{
    return edges ? sim_refuse("with edge data")
                 : sim_cuGraphAddNode(out, handle, after, count, any);
}

/* Graph memory is a pool that the program cannot name. */
static CUmemoryPool graph_pool(CUdevice ordinal)
{
    return sim_device(ordinal) ? sim_device(ordinal)->graph_pool->object.handle : NULL;
}

static CUmemPool_attribute for_pool(CUgraphMem_attribute attribute)
{
    static const CUmemPool_attribute same[] = {
        [CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT] = CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        [CU_GRAPH_MEM_ATTR_USED_MEM_HIGH] = CU_MEMPOOL_ATTR_USED_MEM_HIGH,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT] = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH] = CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
    };
    return (unsigned)attribute < SIM_COUNT(same) ? same[attribute] : 0;
}

CUresult sim_cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                          void *out)
{
    return sim_cuMemPoolGetAttribute(graph_pool(device), for_pool(attribute), out);
}

CUresult sim_cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                          void *value)
{
    return sim_cuMemPoolSetAttribute(graph_pool(device), for_pool(attribute), value);
}

CUresult sim_cuDeviceGraphMemTrim(CUdevice device)
{
    return sim_cuMemPoolTrimTo(graph_pool(device), 0);
}
