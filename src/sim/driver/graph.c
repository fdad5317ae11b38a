/* Graphs run their actions one after another. But for memory nodes, those come from captures. */
#include "sim/driver/work.h"

#include <stdlib.h>

static void destroy(void *self)
{
    struct sim_graph *graph = self;
    for (size_t i = 0; i < graph->count; i++)
        sim_action_drop(graph->actions[i]);
    sim_object_remove(&graph->object);
    free(graph->actions);
    free(graph);
}

struct sim_graph *sim_graph_new(enum sim_kind kind)
{
    struct sim_graph *graph = sim_new(sizeof *graph);
    graph->object.destroy = destroy;
    sim_object_add(kind, &graph->object);
    return graph;
}

void sim_graph_add(struct sim_graph *graph, struct sim_action *action)
{
    bool at_power_of_two = !(graph->count & (graph->count - 1));
    if (at_power_of_two)
        graph->actions = sim_resize(graph->actions, (2 * graph->count + 1) * sizeof(void *));
    graph->actions[graph->count++] = action;
}

static struct sim_action *share(struct sim_action *action)
{
    action->shares++;
    return action;
}

static CUresult destroy_named(enum sim_kind kind, void *handle)
{
    struct sim_graph *graph = sim_object_find(kind, handle);
    if (!graph || graph->capturing)
        return graph ? CUDA_ERROR_ILLEGAL_STATE : CUDA_ERROR_INVALID_VALUE;
    destroy(graph);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphCreate(CUgraph *out, unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE
                 : SIM_ANSWER(out, sim_graph_new(SIM_GRAPH)->object.handle);
}

CUresult sim_cuGraphDestroy(CUgraph handle)
{
    return destroy_named(SIM_GRAPH, handle);
}

CUresult sim_cuGraphExecDestroy(CUgraphExec handle)
{
    return destroy_named(SIM_GRAPH_EXEC, handle);
}

CUresult sim_cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    const struct sim_graph *graph = sim_object_find(SIM_GRAPH, handle);
    if (nodes)
        return sim_refuse("but to count the nodes");
    return graph ? SIM_ANSWER(count, graph->count) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph handle, unsigned long long flags)
{
    const struct sim_graph *graph = sim_object_find(SIM_GRAPH, handle);
    if (!out || !graph || graph->capturing ||
        flags >= 2ULL * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_graph *runnable = sim_graph_new(SIM_GRAPH_EXEC);
    runnable->object.context = sim_current();
    runnable->flags = flags & ~(uint64_t)CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    for (size_t i = 0; i < graph->count; i++)
        sim_graph_add(runnable, share(graph->actions[i]));
    *out = runnable->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphInstantiate_v2(CUgraphExec *out, CUgraph graph, CUgraphNode *failed, char *log,
                                   size_t log_size)
{
    if (failed)
        *failed = NULL;
    if (log && log_size)
        *log = '\0';
    return sim_cuGraphInstantiateWithFlags(out, graph, 0);
}

CUresult sim_cuGraphInstantiateWithParams(CUgraphExec *out, CUgraph graph,
                                          CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    if (!parameters)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = sim_cuGraphInstantiateWithFlags(out, graph, parameters->flags);
    parameters->hErrNode_out = NULL;
    parameters->result_out = result ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return result;
}

CUresult sim_cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t *flags)
{
    const struct sim_graph *graph = sim_object_find(SIM_GRAPH_EXEC, handle);
    return graph ? SIM_ANSWER(flags, graph->flags) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult prepare(CUgraphExec handle, CUstream stream_handle, struct sim_graph **graph,
                        struct sim_stream **stream)
{
    CUresult result = sim_stream_use(stream_handle, stream);
    if (result)
        return result;
    if ((*stream)->capture)
        return sim_capture_break((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    *graph = sim_object_find(SIM_GRAPH_EXEC, handle);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuGraphUpload(CUgraphExec handle, CUstream stream_handle)
{
    struct sim_graph *graph;
    struct sim_stream *stream;
    return prepare(handle, stream_handle, &graph, &stream);
}

CUresult sim_cuGraphLaunch(CUgraphExec handle, CUstream stream_handle)
{
    struct sim_graph *graph = NULL;
    struct sim_stream *stream;
    CUresult result = prepare(handle, stream_handle, &graph, &stream);
    if (!graph || !graph->count)
        return result;
    int64_t at = sim_submit(stream, share(graph->actions[0]))->start;
    for (size_t i = 1; i < graph->count; i++)
        sim_work_queue(stream, share(graph->actions[i]), at);
    return CUDA_SUCCESS;
}
