/* The devices that the process sees, their attributes, and the count of their memory. */
#include "sim/driver/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static struct sim_device devices[SIM_MOST_CARDS];
static int device_count;

struct sim_device *sim_device(CUdevice ordinal)
{
    return ordinal >= 0 && ordinal < device_count ? &devices[ordinal] : NULL;
}

struct sim_device *sim_device_of_card(int64_t card)
{
    for (int i = 0; i < device_count; i++)
        if (devices[i].card == card)
            return &devices[i];
    return NULL;
}

static struct sim_localized localized(CUmemLocation location)
{
    struct sim_localized where;
    memcpy(&where, &location.id, sizeof where);
    return where;
}

int sim_domain_at(CUmemLocation location)
{
    bool is_domain = location.type == SIM_LOCATION_TYPE_LOCALITY_DOMAIN &&
                     sim_settings.driver_version >= SIM_LOCALITY_DOMAINS_SINCE &&
                     localized(location).domain < SIM_DOMAINS;
    return is_domain ? localized(location).domain : -1;
}

struct sim_device *sim_device_at(CUmemLocation location)
{
    if (sim_domain_at(location) >= 0)
        return sim_device(localized(location).device);
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? sim_device(location.id) : NULL;
}

/* By its index, or by a start of its UUID that no other has; else -1. */
static int card_named(const char *text, size_t length)
{
    int found = -1, matches = 0;
    for (int card = 0; card < sim_settings.cards; card++) {
        char index[16];
        bool by_index = snprintf(index, sizeof index, "%d", card) == (int)length &&
                        !strncmp(index, text, length);
        if (by_index || (length > 4 && !strncmp(sim_card_uuid_text(card).text, text, length))) {
            found = card;
            matches++;
        }
    }
    return matches == 1 ? found : -1;
}

static void add_device(int card)
{
    struct sim_device *device = &devices[device_count];
    *device = (struct sim_device){.ordinal = device_count++, .card = card};
    device->primary = sim_context_new(device);
    sim_pools_start(device);
}

