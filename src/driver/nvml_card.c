#include "driver/nvml_card.h"

#include "base/clock.h"
#include "driver/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <nvml.h>
#include <unistd.h>

#define MOST_PROCESSES 256

/* clang-format off */
#define NVML_FUNCTIONS(X) \
    X(nvmlInit_v2) X(nvmlDeviceGetHandleByUUID) X(nvmlDeviceGetUtilizationRates) \
    X(nvmlDeviceGetMemoryInfo) X(nvmlDeviceGetMemoryInfo_v2) X(nvmlDeviceGetPcieThroughput) \
    X(nvmlDeviceGetFieldValues) X(nvmlGpmQueryDeviceSupport) X(nvmlGpmSampleAlloc) \
    X(nvmlGpmSampleGet) X(nvmlGpmMetricsGet) X(nvmlDeviceGetComputeRunningProcesses_v3)
/* clang-format on */

#define MEMBER(name) __typeof__(name) *name; /* NOLINT: a name, not an expression */
static struct {
    NVML_FUNCTIONS(MEMBER)
} nvml;

#define SUCCEEDS(name, ...) (nvml.name && nvml.name(__VA_ARGS__) == NVML_SUCCESS)

bool vp_nvml_load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
#define LOOK_UP(name) nvml.name = library ? vp_loader_dlsym()(library, #name) : NULL;
    NVML_FUNCTIONS(LOOK_UP)
    dlerror();
    return nvml.nvmlInit_v2 != NULL;
}

bool vp_nvml_start(void)
{
    return nvml.nvmlInit_v2() == NVML_SUCCESS;
}

bool vp_nvml_find(const char *uuid, struct vp_nvml_card *card)
{
    nvmlDevice_t device;
    if (!SUCCEEDS(nvmlDeviceGetHandleByUUID, uuid, &device))
        return false;
    card->handle = device;

    nvmlGpmSupport_t support = {.version = NVML_GPM_SUPPORT_VERSION};
    nvmlGpmSample_t first, second;
    if (SUCCEEDS(nvmlGpmQueryDeviceSupport, device, &support) && support.isSupportedDevice &&
        SUCCEEDS(nvmlGpmSampleAlloc, &first) && SUCCEEDS(nvmlGpmSampleAlloc, &second)) {
        card->counters[0] = first;
        card->counters[1] = second;
    }
    return true;
}

static double used_bytes(nvmlDevice_t device)
{
    /* The second version leaves out what the driver reserves, as nvidia-smi does. */
    nvmlMemory_v2_t second = {.version = nvmlMemory_v2};
    nvmlMemory_t first;
    if (SUCCEEDS(nvmlDeviceGetMemoryInfo_v2, device, &second))
        return (double)second.used;
    return SUCCEEDS(nvmlDeviceGetMemoryInfo, device, &first) ? (double)first.used : NAN;
}

uint64_t vp_nvml_device_bytes(const struct vp_nvml_card *card)
{
    double bytes = card->handle ? used_bytes(card->handle) : NAN;
    return isnan(bytes) ? VP_UNMEASURED : (uint64_t)bytes;
}

/* In a container NVML may give the host's PIDs. Ours is then likely the smallest entry that could
 * hold what we own. */
static const nvmlProcessInfo_t *find_ours(const nvmlProcessInfo_t *list, unsigned count,
                                          bool has_context, uint64_t owned_bytes)
{
    const nvmlProcessInfo_t *likeliest = NULL;
    for (const nvmlProcessInfo_t *entry = list; entry < list + count; entry++) {
        if (entry->pid == (unsigned)getpid())
            return entry;
        if (has_context && entry->usedGpuMemory >= owned_bytes &&
            (!likeliest || entry->usedGpuMemory < likeliest->usedGpuMemory))
            likeliest = entry;
    }
    return has_context && count == 1 && !likeliest ? list : likeliest;
}

static struct vp_others add_up_others(const nvmlProcessInfo_t *list, unsigned count,
                                      const nvmlProcessInfo_t *ours, uint64_t owned_bytes)
{
    struct vp_others others = {0, 0, VP_UNMEASURED, 0};
    for (const nvmlProcessInfo_t *entry = list; entry < list + count; entry++) {
        if (entry == ours)
            continue;
        if (entry->usedGpuMemory == VP_UNMEASURED) /* NVML's "not available" */
            return VP_NO_OTHERS;
        others.bytes += entry->usedGpuMemory;
        others.count++;
        if (entry->usedGpuMemory > others.largest_bytes) {
            others.largest_bytes = entry->usedGpuMemory;
            others.largest_pid = entry->pid;
        }
    }
    /* An entry that is nearly as likely to be ours is not named. */
    if (ours && ours->pid != (unsigned)getpid() && others.largest_bytes >= owned_bytes &&
        (others.largest_bytes - owned_bytes) / 4 <= vp_excess(ours->usedGpuMemory, owned_bytes))
        others.largest_pid = VP_UNMEASURED;
    return others;
}

