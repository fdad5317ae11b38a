/* What can be asked about an address. */
#include "sim/driver/memory.h"

#include <string.h>

#define IS(name) CU_POINTER_ATTRIBUTE_##name

static struct sim_region *visible_region(uint64_t address)
{
    struct sim_region *region = sim_region_in(address, 1);
    return region && region->kind != SIM_ARRAY_DATA ? region : NULL;
}

static size_t width_of(CUpointer_attribute attribute)
{
    if (attribute == SIM_POINTER_ATTRIBUTE_LOCALITY_DOMAIN)
        return sizeof(int);
    switch (attribute) {
    case IS(P2P_TOKENS):
        return sizeof(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS);
    case IS(MEMORY_TYPE):
    case IS(SYNC_MEMOPS):
    case IS(IS_MANAGED):
    case IS(DEVICE_ORDINAL):
    case IS(IS_LEGACY_CUDA_IPC_CAPABLE):
    case IS(MAPPED):
    case IS(IS_GPU_DIRECT_RDMA_CAPABLE):
    case IS(ACCESS_FLAGS):
    case IS(IS_HW_DECOMPRESS_CAPABLE):
        return sizeof(uint32_t);
    default:
        return sizeof(uint64_t);
    }
}

static uint64_t rights_here(const struct sim_region *region)
{
    struct sim_context *context = sim_current();
    return context ? sim_access_rights((struct sim_accessor){context, true}, region) : 0;
}

static uint64_t value_of(const struct sim_region *region, CUpointer_attribute attribute,
                         uint64_t address)
{
    const struct sim_memory *memory = region->memory;
    const struct vp_range *range =
        region->kind == SIM_MAPPING ? sim_reservation_at(address) : &region->range;
    bool on_device = sim_region_is_managed(region) || (memory && memory->device);
    if (attribute == SIM_POINTER_ATTRIBUTE_LOCALITY_DOMAIN)
        return (uint64_t)(region->pool ? sim_domain_at(region->pool->location)
                          : memory     ? sim_domain_at(memory->properties.location)
                                       : -1);
    switch (attribute) {
    case IS(CONTEXT):
        return region->context ? (uintptr_t)region->context->object.handle : 0;
    case IS(MEMORY_TYPE):
        return on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    case IS(DEVICE_POINTER):
        return address;
    case IS(HOST_POINTER):
        return memory ? 0 : address;
    case IS(P2P_TOKENS):
    case IS(BUFFER_ID):
        return region->buffer_id;
    case IS(SYNC_MEMOPS):
        return region->sync_memops;
    case IS(IS_MANAGED):
        return sim_region_is_managed(region);
    case IS(DEVICE_ORDINAL):
        return region->device ? (uint64_t)region->device->ordinal : 0;
    case IS(IS_LEGACY_CUDA_IPC_CAPABLE):
        return region->kind == SIM_BLOCK;
    case IS(RANGE_START_ADDR):
        return range->base;
    case IS(RANGE_SIZE):
        return range->size;
    case IS(MAPPED):
        return true;
    case IS(ALLOWED_HANDLE_TYPES):
        return memory ? memory->properties.requestedHandleTypes : 0;
    case IS(IS_GPU_DIRECT_RDMA_CAPABLE):
        return region->kind == SIM_BLOCK ||
               (memory && memory->properties.allocFlags.gpuDirectRDMACapable);
    case IS(ACCESS_FLAGS):
        return rights_here(region);
    case IS(MEMPOOL_HANDLE):
        return region->pool ? (uintptr_t)region->pool->object.handle : 0;
    case IS(MAPPING_SIZE):
        return memory ? memory->footprint : region->range.size;
    case IS(MAPPING_BASE_ADDR):
        return region->range.base;
    case IS(MEMORY_BLOCK_ID):
        return memory ? memory->id : 0;
    default:
        return 0;
    }
}

/* With no region, the answer for an unknown pointer. */
static void answer(void *out, struct sim_region *region, CUpointer_attribute attribute,
                   uint64_t address)
{
    uint64_t wide[2] = {region ? value_of(region, attribute, address) : 0};
    if (!region && attribute == IS(DEVICE_ORDINAL))
        wide[0] = (uint64_t)CU_DEVICE_INVALID;
    if (region && attribute == IS(P2P_TOKENS))
        region->sync_memops = true;
    uint32_t narrow = (uint32_t)wide[0];
    memcpy(out, width_of(attribute) == sizeof narrow ? (void *)&narrow : wide, width_of(attribute));
}

static bool is_attribute(CUpointer_attribute attribute)
{
    if (attribute == SIM_POINTER_ATTRIBUTE_LOCALITY_DOMAIN)
        return sim_settings.driver_version >= SIM_LOCALITY_DOMAINS_SINCE;
    return attribute >= IS(CONTEXT) && attribute <= IS(IS_HW_DECOMPRESS_CAPABLE);
}

CUresult sim_cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address)
{
    struct sim_region *region = visible_region(address);
    if (!out || !region || !is_attribute(attribute) ||
        (attribute == IS(HOST_POINTER) && region->memory) ||
        (attribute == IS(P2P_TOKENS) && region->kind != SIM_BLOCK))
        return CUDA_ERROR_INVALID_VALUE;
    answer(out, region, attribute, address);
    return CUDA_SUCCESS;
}

CUresult sim_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **out,
                                    CUdeviceptr address)
{
    if (!count || !attributes || !out)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++)
        if (!out[i] || !is_attribute(attributes[i]))
            return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++)
        answer(out[i], visible_region(address), attributes[i], address);
    return CUDA_SUCCESS;
}

CUresult sim_cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                                   CUdeviceptr address)
{
    struct sim_region *region = visible_region(address);
    if (!value || !region || attribute != IS(SYNC_MEMOPS))
        return CUDA_ERROR_INVALID_VALUE;
    if (region->kind == SIM_MAPPING)
        return CUDA_ERROR_NOT_SUPPORTED;
    region->sync_memops = *(const unsigned char *)value;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    const struct sim_region *region = visible_region(address);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = region->range.base;
    if (size)
        *size = region->range.size;
    return CUDA_SUCCESS;
}
