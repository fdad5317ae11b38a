/* Multicast objects within one process. Binds are counted, and keep their memory alive. */
#include "sim/driver/memory.h"

#include <stdlib.h>
#include <utlist.h>

struct binding {
    struct sim_memory *memory;
    uint64_t offset, size;
    struct binding *next;
};

struct sim_multicast {
    unsigned team_size, members; /* a bit for each ordinal */
    struct binding *bindings;
};

static struct sim_memory *find(CUmemGenericAllocationHandle handle)
{
    struct sim_memory *object = sim_memory_find(handle);
    return object && object->multicast ? object : NULL;
}

bool sim_multicast_is_complete(const struct sim_memory *object)
{
    const struct sim_multicast *multicast = object->multicast;
    return (unsigned)__builtin_popcount(multicast->members) == multicast->team_size;
}

static void count(const struct binding *binding, int64_t mappings)
{
    binding->memory->device->count.mapped_bytes += (uint64_t)mappings * binding->size;
}

void sim_multicast_count_mapping(const struct sim_memory *object, int64_t sign)
{
    for (struct binding *each = object->multicast->bindings; each; each = each->next)
        count(each, sign);
}

static void unbind(const struct sim_memory *object, struct binding *binding)
{
    LL_DELETE(object->multicast->bindings, binding);
    count(binding, -(int64_t)object->regions);
    binding->memory->bindings--;
    sim_memory_settle(binding->memory);
    free(binding);
}

void sim_multicast_end(struct sim_memory *object)
{
    while (object->multicast->bindings)
        unbind(object, object->multicast->bindings);
    free(object->multicast);
}

static CUresult check_properties(const CUmulticastObjectProp *properties)
{
    if (!properties || properties->numDevices < 2 || properties->numDevices > SIM_MOST_CARDS ||
        properties->flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (sim_settings.model.major < 9)
        return CUDA_ERROR_NOT_SUPPORTED;
    return properties->handleTypes ? sim_refuse("with handle types") : CUDA_SUCCESS;
}

CUresult sim_cuMulticastGetGranularity(size_t *out, const CUmulticastObjectProp *properties,
                                       CUmulticastGranularity_flags option)
{
    CUresult result = (unsigned)option > CU_MULTICAST_GRANULARITY_RECOMMENDED
                          ? CUDA_ERROR_INVALID_VALUE
                          : check_properties(properties);
    return result ? result : SIM_ANSWER(out, SIM_GRANULE);
}

CUresult sim_cuMulticastCreate(CUmemGenericAllocationHandle *out,
                               const CUmulticastObjectProp *properties)
{
    CUresult result = check_properties(properties);
    if (result || !out || !properties->size || properties->size % SIM_GRANULE)
        return result ? result : CUDA_ERROR_INVALID_VALUE;
    struct sim_memory *object = sim_memory_new(NULL, properties->size, false);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object->multicast = sim_new(sizeof *object->multicast);
    object->multicast->team_size = properties->numDevices;
    *out = sim_memory_refer(object);
    return CUDA_SUCCESS;
}

CUresult sim_cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice ordinal)
{
    struct sim_memory *object = find(handle);
    if (!sim_device(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    if (!object || sim_multicast_is_complete(object) || object->multicast->members >> ordinal & 1)
        return CUDA_ERROR_INVALID_VALUE;
    object->multicast->members |= 1U << ordinal;
    return CUDA_SUCCESS;
}

static bool lies_in(const struct sim_memory *memory, uint64_t offset, uint64_t size)
{
    return size && !((offset | size) % SIM_GRANULE) && offset < memory->footprint &&
           size <= memory->footprint - offset;
}

static CUresult bind(struct sim_memory *object, uint64_t offset, struct sim_memory *memory,
                     uint64_t memory_offset, uint64_t size)
{
    if (!object || !memory || !memory->owned || !lies_in(object, offset, size) ||
        !lies_in(memory, memory_offset, size))
        return CUDA_ERROR_INVALID_VALUE;
    if (!sim_multicast_is_complete(object))
        return sim_refuse("where it would wait for devices to join");
    if (!(object->multicast->members >> memory->device->ordinal & 1))
        return CUDA_ERROR_INVALID_DEVICE;
    struct binding *binding;
    LL_FOREACH (object->multicast->bindings, binding) {
        if (binding->memory->device == memory->device && binding->offset < offset + size &&
            offset < binding->offset + binding->size)
            return CUDA_ERROR_INVALID_VALUE;
    }
    binding = sim_new(sizeof *binding);
    *binding = (struct binding){memory, offset, size, NULL};
    LL_PREPEND(object->multicast->bindings, binding);
    memory->bindings++;
    count(binding, object->regions);
    return CUDA_SUCCESS;
}

CUresult sim_cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                                CUmemGenericAllocationHandle memory, size_t memory_offset,
                                size_t size, unsigned long long flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE
                 : bind(find(handle), offset, sim_memory_find(memory), memory_offset, size);
}

CUresult sim_cuMulticastBindAddr(CUmemGenericAllocationHandle handle, size_t offset,
                                 CUdeviceptr address, size_t size, unsigned long long flags)
{
    const struct sim_region *region = sim_region_in(address, 1);
    if (flags || !region || region->kind != SIM_MAPPING)
        return CUDA_ERROR_INVALID_VALUE;
    return bind(find(handle), offset, region->memory, address - region->range.base, size);
}

CUresult sim_cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice ordinal, size_t offset,
                               size_t size)
{
    struct sim_memory *object = find(handle);
    for (struct binding *each = object ? object->multicast->bindings : NULL; each;
         each = each->next) {
        if (each->memory->device == sim_device(ordinal) && each->offset == offset &&
            each->size == size) {
            unbind(object, each);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}