uint64_t vp_nvml_process_bytes(const struct vp_nvml_card *card, bool has_context, bool under_mps,
                               uint64_t owned_bytes, struct vp_others *others)
{
    static nvmlProcessInfo_t list[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    *others = VP_NO_OTHERS;
    if (!card->handle ||
        !SUCCEEDS(nvmlDeviceGetComputeRunningProcesses_v3, card->handle, &count, list))
        return VP_UNMEASURED;
    const nvmlProcessInfo_t *ours = find_ours(list, count, has_context, owned_bytes);
    *others = add_up_others(list, count, ours, owned_bytes);
    bool is_sure = ours && (ours->pid == (unsigned)getpid() || (count == 1 && !under_mps));
    return is_sure ? ours->usedGpuMemory : VP_UNMEASURED;
}

static double pcie_gb_s(nvmlDevice_t device, nvmlPcieUtilCounter_t counter)
{
    unsigned kib_s;
    return SUCCEEDS(nvmlDeviceGetPcieThroughput, device, counter, &kib_s) ? kib_s * 1024e-9 : NAN;
}

static double nvlink_gb_s(struct vp_nvml_card *card, int side, unsigned field_id)
{
    nvmlFieldValue_t field = {.fieldId = field_id, .scopeId = UINT_MAX /* all links */};
    if (!SUCCEEDS(nvmlDeviceGetFieldValues, card->handle, 1, &field) ||
        field.nvmlReturn != NVML_SUCCESS)
        return NAN;
    int64_t now = vp_clock_now();
    uint64_t kib = field.value.ullVal;
    double rate = NAN;
    if (card->nvlink_read_at[side] && kib >= card->nvlink_kib[side])
        rate = (double)(kib - card->nvlink_kib[side]) * 1024 /
               (double)(now - card->nvlink_read_at[side]);
    card->nvlink_read_at[side] = now;
    card->nvlink_kib[side] = kib;
    return rate;
}

static double dram_bandwidth_percent(struct vp_nvml_card *card)
{
    nvmlGpmSample_t last = card->counters[0];
    nvmlGpmSample_t next = card->counters[1];
    if (!next || !SUCCEEDS(nvmlGpmSampleGet, card->handle, next))
        return NAN;
    bool has_last = card->counters_primed;
    card->counters_primed = true;
    card->counters[0] = next;
    card->counters[1] = last;

    nvmlGpmMetricsGet_t query = {.version = NVML_GPM_METRICS_GET_VERSION,
                                 .numMetrics = 1,
                                 .sample1 = last,
                                 .sample2 = next,
                                 .metrics = {{.metricId = NVML_GPM_METRIC_DRAM_BW_UTIL}}};
    bool known = has_last && SUCCEEDS(nvmlGpmMetricsGet, &query) &&
                 query.metrics[0].nvmlReturn == NVML_SUCCESS;
    return known ? query.metrics[0].value : NAN;
}

void vp_nvml_read(struct vp_nvml_card *card, double reading[VP_CARD_FIGURES])
{
    nvmlUtilization_t busy = {0};
    bool has_busy = SUCCEEDS(nvmlDeviceGetUtilizationRates, card->handle, &busy);
    reading[VP_CARD_UTILIZATION] = has_busy ? (double)busy.gpu : NAN;
    reading[VP_CARD_MEMORY_BUSY] = has_busy ? (double)busy.memory : NAN;
    reading[VP_CARD_DRAM_BANDWIDTH] = dram_bandwidth_percent(card);
    reading[VP_CARD_NVLINK_TX] = nvlink_gb_s(card, 0, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX);
    reading[VP_CARD_NVLINK_RX] = nvlink_gb_s(card, 1, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX);
    reading[VP_CARD_PCIE_TX] = pcie_gb_s(card->handle, NVML_PCIE_UTIL_TX_BYTES);
    reading[VP_CARD_PCIE_RX] = pcie_gb_s(card->handle, NVML_PCIE_UTIL_RX_BYTES);
    reading[VP_CARD_USED_BYTES] = used_bytes(card->handle);
}
