#include "sim/driver/copy.h"

struct fill {
    struct sim_action action;
    uint64_t address, pitch, width, height; /* width in bytes */
    uint32_t word;
};

struct request {
    CUdeviceptr address;
    size_t pitch;
    uint32_t value;
    size_t element_bytes, width, height;
};

static CUresult write_rows(struct sim_action *action, struct sim_context *context)
{
    const struct fill *fill = (struct fill *)action;
    CUresult result = CUDA_SUCCESS;
    for (uint64_t row = 0; row < fill->height && !result; row++)
        result = sim_access_fill((struct sim_accessor){context, false},
                                 fill->address + row * fill->pitch, fill->width, fill->word);
    sim_device_count(context->device, SIM_DRAM_BYTES, fill->width * fill->height);
    return result;
}

/* Even without "Async" in its name, a memset of device memory returns before it has ended. */
static CUresult submit(struct request asked, CUstream handle, bool async)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    if (result || !asked.width || !asked.height)
        return result;
    if (stream->capture && !async)
        return sim_capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct sim_context *context = stream->object.context;
    uint64_t width, reach;
    if (!sim_box_reach(0, asked.width, asked.element_bytes, &width) ||
        !sim_box_reach(width, asked.height - 1, asked.pitch, &reach) ||
        (asked.height > 1 && asked.pitch < width) ||
        (asked.address | asked.pitch) % asked.element_bytes ||
        !sim_access_allowed(context, asked.address, reach, true))
        return CUDA_ERROR_INVALID_VALUE;

    struct fill *fill = sim_new(sizeof *fill);
    *fill = (struct fill){{.end = write_rows}, asked.address, asked.pitch, width,
                          asked.height,        asked.value};
    for (size_t bytes = asked.element_bytes; bytes < sizeof fill->word; bytes *= 2)
        fill->word |= fill->word << 8 * bytes;
    fill->action.ns = sim_transfer_ns(width * asked.height, sim_settings.model.memory_gb_s);
    struct sim_work *work = sim_submit(stream, &fill->action);
    bool waits =
        !async && (asked.address < SIM_FIRST_ADDRESS || sim_memops_wait(context, asked.address));
    return waits ? sim_work_wait(work) : CUDA_SUCCESS;
}

CUresult sim_cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, NULL, false);
}

CUresult sim_cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count,
                             CUstream stream)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, stream, true);
}

CUresult sim_cuMemsetD16_v2(CUdeviceptr address, unsigned short value, size_t count)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, NULL, false);
}

CUresult sim_cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count,
                              CUstream stream)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, stream, true);
}

CUresult sim_cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, NULL, false);
}

CUresult sim_cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream)
{
    return submit((struct request){address, 0, value, sizeof value, count, 1}, stream, true);
}

CUresult sim_cuMemsetD2D8_v2(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                             size_t height)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, NULL,
                  false);
}

CUresult sim_cuMemsetD2D8Async(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                               size_t height, CUstream stream)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, stream,
                  true);
}

CUresult sim_cuMemsetD2D16_v2(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                              size_t height)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, NULL,
                  false);
}

CUresult sim_cuMemsetD2D16Async(CUdeviceptr address, size_t pitch, unsigned short value,
                                size_t width, size_t height, CUstream stream)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, stream,
                  true);
}

CUresult sim_cuMemsetD2D32_v2(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                              size_t height)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, NULL,
                  false);
}

CUresult sim_cuMemsetD2D32Async(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                                size_t height, CUstream stream)
{
    return submit((struct request){address, pitch, value, sizeof value, width, height}, stream,
                  true);
}
