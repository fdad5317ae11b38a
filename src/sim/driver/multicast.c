/* Multicast objects and logical endpoints within one process. Binds are counted, and keep their
 * memory alive. */
#include "sim/driver/memory.h"

#include <stdlib.h>
#include <string.h>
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
    if (sim_settings.model.major < 9 || !sim_settings.model.nvlink_gb_s)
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

static CUresult new_object(CUmemGenericAllocationHandle *out, uint64_t size, unsigned team_size)
{
    if (!out || !size || size % SIM_GRANULE)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_memory *object = sim_memory_new(NULL, size, false);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object->multicast = sim_new(sizeof *object->multicast);
    object->multicast->team_size = team_size;
    *out = sim_memory_refer(object);
    return CUDA_SUCCESS;
}

CUresult sim_cuMulticastCreate(CUmemGenericAllocationHandle *out,
                               const CUmulticastObjectProp *properties)
{
    CUresult result = check_properties(properties);
    return result ? result : new_object(out, properties->size, properties->numDevices);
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

CUresult sim_cuMulticastBindMem_v2(CUmemGenericAllocationHandle handle, CUdevice ordinal,
                                   size_t offset, CUmemGenericAllocationHandle memory,
                                   size_t memory_offset, size_t size, unsigned long long flags)
{
    const struct sim_memory *found = sim_memory_find(memory);
    return found && found->device == sim_device(ordinal)
               ? sim_cuMulticastBindMem(handle, offset, memory, memory_offset, size, flags)
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMulticastBindAddr_v2(CUmemGenericAllocationHandle handle, CUdevice ordinal,
                                    size_t offset, CUdeviceptr address, size_t size,
                                    unsigned long long flags)
{
    const struct sim_region *region = sim_region_in(address, 1);
    return region && region->device == sim_device(ordinal)
               ? sim_cuMulticastBindAddr(handle, offset, address, size, flags)
               : CUDA_ERROR_INVALID_VALUE;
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

/* Unicast logical endpoints. Each is a multicast object with a team of one. */

#define MOST_ENDPOINTS 1024

static struct endpoint {
    bool reserved, queried;
    CUmemGenericAllocationHandle object; /* 0 until it is created */
} endpoints[MOST_ENDPOINTS];

static bool are_reserved(cuuint32_t first, cuuint32_t count)
{
    bool all = count && first < MOST_ENDPOINTS && count <= MOST_ENDPOINTS - first;
    for (cuuint32_t i = 0; all && i < count; i++)
        all = endpoints[first + i].reserved;
    return all;
}

/* 0 unless the program has made sure that the endpoint is ready. */
static CUmemGenericAllocationHandle ready(cuuint32_t id)
{
    return id < MOST_ENDPOINTS && endpoints[id].queried ? endpoints[id].object : 0;
}

CUresult sim_cuLogicalEndpointIdReserve(cuuint32_t *out, cuuint32_t count)
{
    if (!out || !count)
        return CUDA_ERROR_INVALID_VALUE;
    for (cuuint32_t id = 0, run = 0; id < MOST_ENDPOINTS; id++) {
        run = endpoints[id].reserved ? 0 : run + 1;
        if (run < count)
            continue;
        *out = id + 1 - count;
        while (run--)
            endpoints[*out + run].reserved = true;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult sim_cuLogicalEndpointIdRelease(cuuint32_t first, cuuint32_t count)
{
    if (!are_reserved(first, count))
        return CUDA_ERROR_INVALID_VALUE;
    for (cuuint32_t i = 0; i < count; i++)
        if (endpoints[first + i].object)
            return CUDA_ERROR_INVALID_VALUE;
    memset(&endpoints[first], 0, count * sizeof *endpoints);
    return CUDA_SUCCESS;
}

static CUresult read_properties(const CUlogicalEndpointProp *given,
                                struct sim_endpoint_properties *out)
{
    if (!given)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(out, given, sizeof *out);
    if (out->type == SIM_ENDPOINT_MULTICAST || out->handle_types)
        return sim_refuse("for multicast, or with handle types");
    if (out->type != SIM_ENDPOINT_UNICAST)
        return CUDA_ERROR_INVALID_VALUE;
    return sim_device(out->device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuLogicalEndpointGetLimits(cuuint64_t *alignment, cuuint64_t *most_bytes,
                                        const CUlogicalEndpointProp *given)
{
    struct sim_endpoint_properties properties;
    CUresult result = read_properties(given, &properties);
    if (result || (result = SIM_ANSWER(alignment, SIM_GRANULE)))
        return result;
    return SIM_ANSWER(most_bytes, SIM_MOST_BYTES);
}

CUresult sim_cuLogicalEndpointCreate(cuuint32_t id, const CUlogicalEndpointProp *given)
{
    if (!are_reserved(id, 1) || endpoints[id].object)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_endpoint_properties properties;
    CUresult result = read_properties(given, &properties);
    if (result || (result = new_object(&endpoints[id].object, properties.size, 1)))
        return result;
    return sim_cuMulticastAddDevice(endpoints[id].object, properties.device);
}

CUresult sim_cuLogicalEndpointQuery(cuuint32_t first, cuuint32_t count, int *out)
{
    if (!out || !are_reserved(first, count))
        return CUDA_ERROR_INVALID_VALUE;
    *out = 1;
    for (struct endpoint *each = &endpoints[first]; count--; each++) {
        each->queried = each->object != 0;
        *out &= each->queried;
    }
    return CUDA_SUCCESS;
}

CUresult sim_cuLogicalEndpointDestroy(cuuint32_t id)
{
    CUresult result =
        are_reserved(id, 1) ? sim_cuMemRelease(endpoints[id].object) : CUDA_ERROR_INVALID_VALUE;
    if (!result)
        endpoints[id] = (struct endpoint){.reserved = true};
    return result;
}

CUresult sim_cuLogicalEndpointBindMem(cuuint32_t id, CUdevice ordinal, cuuint64_t offset,
                                      CUmemGenericAllocationHandle memory, cuuint64_t memory_offset,
                                      cuuint64_t size, unsigned long long flags)
{
    return sim_cuMulticastBindMem_v2(ready(id), ordinal, offset, memory, memory_offset, size,
                                     flags);
}

CUresult sim_cuLogicalEndpointBindAddr(cuuint32_t id, CUdevice ordinal, cuuint64_t offset,
                                       void *address, cuuint64_t size, unsigned long long flags)
{
    return sim_cuMulticastBindAddr_v2(ready(id), ordinal, offset, (uintptr_t)address, size, flags);
}

CUresult sim_cuLogicalEndpointUnbind(cuuint32_t id, CUdevice ordinal, cuuint64_t offset,
                                     cuuint64_t size)
{
    return sim_cuMulticastUnbind(ready(id), ordinal, offset, size);
}
