/* Virtual memory: reserved addresses, handles, mappings and access rights. No call here waits. */
#include "sim/driver/memory.h"

#include <stdlib.h>

#define MOST_HOST_BYTES (1024 * VP_GIB)

static struct vp_ranges reservations;

const struct vp_range *sim_reservation_at(uint64_t address)
{
    return vp_ranges_overlap(&reservations, address, 1);
}

struct sim_memory *sim_memory_find(CUmemGenericAllocationHandle handle)
{
    struct sim_memory *memory = sim_object_find(SIM_MEMORY, (void *)handle);
    return memory && memory->references ? memory : NULL;
}

CUmemGenericAllocationHandle sim_memory_refer(struct sim_memory *memory)
{
    memory->references++;
    if (!memory->object.handle)
        sim_object_add(SIM_MEMORY, &memory->object);
    return (uintptr_t)memory->object.handle;
}

static bool is_granules(uint64_t size)
{
    return size && size % SIM_GRANULE == 0;
}

CUresult sim_cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment,
                                 CUdeviceptr wanted, unsigned long long flags)
{
    if (!sim_settings.vmm)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!out || !is_granules(size) || alignment & (alignment - 1) || wanted % SIM_GRANULE || flags)
        return CUDA_ERROR_INVALID_VALUE;
    uint64_t base = sim_addresses_take(size, SIM_MAX(alignment, SIM_GRANULE), wanted);
    if (!base)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct vp_range *range = sim_new(sizeof *range);
    *range = (struct vp_range){.base = base, .size = size};
    vp_ranges_insert(&reservations, range);
    *out = base;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAddressFree(CUdeviceptr base, size_t size)
{
    struct vp_range *range = vp_ranges_overlap(&reservations, base, 1);
    if (!range || range->base != base || range->size != size || sim_region_in(base, size))
        return CUDA_ERROR_INVALID_VALUE;
    vp_ranges_remove(&reservations, range);
    sim_addresses_give(base, size);
    free(range);
    return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    if (!properties || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return CUDA_ERROR_INVALID_VALUE;
    if (!sim_settings.vmm ||
        properties->requestedHandleTypes & ~(unsigned)CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (sim_domain_at(properties->location) >= 0)
        return sim_device_at(properties->location) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    switch (properties->location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
        return sim_device(properties->location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    case CU_MEM_LOCATION_TYPE_HOST:
        return properties->requestedHandleTypes ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
        return properties->location.id ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult sim_cuMemGetAllocationGranularity(size_t *out, const CUmemAllocationProp *properties,
                                           CUmemAllocationGranularity_flags option)
{
    if ((unsigned)option > CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = check_properties(properties);
    return result ? result : SIM_ANSWER(out, SIM_GRANULE);
}

CUresult sim_cuMemCreate(CUmemGenericAllocationHandle *out, size_t size,
                         const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (!out || !is_granules(size) || flags)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = check_properties(properties);
    if (result)
        return result;
    struct sim_device *device = sim_device_at(properties->location);
    struct sim_memory *memory =
        device || size <= MOST_HOST_BYTES ? sim_memory_new(device, size, device != NULL) : NULL;
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memory->properties = *properties;
    if (!device && sim_current()) {
        memory->pinned_for = sim_current()->device;
        memory->pinned_for->count.pinned_host_bytes += size;
    }
    *out = sim_memory_refer(memory);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemRelease(CUmemGenericAllocationHandle handle)
{
    struct sim_memory *memory = sim_memory_find(handle);
    if (!memory)
        return CUDA_ERROR_INVALID_VALUE;
    memory->references--;
    sim_memory_settle(memory);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *out,
                                                    CUmemGenericAllocationHandle handle)
{
    const struct sim_memory *memory = sim_memory_find(handle);
    return memory && !memory->multicast ? SIM_ANSWER(out, memory->properties)
                                        : CUDA_ERROR_INVALID_VALUE;
}

static struct sim_region *mapping_at(uint64_t address)
{
    struct sim_region *region = sim_region_in(address, 1);
    return region && region->kind == SIM_MAPPING ? region : NULL;
}

CUresult sim_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address)
{
    struct sim_region *mapping = mapping_at((uintptr_t)address);
    return mapping ? SIM_ANSWER(out, sim_memory_refer(mapping->memory)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemMap(CUdeviceptr base, size_t size, size_t offset,
                      CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    const struct vp_range *reserved = sim_reservation_at(base);
    struct sim_memory *memory = sim_memory_find(handle);
    if (!reserved || !memory || flags || !is_granules(size) || base % SIM_GRANULE ||
        size > reserved->base + reserved->size - base || size > memory->footprint ||
        sim_region_in(base, size))
        return CUDA_ERROR_INVALID_VALUE;
    if (offset || size < memory->footprint)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (memory->multicast && !sim_multicast_is_complete(memory))
        return sim_refuse("where it would wait for devices to join a multicast object");
    sim_region_new(SIM_MAPPING, base, size, memory);
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(uint64_t base, uint64_t size)
{
    uint64_t done = 0;
    while (done < size) {
        const struct sim_region *mapping = mapping_at(base + done);
        if (!mapping || mapping->range.base != base + done)
            return false;
        done += mapping->range.size;
    }
    return size && done == size;
}

CUresult sim_cuMemUnmap(CUdeviceptr base, size_t size)
{
    if (!is_whole_mappings(base, size))
        return CUDA_ERROR_INVALID_VALUE;
    for (struct sim_region *mapping; (mapping = sim_region_in(base, size));)
        sim_region_destroy(mapping);
    return CUDA_SUCCESS;
}

CUresult sim_access_describe(const CUmemAccessDesc *descriptions, size_t count,
                             unsigned char *rights)
{
    if (!descriptions || !count)
        return CUDA_ERROR_INVALID_VALUE;
    for (const CUmemAccessDesc *each = descriptions; each < descriptions + count; each++) {
        CUmemLocationType type = each->location.type;
        if (type == CU_MEM_LOCATION_TYPE_HOST || type == CU_MEM_LOCATION_TYPE_HOST_NUMA)
            return sim_refuse("for access by the host");
        if (type != CU_MEM_LOCATION_TYPE_DEVICE ||
            ((unsigned)each->flags > CU_MEM_ACCESS_FLAGS_PROT_READ &&
             each->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE))
            return CUDA_ERROR_INVALID_VALUE;
        if (!sim_device(each->location.id))
            return CUDA_ERROR_INVALID_DEVICE;
    }
    for (size_t i = 0; i < count; i++)
        rights[descriptions[i].location.id] = (unsigned char)descriptions[i].flags;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemSetAccess(CUdeviceptr base, size_t size, const CUmemAccessDesc *descriptions,
                            size_t count)
{
    CUresult result = is_whole_mappings(base, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    struct sim_region *mapping;
    for (uint64_t at = base; !result && (mapping = sim_region_in(at, base + size - at));) {
        result = sim_access_describe(descriptions, count, mapping->access);
        at = sim_region_end(mapping);
    }
    return result;
}

CUresult sim_cuMemGetAccess(unsigned long long *out, const CUmemLocation *location,
                            CUdeviceptr address)
{
    const struct sim_region *mapping = mapping_at(address);
    if (!mapping || !location)
        return CUDA_ERROR_INVALID_VALUE;
    if (location->type != CU_MEM_LOCATION_TYPE_DEVICE)
        return SIM_ANSWER(out, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    return sim_device(location->id) ? SIM_ANSWER(out, mapping->access[location->id])
                                    : CUDA_ERROR_INVALID_DEVICE;
}
