#include "driver/nvml_card.h"

#include "base/clock.h"
#include "driver/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <nvml.h>
#include <unistd.h>

#define MOST_PROCESSES 256
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* clang-format off */
#define NVML_FUNCTIONS(X) \
    X(nvmlInit_v2) X(nvmlDeviceGetHandleByUUID) X(nvmlDeviceGetUtilizationRates) \
    X(nvmlDeviceGetMemoryInfo) X(nvmlDeviceGetMemoryInfo_v2) \
    X(nvmlDeviceGetMaxPcieLinkGeneration) \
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

/* The least time in which the link can carry 2^32 bytes. Sixteen lanes of the third generation
 * carry just under 16 bytes a nanosecond, and each later one doubles that. */
static int64_t pcie_wrap_ns(nvmlDevice_t device)
{
    unsigned generation;
    if (!SUCCEEDS(nvmlDeviceGetMaxPcieLinkGeneration, device, &generation) || generation > 8)
        generation = 5;
    return (INT64_C(1) << 32) / (generation > 3 ? 16 << (generation - 3) : 16);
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
    } else {
        card->pcie.wrap_ns = pcie_wrap_ns(device);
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

int64_t vp_nvml_pcie_due(const struct vp_nvml_card *card)
{
    return card->pcie.wrap_ns ? card->pcie.read_at + card->pcie.wrap_ns * 3 / 4 : INT64_MAX;
}

void vp_nvml_count_pcie(struct vp_nvml_card *card)
{
    struct vp_pcie_count *pcie = &card->pcie;
    nvmlFieldValue_t fields[] = {{.fieldId = NVML_FI_DEV_PCIE_COUNT_TX_BYTES},
                                 {.fieldId = NVML_FI_DEV_PCIE_COUNT_RX_BYTES}};
    int64_t start = vp_clock_now();
    if (!pcie->wrap_ns || !SUCCEEDS(nvmlDeviceGetFieldValues, card->handle, 2, fields) ||
        fields[0].nvmlReturn != NVML_SUCCESS || fields[1].nvmlReturn != NVML_SUCCESS) {
        *pcie = (struct vp_pcie_count){0};
        return;
    }
    /* After a longer gap nobody can tell how often they wrapped, so it is left out. */
    bool is_sure = pcie->read_at && vp_clock_now() - pcie->read_at < pcie->wrap_ns;
    for (int side = 0; side < 2; side++) {
        uint32_t total = fields[side].value.uiVal; /* the low half, if the type is wider */
        pcie->bytes[side] += is_sure ? total - pcie->totals[side] : 0;
        pcie->totals[side] = total;
    }
    pcie->counted_ns += is_sure ? start - pcie->read_at : 0;
    pcie->read_at = start;
}

static void read_pcie_counters(struct vp_nvml_card *card, double reading[VP_CARD_FIGURES])
{
    struct vp_pcie_count *pcie = &card->pcie;
    vp_nvml_count_pcie(card);
    double ns = pcie->counted_ns ? (double)pcie->counted_ns : NAN;
    reading[VP_CARD_PCIE_TX] = (double)pcie->bytes[0] / ns;
    reading[VP_CARD_PCIE_RX] = (double)pcie->bytes[1] / ns;
    pcie->bytes[0] = pcie->bytes[1] = 0;
    pcie->counted_ns = 0;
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

/* The GPU's performance monitor covers all the time since its last sample. */
static void read_monitor(struct vp_nvml_card *card, double reading[VP_CARD_FIGURES])
{
    static const struct {
        unsigned id;
        int figure;
        double scale;
    } metrics[] = {
        {NVML_GPM_METRIC_DRAM_BW_UTIL, VP_CARD_DRAM_BANDWIDTH, 1},
        {NVML_GPM_METRIC_PCIE_TX_PER_SEC, VP_CARD_PCIE_TX, 1e-9 * (1 << 20)},
        {NVML_GPM_METRIC_PCIE_RX_PER_SEC, VP_CARD_PCIE_RX, 1e-9 * (1 << 20)},
    };
    nvmlGpmSample_t last = card->counters[0];
    nvmlGpmSample_t next = card->counters[1];
    if (!SUCCEEDS(nvmlGpmSampleGet, card->handle, next))
        return;
    bool has_last = card->counters_primed;
    card->counters_primed = true;
    card->counters[0] = next;
    card->counters[1] = last;

    nvmlGpmMetricsGet_t query = {.version = NVML_GPM_METRICS_GET_VERSION,
                                 .numMetrics = COUNT(metrics),
                                 .sample1 = last,
                                 .sample2 = next};
    for (size_t index = 0; index < COUNT(metrics); index++)
        query.metrics[index].metricId = metrics[index].id;
    if (!has_last || !SUCCEEDS(nvmlGpmMetricsGet, &query))
        return;
    for (size_t index = 0; index < COUNT(metrics); index++) {
        if (query.metrics[index].nvmlReturn == NVML_SUCCESS)
            reading[metrics[index].figure] = query.metrics[index].value * metrics[index].scale;
    }
}

void vp_nvml_read(struct vp_nvml_card *card, double reading[VP_CARD_FIGURES])
{
    nvmlUtilization_t busy = {0};
    bool has_busy = SUCCEEDS(nvmlDeviceGetUtilizationRates, card->handle, &busy);
    reading[VP_CARD_UTILIZATION] = has_busy ? (double)busy.gpu : NAN;
    reading[VP_CARD_MEMORY_BUSY] = has_busy ? (double)busy.memory : NAN;
    reading[VP_CARD_DRAM_BANDWIDTH] = reading[VP_CARD_PCIE_TX] = reading[VP_CARD_PCIE_RX] = NAN;
    if (card->counters[0])
        read_monitor(card, reading);
    else
        read_pcie_counters(card, reading);
    reading[VP_CARD_NVLINK_TX] = nvlink_gb_s(card, 0, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX);
    reading[VP_CARD_NVLINK_RX] = nvlink_gb_s(card, 1, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX);
    reading[VP_CARD_USED_BYTES] = used_bytes(card->handle);
}