CUresult sim_devices_start(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int card = 0; !list && card < sim_settings.cards; card++)
        add_device(card);
    /* As documented, the list ends at the first entry that names no card. */
    while (list && *list) {
        list += strspn(list, " ");
        size_t length = strcspn(list, ",");
        int card = card_named(list, length);
        if (card < 0)
            break;
        if (sim_device_of_card(card))
            return CUDA_ERROR_INVALID_DEVICE;
        add_device(card);
        list += length + (list[length] == ',');
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

void sim_device_count(const struct sim_device *device, enum sim_counter counter, uint64_t amount)
{
    sim_machine.cards->counters[device->card][counter] += amount;
}

static uint64_t free_bytes(const struct sim_device *device)
{
    uint64_t used = sim_machine_used(&sim_machine, device->card);
    return sim_settings.model.memory_bytes - SIM_MIN(used, sim_settings.model.memory_bytes);
}

bool sim_device_take(struct sim_device *device, uint64_t bytes, bool owned)
{
    sim_machine_lock(&sim_machine);
    if (bytes > free_bytes(device))
        sim_machine_sweep(&sim_machine);
    bool fits = bytes <= free_bytes(device);
    if (fits)
        sim_process->used_bytes[device->card] += bytes;
    sim_machine_unlock(&sim_machine);
    if (fits && owned) {
        struct vpsim_memory *count = &device->count;
        count->owned_bytes += bytes;
        count->peak_owned_bytes = SIM_MAX(count->peak_owned_bytes, count->owned_bytes);
    }
    return fits;
}

void sim_device_give(struct sim_device *device, uint64_t bytes, bool owned)
{
    sim_machine_lock(&sim_machine);
    sim_process->used_bytes[device->card] -= bytes;
    sim_machine_unlock(&sim_machine);
    if (owned)
        device->count.owned_bytes -= bytes;
}

SIM_EXPORT void vpsim_memory(int device, struct vpsim_memory *out)
{
    sim_lock();
    if (!sim_driver_state())
        sim_work_advance();
    *out = sim_device(device) ? devices[device].count : (struct vpsim_memory){0};
    sim_unlock();
}

CUresult sim_cuMemGetInfo_v2(size_t *available, size_t *total)
{
    sim_machine_lock(&sim_machine);
    sim_machine_sweep(&sim_machine);
    if (available)
        *available = free_bytes(sim_current()->device);
    sim_machine_unlock(&sim_machine);
    if (total)
        *total = sim_settings.model.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetCount(int *out)
{
    return SIM_ANSWER(out, device_count);
}

CUresult sim_cuDeviceGet(CUdevice *out, int ordinal)
{
    return sim_device(ordinal) ? SIM_ANSWER(out, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuDeviceTotalMem_v2(size_t *out, CUdevice ordinal)
{
    return sim_device(ordinal) ? SIM_ANSWER(out, sim_settings.model.memory_bytes)
                               : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_buffer(const void *buffer, int size, CUdevice ordinal)
{
    if (!sim_device(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    return buffer && size > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuDeviceGetName(char *name, int size, CUdevice ordinal)
{
    CUresult result = check_buffer(name, size, ordinal);
    if (!result)
        snprintf(name, (size_t)size, "%s", sim_settings.model.name);
    return result;
}

CUresult sim_cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice ordinal)
{
    CUresult result = check_buffer(uuid, sizeof *uuid, ordinal);
    if (!result)
        sim_card_uuid(devices[ordinal].card, (unsigned char *)uuid->bytes);
    return result;
}

CUresult sim_cuDeviceGetPCIBusId(char *id, int size, CUdevice ordinal)
{
    CUresult result = check_buffer(id, size, ordinal);
    if (!result)
        snprintf(id, (size_t)size, "0000:%02X:00.0", sim_card_bus(devices[ordinal].card));
    return result;
}

CUresult sim_cuDeviceGetByPCIBusId(CUdevice *out, const char *id)
{
    if (!id)
        return CUDA_ERROR_INVALID_VALUE;
    for (int ordinal = 0; ordinal < device_count; ordinal++) {
        char own[24];
        if (!sim_cuDeviceGetPCIBusId(own, sizeof own, ordinal) && !strcasecmp(own, id))
            return SIM_ANSWER(out, ordinal);
    }
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuDeviceComputeCapability(int *major, int *minor, CUdevice ordinal)
{
    CUresult result = check_buffer(major, sizeof *major, ordinal);
    if (!result)
        *major = sim_settings.model.major;
    return result ? result : SIM_ANSWER(minor, sim_settings.model.minor);
}

CUresult sim_cuDeviceCanAccessPeer(int *out, CUdevice from, CUdevice to)
{
    return sim_device(from) && sim_device(to) ? SIM_ANSWER(out, from != to)
                                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuDeviceGetP2PAttribute(int *out, CUdevice_P2PAttribute attribute, CUdevice from,
                                     CUdevice to)
{
    if (!sim_device(from) || !sim_device(to) || from == to)
        return CUDA_ERROR_INVALID_DEVICE;
    switch (attribute) {
    case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK:
        return SIM_ANSWER(out, 0);
    case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED:
    case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED:
        return SIM_ANSWER(out, 1);
    case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED:
        return SIM_ANSWER(out, sim_settings.model.nvlink_gb_s > 0);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

#define IS(name) [CU_DEVICE_ATTRIBUTE_##name]

CUresult sim_cuDeviceGetAttribute(int *out, CUdevice_attribute attribute, CUdevice ordinal)
{
    const struct sim_device *device = sim_device(ordinal);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    const struct vpsim_model *model = &sim_settings.model;
    bool has_domains = sim_settings.driver_version >= SIM_LOCALITY_DOMAINS_SINCE;
    if (has_domains && attribute == SIM_ATTRIBUTE_LOCALITY_DOMAIN_COUNT)
        return SIM_ANSWER(out, SIM_DOMAINS);
    if (has_domains && attribute == SIM_ATTRIBUTE_LOCALITY_DOMAIN_MULTIPROCESSORS)
        return SIM_ANSWER(out, model->multiprocessors / SIM_DOMAINS);
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    bool large = model->minor == 0 && model->major < 12; /* a data-centre chip */
    int shared_kib = model->major == 7   ? (large ? 96 : 64)
                     : !large            ? 100
                     : model->major == 8 ? 164
                                         : 228;
    int threads = large ? 2048 : model->major == 7 ? 1024 : 1536;
    int reserved_kib = model->major > 7;
    int bus_bits = large ? 5120 : 256;
    /* Whatever is left out is not supported. */
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        IS(MAX_THREADS_PER_BLOCK) = 1024,
        IS(MAX_BLOCK_DIM_X) = 1024,
        IS(MAX_BLOCK_DIM_Y) = 1024,
        IS(MAX_BLOCK_DIM_Z) = 64,
        IS(MAX_GRID_DIM_X) = INT_MAX,
        IS(MAX_GRID_DIM_Y) = 65535,
        IS(MAX_GRID_DIM_Z) = 65535,
        IS(MAX_SHARED_MEMORY_PER_BLOCK) = 48 * 1024,
        IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = (shared_kib - reserved_kib) * 1024,
        IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = shared_kib * 1024,
        IS(RESERVED_SHARED_MEMORY_PER_BLOCK) = reserved_kib * 1024,
        IS(TOTAL_CONSTANT_MEMORY) = 64 * 1024,
        IS(WARP_SIZE) = 32,
        IS(MAX_PITCH) = INT_MAX,
        IS(MAX_REGISTERS_PER_BLOCK) = 65536,
        IS(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
        IS(MAX_THREADS_PER_MULTIPROCESSOR) = threads,
        IS(MAX_BLOCKS_PER_MULTIPROCESSOR) = large ? 32 : 16,
        IS(MULTIPROCESSOR_COUNT) = model->multiprocessors,
        IS(COMPUTE_CAPABILITY_MAJOR) = model->major,
        IS(COMPUTE_CAPABILITY_MINOR) = model->minor,
        IS(CLOCK_RATE) = 1500000,
        IS(GLOBAL_MEMORY_BUS_WIDTH) = bus_bits,
        IS(MEMORY_CLOCK_RATE) = (int)(INT64_C(4000000) * model->memory_gb_s / bus_bits),
        IS(L2_CACHE_SIZE) = 40 << 20,
        IS(TEXTURE_ALIGNMENT) = 512,
        IS(TEXTURE_PITCH_ALIGNMENT) = 32,
        IS(SURFACE_ALIGNMENT) = 512,
        IS(PCI_BUS_ID) = sim_card_bus(device->card),
        IS(ASYNC_ENGINE_COUNT) = SIM_ENGINES - 1,
        IS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) = large ? 2 : 32,
        IS(GPU_OVERLAP) = 1,
        IS(CAN_MAP_HOST_MEMORY) = 1,
        IS(CONCURRENT_KERNELS) = 1,
        IS(UNIFIED_ADDRESSING) = 1,
        IS(STREAM_PRIORITIES_SUPPORTED) = 1,
        IS(GLOBAL_L1_CACHE_SUPPORTED) = 1,
        IS(LOCAL_L1_CACHE_SUPPORTED) = 1,
        IS(MANAGED_MEMORY) = 1,
        IS(CONCURRENT_MANAGED_ACCESS) = 1,
        IS(COMPUTE_PREEMPTION_SUPPORTED) = 1,
        IS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) = 1,
        IS(HOST_REGISTER_SUPPORTED) = 1,
        IS(CAN_USE_64_BIT_STREAM_MEM_OPS) = 1,
        IS(CAN_USE_STREAM_WAIT_VALUE_NOR) = 1,
        IS(COOPERATIVE_LAUNCH) = 1,
        IS(CLUSTER_LAUNCH) = model->major >= 9,
        IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = sim_settings.vmm,
        IS(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) = 1,
        IS(GPU_DIRECT_RDMA_SUPPORTED) = 1,
        IS(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) = 1,
        IS(MEMORY_POOLS_SUPPORTED) = sim_settings.pools,
        IS(HOST_MEMORY_POOLS_SUPPORTED) =
            sim_settings.pools && sim_settings.driver_version >= 13000,
        IS(HOST_NUMA_MEMORY_POOLS_SUPPORTED) =
            sim_settings.pools && sim_settings.driver_version >= 12090,
        IS(MULTICAST_SUPPORTED) = model->major >= 9 && model->nvlink_gb_s && device_count > 1,
        IS(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
        IS(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
    };
    return SIM_ANSWER(out, values[attribute]);
}
