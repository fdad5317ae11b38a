#include "sim/driver/copy.h"

#include <stdlib.h>

struct side {
    uint64_t address, pitch, layer_pitch;
    bool pageable;
    struct sim_device *device; /* NULL on the host */
};

struct transfer {
    struct sim_action action;
    struct side to, from;
    uint64_t width, height, depth;
    struct sim_store staged; /* a pageable source, as it was at the call */
};

bool sim_box_reach(uint64_t width, uint64_t height, uint64_t pitch, uint64_t *out)
{
    return !__builtin_mul_overflow(height, pitch, out) &&
           !__builtin_add_overflow(*out, width, out) && *out <= SIM_MOST_BYTES;
}

static bool within(uint64_t offset, uint64_t size, uint64_t room)
{
    return offset <= room && size <= room - offset;
}

static bool use_array(const struct sim_copy *copy, struct sim_copy_end *end)
{
    const struct sim_array *array = sim_object_find(SIM_ARRAY, (void *)end->address);
    if (!array || (end->x | copy->width) % array->element_bytes ||
        !within(end->x, copy->width, array->row_bytes) ||
        !within(end->y, copy->height, array->rows) || !within(end->z, copy->depth, array->layers))
        return false;
    end->address = array->address;
    end->pitch = array->row_bytes;
    end->rows = array->rows;
    return true;
}

static bool resolve(const struct sim_copy *copy, struct sim_copy_end end,
                    struct sim_context *context, bool write, struct side *out)
{
    if (end.type < CU_MEMORYTYPE_HOST || end.type > CU_MEMORYTYPE_UNIFIED || !end.address ||
        (end.type == CU_MEMORYTYPE_ARRAY && !use_array(copy, &end)))
        return false;
    bool layered = copy->depth > 1 || end.z;
    if (((layered || copy->height > 1) && !within(end.x, copy->width, end.pitch)) ||
        (layered && !within(end.y, copy->height, end.rows)))
        return false;
    uint64_t start, reach;
    *out = (struct side){.pitch = end.pitch};
    if ((layered && !sim_box_reach(0, end.rows, end.pitch, &out->layer_pitch)) ||
        !sim_box_reach(end.x, end.y, end.pitch, &start) ||
        !sim_box_reach(start, end.z, out->layer_pitch, &start) ||
        !sim_box_reach(copy->width, copy->height - 1, end.pitch, &reach) ||
        !sim_box_reach(reach, copy->depth - 1, out->layer_pitch, &reach))
        return false;
    out->address = end.address + start;

    const struct sim_region *region = sim_region_in(out->address, 1);
    if (!region) {
        out->pageable = true;
        return end.type != CU_MEMORYTYPE_DEVICE && out->address < SIM_FIRST_ADDRESS;
    }
    if (region->memory || sim_region_is_managed(region))
        out->device = region->device;
    if (end.type == CU_MEMORYTYPE_HOST && region->memory && region->device)
        return false;
    return sim_access_allowed(context, out->address, reach, write);
}

static uint64_t row_start(const struct transfer *transfer, const struct side *side, uint64_t row)
{
    return side->address + row / transfer->height * side->layer_pitch +
           row % transfer->height * side->pitch;
}

static CUresult locate(const struct side *side, uint64_t address, struct sim_context *context,
                       bool write, struct sim_spot *spot, uint64_t *size)
{
    *spot = (struct sim_spot){.at = address};
    return side->pageable
               ? CUDA_SUCCESS
               : sim_access((struct sim_accessor){context, false}, address, write, spot, size);
}

static void count_traffic(const struct transfer *transfer, uint64_t bytes)
{
    const struct sim_device *from = transfer->from.device, *to = transfer->to.device;
    bool by_nvlink = from && to && sim_settings.model.nvlink_gb_s;
    if (from)
        sim_device_count(from, SIM_DRAM_BYTES, bytes);
    if (to)
        sim_device_count(to, SIM_DRAM_BYTES, bytes);
    if (from && from != to)
        sim_device_count(from, by_nvlink ? SIM_NVLINK_TX : SIM_PCIE_TX, bytes);
    if (to && from != to)
        sim_device_count(to, by_nvlink ? SIM_NVLINK_RX : SIM_PCIE_RX, bytes);
}

