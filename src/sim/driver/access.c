#include "sim/driver/memory.h"

unsigned sim_access_rights(struct sim_accessor who, const struct sim_region *region)
{
    const struct sim_device *device = who.context->device;
    if (region->memory && region->memory->multicast) /* only multimem instructions may use it */
        return CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (region->kind == SIM_MAPPING) {
        bool by_owner = !who.is_kernel && region->device;
        return region->access[device->ordinal] |
               (by_owner ? region->access[region->device->ordinal] : 0U);
    }
    if (region->kind == SIM_OPENED && sim_share_revoked(region->memory))
        return CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (region->kind == SIM_POOLED && who.is_kernel)
        return region->pool->access[device->ordinal];
    bool reachable = !who.is_kernel || !region->memory || region->context->device == device ||
                     who.context->home->peers[region->context->device->ordinal] == region->context;
    return reachable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

static struct sim_region *usable_region(struct sim_accessor who, uint64_t address, bool write)
{
    unsigned needed = write ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ;
    struct sim_region *region = sim_region_in(address, 1);
    return region && (sim_access_rights(who, region) & needed) == needed ? region : NULL;
}

bool sim_access_allowed(struct sim_context *context, uint64_t address, uint64_t size, bool write)
{
    for (bool first = true;; first = false) {
        const struct sim_region *region =
            usable_region((struct sim_accessor){context, false}, address, write);
        if (!region || (!first && region->kind != SIM_MAPPING))
            return false;
        uint64_t room = sim_region_end(region) - address;
        if (size <= room || region->kind != SIM_MAPPING)
            return size <= room;
        address += room;
        size -= room;
    }
}

CUresult sim_access(struct sim_accessor who, uint64_t address, bool write, struct sim_spot *spot,
                    uint64_t *size)
{
    struct sim_region *region = usable_region(who, address, write);
    if (!region)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    uint64_t offset = address - region->range.base;
    *spot = region->memory ? (struct sim_spot){&region->memory->store, offset}
                           : (struct sim_spot){NULL, address};
    *size = SIM_MIN(*size, region->range.size - offset);
    return CUDA_SUCCESS;
}

CUresult sim_access_fill(struct sim_accessor who, uint64_t address, uint64_t size, uint32_t word)
{
    for (uint64_t step; (step = size); size -= step, address += step) {
        struct sim_spot spot;
        CUresult result = sim_access(who, address, true, &spot, &step);
        if (result)
            return result;
        sim_store_fill(spot, step, word);
    }
    return CUDA_SUCCESS;
}

CUresult sim_access_read(struct sim_accessor who, uint64_t address, uint64_t size, void *out)
{
    struct sim_spot to = sim_host_spot(out), from;
    for (uint64_t step; (step = size); size -= step, address += step, to.at += step) {
        CUresult result = sim_access(who, address, false, &from, &step);
        if (result)
            return result;
        sim_store_copy(to, from, step);
    }
    return CUDA_SUCCESS;
}

CUresult sim_access_word(struct sim_accessor who, uint64_t address, unsigned size, bool write,
                         uint64_t *value)
{
    struct sim_spot spot;
    uint64_t room = size;
    if (sim_access(who, address, write, &spot, &room) || room < size)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (address % size)
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    void *word = sim_store_word(spot);
    if (size == sizeof(uint64_t) && write)
        *(_Atomic uint64_t *)word = *value;
    else if (write)
        *(_Atomic uint32_t *)word = (uint32_t)*value;
    else
        *value = size == sizeof(uint64_t) ? *(_Atomic uint64_t *)word : *(_Atomic uint32_t *)word;
    return CUDA_SUCCESS;
}
