/* Which cards there are, and who holds their memory. */
#include "base/clock.h"
#include "sim/nvml/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_INSTANCE 0xffffffff

static atomic_uint_fast64_t listings;

uint64_t vpsim_nvml_listings(void)
{
    return listings;
}

static nvmlReturn_t check(const void *answer)
{
    return sim_nvml_ready() ? NVML_ERROR_UNINITIALIZED
           : answer         ? NVML_SUCCESS
                            : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    nvmlReturn_t result = check(count);
    if (!result)
        *count = (unsigned)sim_nvml_settings.cards;
    return result;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    nvmlReturn_t result = check(device);
    if (result || index >= (unsigned)sim_nvml_settings.cards)
        return result ? result : NVML_ERROR_INVALID_ARGUMENT;
    *device = sim_nvml_handle((int)index);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    nvmlReturn_t result = check(uuid);
    for (int card = 0; !result && card < sim_nvml_settings.cards; card++)
        if (!strcmp(uuid, sim_card_uuid_text(card).text))
            return nvmlDeviceGetHandleByIndex_v2((unsigned)card, device);
    return result ? result : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, index, &card);
    if (!result)
        *index = (unsigned)card;
    return result;
}

static nvmlReturn_t give_text(char *buffer, unsigned size, const char *text)
{
    return (unsigned)snprintf(buffer, size, "%s", text) < size ? NVML_SUCCESS
                                                               : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, name, &card);
    return result ? result : give_text(name, size, sim_nvml_settings.model.name);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, uuid, &card);
    return result ? result : give_text(uuid, size, sim_card_uuid_text(card).text);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, memory, &card);
    if (result)
        return result;
    uint64_t total = sim_nvml_settings.model.memory_bytes, used = 0;
    struct sim_machine machine = sim_nvml_machine();
    if (machine.cards) {
        sim_machine_lock(&machine);
        sim_machine_sweep(&machine);
        used = sim_machine_used(&machine, card);
        sim_machine_unlock(&machine);
    }
    *memory = (nvmlMemory_t){.total = total, .free = used < total ? total - used : 0, .used = used};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    nvmlMemory_t first;
    nvmlReturn_t result = check(memory);
    if (result || (result = nvmlDeviceGetMemoryInfo(device, &first)))
        return result;
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *memory = (nvmlMemory_v2_t){nvmlMemory_v2, first.total, 0, first.free, first.used};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *list)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, count, &card);
    if (result || (*count && !list))
        return result ? result : NVML_ERROR_INVALID_ARGUMENT;
    listings++;
    if (sim_nvml_settings.listing_ns)
        vp_clock_sleep(sim_nvml_settings.listing_ns);
    unsigned room = *count;
    *count = 0;
    struct sim_machine machine = sim_nvml_machine();
    if (!machine.cards)
        return NVML_SUCCESS;
    sim_machine_lock(&machine);
    for (int i = 0; i < machine.cards->slots_used; i++) {
        const struct sim_process *process = &machine.cards->processes[i];
        if (!process->contexts[card] && !process->used_bytes[card])
            continue;
        unsigned pid = (unsigned)(process->pid + sim_nvml_settings.pid_offset);
        if (*count < room)
            list[*count] =
                (nvmlProcessInfo_t){pid, process->used_bytes[card], NO_INSTANCE, NO_INSTANCE};
        ++*count;
    }
    sim_machine_unlock(&machine);
    return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *device)
{
    nvmlReturn_t result = check(id);
    const char *bus = result ? NULL : strchr(id, ':');
    for (int card = 0; bus && card < sim_nvml_settings.cards; card++)
        if (strtol(bus + 1, NULL, 16) == sim_card_bus(card))
            return nvmlDeviceGetHandleByIndex_v2((unsigned)card, device);
    return result ? result : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_v1_t *list)
{
    nvmlProcessInfo_t all[SIM_MOST_PROCESSES];
    unsigned found = SIM_MOST_PROCESSES;
    nvmlReturn_t result = check(count);
    if (result || (result = nvmlDeviceGetComputeRunningProcesses_v3(device, &found, all)))
        return result;
    for (unsigned i = 0; list && i < found && i < *count; i++)
        list[i] = (nvmlProcessInfo_v1_t){all[i].pid, all[i].usedGpuMemory};
    result = found <= *count ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
    *count = found;
    return result;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *fabric)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, fabric, &card);
    if (!result)
        fabric->state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
    return result;
}

/* Sixteen lanes of the third generation carry just under 16 GB/s, and each later one doubles it. */
nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned *generation)
{
    int card, gb_s = sim_nvml_settings.model.pcie_gb_s;
    nvmlReturn_t result = sim_nvml_card(device, generation, &card);
    if (!result)
        *generation = gb_s < 16 ? 3 : gb_s < 32 ? 4 : gb_s < 64 ? 5 : 6;
    return result;
}