static CUresult move_bytes(struct sim_action *action, struct sim_context *context)
{
    struct transfer *transfer = (struct transfer *)action;
    uint64_t total = transfer->width * transfer->height * transfer->depth;
    for (uint64_t done = 0, step; done < total; done += step) {
        uint64_t row = done / transfer->width, x = done % transfer->width;
        struct sim_spot to, from;
        step = transfer->width - x;
        if (locate(&transfer->to, row_start(transfer, &transfer->to, row) + x, context, true, &to,
                   &step) ||
            locate(&transfer->from, row_start(transfer, &transfer->from, row) + x, context, false,
                   &from, &step))
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        sim_store_copy(
            to, transfer->staged.size ? (struct sim_spot){&transfer->staged, done} : from, step);
    }
    count_traffic(transfer, total);
    return CUDA_SUCCESS;
}

static void drop_staged(struct sim_action *action)
{
    sim_store_clear(&((struct transfer *)action)->staged);
}

static void stage(struct transfer *transfer)
{
    uint64_t rows = transfer->height * transfer->depth;
    transfer->staged.size = rows * transfer->width;
    for (uint64_t row = 0; row < rows; row++)
        sim_store_copy((struct sim_spot){&transfer->staged, row * transfer->width},
                       (struct sim_spot){NULL, row_start(transfer, &transfer->from, row)},
                       transfer->width);
}

static void choose_route(struct transfer *transfer)
{
    const struct vpsim_model *model = &sim_settings.model;
    const struct sim_device *from = transfer->from.device, *to = transfer->to.device;
    int gb_s = model->pcie_gb_s;
    if (from && from == to)
        gb_s = model->memory_gb_s / 2; /* each byte is read and written */
    else if (from && to && model->nvlink_gb_s)
        gb_s = model->nvlink_gb_s;
    if (from != to)
        transfer->action.engine = !from ? SIM_ENGINE_H2D : !to ? SIM_ENGINE_D2H : SIM_ENGINE_P2P;
    transfer->action.ns =
        sim_transfer_ns(transfer->width * transfer->height * transfer->depth, gb_s);
}

static bool is_empty(const struct sim_copy *copy)
{
    return !copy->width || !copy->height || !copy->depth;
}

static bool plan(const struct sim_copy *copy, struct sim_context *context, struct transfer *out)
{
    *out = (struct transfer){.action = {.end = move_bytes, .dispose = drop_staged},
                             .width = copy->width,
                             .height = copy->height,
                             .depth = copy->depth};
    if (!resolve(copy, copy->to, context, true, &out->to) ||
        !resolve(copy, copy->from, context, false, &out->from))
        return false;
    choose_route(out);
    return true;
}

bool sim_memops_wait(const struct sim_context *context, uint64_t address)
{
    const struct sim_region *region = sim_region_in(address, 1);
    return context->home->flags & CU_CTX_SYNC_MEMOPS || (region && region->sync_memops);
}

static bool must_wait(const struct transfer *transfer, const struct sim_context *context,
                      bool async)
{
    const struct side *to = &transfer->to, *from = &transfer->from;
    if (async)
        return to->pageable || (!to->device && !from->device);
    return to->address < SIM_FIRST_ADDRESS || from->address < SIM_FIRST_ADDRESS || !to->device ||
           !from->device || sim_memops_wait(context, to->address) ||
           sim_memops_wait(context, from->address);
}

static CUresult submit(const struct sim_copy *copies, size_t count, CUstream handle, bool async,
                       size_t *failed)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    if (result)
        return result;
    if (stream->capture && !async)
        return sim_capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct sim_context *context = stream->object.context;
    for (size_t i = 0; i < count; i++) {
        struct transfer trial;
        if (is_empty(&copies[i]) || plan(&copies[i], context, &trial))
            continue;
        if (failed)
            *failed = i;
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct sim_work *awaited = NULL, *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (is_empty(&copies[i]))
            continue;
        struct transfer *transfer = sim_new(sizeof *transfer);
        plan(&copies[i], context, transfer);
        bool waits = must_wait(transfer, context, async);
        struct sim_work *work = first ? sim_work_queue(stream, &transfer->action, first->start)
                                      : sim_submit(stream, &transfer->action);
        first = first ? first : work;
        if (waits)
            awaited = work;
        else if (work && transfer->from.pageable)
            stage(transfer);
    }
    return sim_work_wait(awaited);
}

CUresult sim_copies_async(const struct sim_copy *copies, size_t count, CUstream stream,
                          size_t *failed)
{
    return submit(copies, count, stream, true, failed);
}

CUresult sim_copy_sync(const struct sim_copy *copy)
{
    return submit(copy, 1, NULL, false, NULL);
}
