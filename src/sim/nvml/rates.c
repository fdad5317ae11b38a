/* Utilization and throughput, from the cards' running totals. Utilization covers the time since
 * the process last got it for that card, and is renewed at most every 20 ms. The PCIe counters
 * wrap at 32 bits, and a copy adds to them when it ends. nvmlDeviceGetPcieThroughput blocks for
 * 20 ms, and sees only that time. */
#include "base/clock.h"
#include "sim/nvml/library.h"

#include <stdlib.h>
#include <time.h>

/* A rate covers the time since the last one, or since nvmlInit, and stands for this long. */
#define WINDOW_NS (20 * VP_MS)

#define NVLINKS 12

struct nvmlGpmSample_st {
    int64_t at; /* 0 until it is taken */
    int card;
    uint64_t totals[SIM_COUNTERS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct window {
    struct nvmlGpmSample_st first, last;
} windows[SIM_MOST_CARDS];

static struct nvmlGpmSample_st take_sample(struct sim_machine machine, int card)
{
    struct nvmlGpmSample_st sample = {.at = vp_clock_now(), .card = card};
    for (int i = 0; machine.cards && i < SIM_COUNTERS; i++)
        sample.totals[i] = machine.cards->counters[card][i];
    return sample;
}

void sim_nvml_rates_start(void)
{
    struct sim_machine machine = sim_nvml_machine();
    for (int card = 0; card < sim_nvml_settings.cards; card++)
        windows[card].last = take_sample(machine, card);
}

static struct window current_window(int card)
{
    struct sim_machine machine = sim_nvml_machine();
    pthread_mutex_lock(&lock);
    struct window window = windows[card];
    if (!window.first.at || vp_clock_now() - window.last.at >= WINDOW_NS)
        window = windows[card] = (struct window){window.last, take_sample(machine, card)};
    pthread_mutex_unlock(&lock);
    return window;
}

static double per_ns(const struct window *window, enum sim_counter counter)
{
    int64_t ns = window->last.at - window->first.at;
    return (double)(window->last.totals[counter] - window->first.totals[counter]) /
           (double)(ns > 0 ? ns : 1);
}

static double percent(double share)
{
    return share < 1 ? 100 * share : 100;
}

static double dram_percent(const struct window *window)
{
    return percent(per_ns(window, SIM_DRAM_BYTES) / sim_nvml_settings.model.memory_gb_s);
}

static unsigned nearest(double value)
{
    return value < UINT_MAX ? (unsigned)(((uint64_t)(2 * value) + 1) / 2) : UINT_MAX;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, utilization, &card);
    if (result)
        return result;
    struct window window = current_window(card);
    utilization->gpu = nearest(percent(per_ns(&window, SIM_KERNEL_NS)));
    utilization->memory = nearest(dram_percent(&window));
    return NVML_SUCCESS;
}

/* It blocks while it measures, and sees nothing from before the call. */
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter,
                                         unsigned *kib_s)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, kib_s, &card);
    if (result || (unsigned)counter >= NVML_PCIE_UTIL_COUNT)
        return result ? result : NVML_ERROR_INVALID_ARGUMENT;
    struct sim_machine machine = sim_nvml_machine();
    struct window window = {.first = take_sample(machine, card)};
    vp_clock_sleep(WINDOW_NS);
    window.last = take_sample(machine, card);
    *kib_s =
        nearest(per_ns(&window, counter == NVML_PCIE_UTIL_TX_BYTES ? SIM_PCIE_TX : SIM_PCIE_RX) *
                VP_SECOND / 1024);
    return NVML_SUCCESS;
}

