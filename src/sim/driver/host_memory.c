/* Pinned, registered and managed memory. Managed memory stays on the host. */
#include "sim/driver/copy.h"

#include <sys/mman.h>

void *sim_host_map(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    /* The program may have unmapped memory that it had registered. */
    for (struct sim_region *stale; (stale = sim_region_in((uintptr_t)bytes, size));) {
        stale->kind = SIM_REGISTERED;
        sim_region_destroy(stale);
    }
    return bytes;
}

static CUresult allocate(enum sim_region_kind kind, size_t size, unsigned flags, void **out)
{
    CUresult result = sim_unsafe_call();
    if (result)
        return result;
    void *bytes = sim_host_map(size);
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    sim_region_new(kind, (uintptr_t)bytes, size, NULL)->flags = flags;
    *out = bytes;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemHostAlloc(void **out, size_t size, unsigned flags)
{
    if (!out || flags >= 2 * CU_MEMHOSTALLOC_WRITECOMBINED)
        return CUDA_ERROR_INVALID_VALUE;
    *out = NULL;
    return size ? allocate(SIM_PINNED, size, flags | CU_MEMHOSTALLOC_DEVICEMAP, out) : CUDA_SUCCESS;
}

CUresult sim_cuMemAllocHost_v2(void **out, size_t size)
{
    return sim_cuMemHostAlloc(out, size, 0);
}

CUresult sim_cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags)
{
    if (!out || !size || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST))
        return CUDA_ERROR_INVALID_VALUE;
    void *bytes = NULL;
    CUresult result = allocate(SIM_MANAGED, size, flags, &bytes);
    return result ? result : SIM_ANSWER(out, (uintptr_t)bytes);
}

CUresult sim_cuMemFreeHost(void *pointer)
{
    struct sim_region *region = sim_region_based((uintptr_t)pointer);
    if (!region || region->kind != SIM_PINNED)
        return pointer ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    return sim_region_free(region);
}

CUresult sim_cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags)
{
    uint64_t base = (uintptr_t)pointer;
    if (!base || !size || base >= SIM_FIRST_ADDRESS || size > SIM_FIRST_ADDRESS - base ||
        flags >= 2 * CU_MEMHOSTREGISTER_READ_ONLY)
        return CUDA_ERROR_INVALID_VALUE;
    if (sim_region_in(base, size))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    CUresult result = sim_unsafe_call();
    if (!result)
        sim_region_new(SIM_REGISTERED, base, size, NULL)->flags = flags;
    return result;
}

CUresult sim_cuMemHostUnregister(void *pointer)
{
    struct sim_region *region = sim_region_based((uintptr_t)pointer);
    return region && region->kind == SIM_REGISTERED ? sim_region_free(region)
                                                    : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult sim_cuMemHostGetDevicePointer_v2(CUdeviceptr *out, void *pointer, unsigned flags)
{
    const struct sim_region *region = sim_region_in((uintptr_t)pointer, 1);
    return region && region->kind >= SIM_PINNED && !flags ? SIM_ANSWER(out, (uintptr_t)pointer)
                                                          : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemHostGetFlags(unsigned *out, void *pointer)
{
    const struct sim_region *region = sim_region_in((uintptr_t)pointer, 1);
    return region && region->kind == SIM_PINNED ? SIM_ANSWER(out, region->flags)
                                                : CUDA_ERROR_INVALID_VALUE;
}

/* A hint moves nothing here, though a prefetch takes its time in the stream. */
static CUresult check_hint(CUdeviceptr address, size_t size, CUmemLocation where)
{
    const struct sim_region *region = sim_region_in(address, 1);
    if (!region || !sim_region_is_managed(region) || !size ||
        size > sim_region_end(region) - address || where.type == SIM_LOCATION_TYPE_LOCALITY_DOMAIN)
        return CUDA_ERROR_INVALID_VALUE;
    return where.type != CU_MEM_LOCATION_TYPE_DEVICE || sim_device(where.id)
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_DEVICE;
}

static CUmemLocation location_of(CUdevice device)
{
    return (CUmemLocation){.type = device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST
                                                           : CU_MEM_LOCATION_TYPE_DEVICE,
                           .id = device};
}

CUresult sim_cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation where,
                                   unsigned flags, CUstream handle)
{
    struct sim_stream *stream;
    CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : sim_stream_use(handle, &stream);
    if (result || (result = check_hint(address, size, where)))
        return result;
    struct sim_action *transfer = sim_new(sizeof *transfer);
    transfer->ns = sim_transfer_ns(size, sim_settings.model.pcie_gb_s);
    sim_submit(stream, transfer);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream)
{
    return sim_cuMemPrefetchAsync_v2(address, size, location_of(device), 0, stream);
}

CUresult sim_cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                            CUmemLocation where)
{
    if (advice < CU_MEM_ADVISE_SET_READ_MOSTLY || advice > CU_MEM_ADVISE_UNSET_ACCESSED_BY)
        return CUDA_ERROR_INVALID_VALUE;
    return check_hint(address, size, where);
}

CUresult sim_cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device)
{
    return sim_cuMemAdvise_v2(address, size, advice, location_of(device));
}
