#include "gpu/probes.h"

#include <dlfcn.h>
#include <nvml.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#define MOST_PROCESSES 256
#define SMALLEST_CONTEXT (32 * MIB) /* a process with less has only opened the driver */

void figure(const char *name, double value)
{
    printf("# %s %.15g\n", name, value);
}

static void *nvml;
#define NVML(name, ...)                                                                            \
    (nvml && dlsym(nvml, #name) &&                                                                 \
     ((__typeof__(&(name)))dlsym(nvml, #name))(__VA_ARGS__) == NVML_SUCCESS)

/* By UUID, because NVML's indices are not CUDA's ordinals. */
static nvmlDevice_t open_card(void)
{
    CUuuid uuid;
    char name[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = "GPU", *end = name + 3;
    VP_CHECK(cuDeviceGetUuid(&uuid, 0));
    for (int at = 0; at < 16; at++) {
        bool dash = at == 0 || (at >= 4 && at <= 10 && at % 2 == 0);
        end += snprintf(end, 4, "%s%02x", dash ? "-" : "", (unsigned char)uuid.bytes[at]);
    }
    nvmlDevice_t card = NULL;
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    return NVML(nvmlInit_v2, ) && NVML(nvmlDeviceGetHandleByUUID, name, &card) ? card : NULL;
}

void nvml_figures(void)
{
    static nvmlProcessInfo_t list[MOST_PROCESSES];
    static nvmlDevice_t card;
    static bool opened;
    if (!opened)
        card = open_card();
    opened = true;

    unsigned count = MOST_PROCESSES;
    bool listed = card && NVML(nvmlDeviceGetComputeRunningProcesses_v3, card, &count, list);
    double ours = -1, users = 0;
    /* In a container NVML may give the host's PIDs, so a lone entry is ours too. */
    for (unsigned at = 0; listed && at < count; at++) {
        if ((count == 1 || list[at].pid == (unsigned)getpid()) &&
            list[at].usedGpuMemory != (unsigned long long)NVML_VALUE_NOT_AVAILABLE)
            ours = (double)list[at].usedGpuMemory;
        users += list[at].usedGpuMemory >= SMALLEST_CONTEXT;
    }
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    bool measured = card && NVML(nvmlDeviceGetMemoryInfo_v2, card, &memory);
    figure("nvml_process_bytes", ours);
    figure("nvml_device_bytes", measured ? (double)memory.used : -1);
    figure("nvml_processes", listed ? users : -1);
}

void announce(const char *step)
{
    printf("# pause %s\n", step);
}

static bool answered_within(int ms)
{
    char answer;
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, ms) > 0 &&
           read(STDIN_FILENO, &answer, 1) >= 0;
}

bool was_answered(void)
{
    return answered_within(0);
}

void pause_at(const char *step)
{
    announce(step);
    while (!answered_within(-1))
        pause_ms(1);
}

int device_attribute(CUdevice_attribute attribute)
{
    int value = 0;
    return cuDeviceGetAttribute(&value, attribute, 0) == CUDA_SUCCESS ? value : 0;
}

double now_s(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

CUevent record_event(CUstream stream)
{
    CUevent event = NULL;
    VP_CHECK(cuEventCreate(&event, CU_EVENT_DEFAULT));
    VP_CHECK(cuEventRecord(event, stream));
    return event;
}

double seconds_between(CUevent first, CUevent second)
{
    /* The header's own version is newer than the oldest driver. */
    CUresult (*elapsed)(float *, CUevent, CUevent) = NULL;
    float ms = 0;
    VP_CHECK(cuGetProcAddress("cuEventElapsedTime", (void **)&elapsed, 12000, 0, NULL));
    VP_CHECK(cuEventSynchronize(second));
    VP_CHECK(elapsed(&ms, first, second));
    return ms / 1e3;
}

CUresult map_again(struct mapping *mapping)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = cuMemAddressReserve(&mapping->address, mapping->bytes, 0, 0, 0);
    if (!result)
        result = cuMemMap(mapping->address, mapping->bytes, 0, mapping->handle, 0);
    return result ? result : cuMemSetAccess(mapping->address, mapping->bytes, &access, 1);
}

CUresult map_new(CUmemLocationType place, size_t bytes, struct mapping *out)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = place}};
    int nearest = device_attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID);
    if (place == CU_MEM_LOCATION_TYPE_HOST_NUMA && nearest > 0)
        properties.location.id = nearest;
    *out = (struct mapping){.bytes = bytes};
    CUresult result = cuMemCreate(&out->handle, bytes, &properties, 0);
    return result ? result : map_again(out);
}

void unmap(const struct mapping *mapping)
{
    VP_CHECK(cuMemUnmap(mapping->address, mapping->bytes));
    VP_CHECK(cuMemAddressFree(mapping->address, mapping->bytes));
}

void churn(size_t bytes)
{
    for (int round = 0; round < 4; round++)
        VP_CHECK(cuMemFree(vp_alloc(bytes)));
}

CUmemoryPool default_pool(void)
{
    CUmemoryPool pool = NULL;
    VP_CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    return pool;
}

uint64_t reserved_by(CUmemoryPool pool)
{
    cuuint64_t bytes = 0;
    VP_CHECK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes;
}