static nvmlReturn_t read_field(const struct nvmlGpmSample_st *sample, nvmlFieldValue_t *field)
{
    /* These have 32 bits, so a busy link wraps them many times a second. */
    if (field->fieldId == NVML_FI_DEV_PCIE_COUNT_TX_BYTES ||
        field->fieldId == NVML_FI_DEV_PCIE_COUNT_RX_BYTES) {
        bool leaves = field->fieldId == NVML_FI_DEV_PCIE_COUNT_TX_BYTES;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->value.uiVal = (unsigned)sample->totals[leaves ? SIM_PCIE_TX : SIM_PCIE_RX];
        return NVML_SUCCESS;
    }
    bool sent = field->fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX;
    if (!sim_nvml_settings.model.nvlink_gb_s ||
        (!sent && field->fieldId != NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX))
        return NVML_ERROR_NOT_SUPPORTED;
    bool all_links = field->scopeId == UINT_MAX;
    if (!all_links && field->scopeId >= NVLINKS)
        return NVML_ERROR_INVALID_ARGUMENT;
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field->value.ullVal =
        sample->totals[sent ? SIM_NVLINK_TX : SIM_NVLINK_RX] / 1024 / (all_links ? 1 : NVLINKS);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, fields, &card);
    if (result)
        return result;
    struct nvmlGpmSample_st sample = take_sample(sim_nvml_machine(), card);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    for (int i = 0; i < count; i++) {
        fields[i].timestamp = (now.tv_sec * VP_SECOND + now.tv_nsec) / VP_US;
        fields[i].latencyUsec = 0;
        fields[i].nvmlReturn = read_field(&sample, &fields[i]);
    }
    return NVML_SUCCESS;
}

static bool has_gpm(void)
{
    return sim_nvml_settings.model.major >= 9;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, support, &card);
    if (result || support->version != NVML_GPM_SUPPORT_VERSION)
        return result ? result : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    support->isSupportedDevice = has_gpm();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample)
{
    if (!sample)
        return NVML_ERROR_INVALID_ARGUMENT;
    *sample = calloc(1, sizeof **sample);
    return *sample ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample)
{
    if (!sample)
        return NVML_ERROR_INVALID_ARGUMENT;
    free(sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
{
    int card;
    nvmlReturn_t result = sim_nvml_card(device, sample, &card);
    if (result || !has_gpm())
        return result ? result : NVML_ERROR_NOT_SUPPORTED;
    *sample = take_sample(sim_nvml_machine(), card);
    return NVML_SUCCESS;
}

static nvmlReturn_t read_metric(const struct window *window, nvmlGpmMetric_t *metric)
{
    static const double mib_s = (double)VP_SECOND / (1 << 20);
    switch (metric->metricId) {
    case NVML_GPM_METRIC_GRAPHICS_UTIL:
        metric->value = percent(per_ns(window, SIM_KERNEL_NS));
        return NVML_SUCCESS;
    case NVML_GPM_METRIC_DRAM_BW_UTIL:
        metric->value = dram_percent(window);
        return NVML_SUCCESS;
    case NVML_GPM_METRIC_PCIE_TX_PER_SEC:
        metric->value = mib_s * per_ns(window, SIM_PCIE_TX);
        return NVML_SUCCESS;
    case NVML_GPM_METRIC_PCIE_RX_PER_SEC:
        metric->value = mib_s * per_ns(window, SIM_PCIE_RX);
        return NVML_SUCCESS;
    default:
        return NVML_ERROR_NOT_SUPPORTED;
    }
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query)
{
    if (sim_nvml_ready())
        return NVML_ERROR_UNINITIALIZED;
    if (!query || !query->sample1 || !query->sample2 || query->numMetrics > NVML_GPM_METRIC_MAX)
        return NVML_ERROR_INVALID_ARGUMENT;
    if (query->version != NVML_GPM_METRICS_GET_VERSION)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    struct window window = {*query->sample1, *query->sample2};
    if (!window.first.at || window.last.at <= window.first.at ||
        window.first.card != window.last.card)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < query->numMetrics; i++)
        query->metrics[i].nvmlReturn = read_metric(&window, &query->metrics[i]);
    return NVML_SUCCESS;
}
