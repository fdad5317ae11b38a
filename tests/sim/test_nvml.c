#include "sim/fixture.h"

#include <limits.h>
#include <nvml.h>
#include <unistd.h>

#define GIVES(wanted, call) ck_assert_int_eq(call, NVML_##wanted)

static nvmlDevice_t card(unsigned index)
{
    nvmlDevice_t device = NULL;
    GIVES(SUCCESS, nvmlInit());
    GIVES(SUCCESS, nvmlDeviceGetHandleByIndex(index, &device));
    return device;
}

static uint64_t used_bytes(nvmlDevice_t device)
{
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    GIVES(SUCCESS, nvmlDeviceGetMemoryInfo_v2(device, &memory));
    return memory.used;
}

START_TEST(indices_are_not_ordinals)
{
    if (_i)
        share_machine();
    set("CUDA_VISIBLE_DEVICES", "1,0");
    ck_assert_uint_eq(used_bytes(card(1)), 0);
    vp_use_device(0);
    vp_alloc(VP_GIB);
    ck_assert(used_bytes(card(1)) == VP_GIB && used_bytes(card(0)) == 0);

    CUuuid uuid;
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    nvmlDevice_t found = NULL;
    OK(cuDeviceGetUuid(&uuid, 0));
    GIVES(SUCCESS, nvmlDeviceGetUUID(card(1), text, sizeof text));
    GIVES(SUCCESS, nvmlDeviceGetHandleByUUID(text, &found));
    ck_assert_ptr_eq(found, card(1));
    text[6] = '\0';
    ck_assert_uint_eq(strtoul(text + 4, NULL, 16), (unsigned char)uuid.bytes[0]);

    nvmlProcessInfo_t process;
    unsigned count = 0;
    GIVES(SUCCESS, nvmlDeviceGetComputeRunningProcesses(card(0), &count, NULL));
    GIVES(ERROR_INSUFFICIENT_SIZE, nvmlDeviceGetComputeRunningProcesses(found, &count, NULL));
    GIVES(SUCCESS, nvmlDeviceGetComputeRunningProcesses(found, &count, &process));
    ck_assert(count == 1 && process.pid == (unsigned)getpid() && process.usedGpuMemory == VP_GIB);
}
END_TEST

START_TEST(it_can_be_switched_off)
{
    set("VPSIM_NVML", "off");
    unsigned count = 0;
    GIVES(ERROR_DRIVER_NOT_LOADED, nvmlInit());
    GIVES(ERROR_UNINITIALIZED, nvmlDeviceGetCount(&count));
    OK(cuInit(0));
}
END_TEST

START_TEST(a_running_kernel_is_utilization)
{
    nvmlDevice_t busy = card(0), idle = card(1);
    vp_use_device(0);
    gate_close(NULL);
    nvmlUtilization_t utilization = {0};
    while (utilization.gpu < 90) {
        vp_clock_sleep(VP_MS);
        GIVES(SUCCESS, nvmlDeviceGetUtilizationRates(busy, &utilization));
    }
    GIVES(SUCCESS, nvmlDeviceGetUtilizationRates(idle, &utilization));
    ck_assert_uint_eq(utilization.gpu, 0);
}
END_TEST

START_TEST(peer_copies_go_by_nvlink_if_there_is_one)
{
    set("VPSIM_MODEL", _i ? "h100" : "l4");
    nvmlDevice_t sender = card(0);
    vp_use_device(1);
    CUdeviceptr peer = vp_alloc(VP_GIB);
    vp_use_device(0);
    OK(cuMemcpy(peer, vp_alloc(VP_GIB), VP_GIB));
    OK(cuCtxSynchronize());

    nvmlFieldValue_t fields[] = {
        {.fieldId = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, .scopeId = UINT_MAX},
        {.fieldId = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, .scopeId = UINT_MAX},
        {.fieldId = NVML_FI_DEV_PCIE_COUNT_TX_BYTES},
        {.fieldId = NVML_FI_DEV_PCIE_COUNT_RX_BYTES}};
    GIVES(SUCCESS, nvmlDeviceGetFieldValues(sender, COUNT(fields), fields));
    ck_assert_int_eq(fields[0].nvmlReturn, _i ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED);
    ck_assert_uint_eq(fields[0].value.ullVal, _i ? VP_GIB / VP_KIB : 0);
    ck_assert_uint_eq(fields[2].value.uiVal, _i ? 0 : VP_GIB);
    ck_assert(!fields[1].value.ullVal && !fields[3].value.uiVal);
}
END_TEST

START_TEST(pcie_counters_wrap_and_the_throughput_call_blocks)
{
    set("VPSIM_MODEL", "rtx4090");
    nvmlDevice_t sender = card(0);
    vp_use_device(1);
    CUdeviceptr peer = vp_alloc(5 * VP_GIB);
    vp_use_device(0);
    OK(cuMemcpy(peer, vp_alloc(5 * VP_GIB), 5 * VP_GIB));
    OK(cuCtxSynchronize());

    nvmlFieldValue_t counter = {.fieldId = NVML_FI_DEV_PCIE_COUNT_TX_BYTES};
    GIVES(SUCCESS, nvmlDeviceGetFieldValues(sender, 1, &counter));
    ck_assert_uint_eq(counter.value.ullVal, VP_GIB);
    unsigned kib_s = 1;
    int64_t start = vp_clock_now();
    GIVES(SUCCESS, nvmlDeviceGetPcieThroughput(sender, NVML_PCIE_UTIL_TX_BYTES, &kib_s));
    ck_assert(!kib_s && vp_clock_now() - start >= 20 * VP_MS);
}
END_TEST

START_TEST(listing_processes_can_be_slow_and_is_counted)
{
    set("VPSIM_LISTING_TIME", "20ms");
    nvmlDevice_t device = card(0);
    unsigned count = 0;
    int64_t start = vp_clock_now();
    GIVES(SUCCESS, nvmlDeviceGetComputeRunningProcesses(device, &count, NULL));
    ck_assert_int_ge(vp_clock_now() - start, 20 * VP_MS);
    used_bytes(device);
    ck_assert(vpsim_nvml_listings() == 1 && vpsim_nvml_calls() == 2);
}
END_TEST

START_TEST(two_samples_give_memory_bandwidth)
{
    nvmlDevice_t device = card(0);
    vp_use_device(0);
    static nvmlGpmMetricsGet_t query = {.version = NVML_GPM_METRICS_GET_VERSION,
                                        .numMetrics = 1,
                                        .metrics = {{.metricId = NVML_GPM_METRIC_DRAM_BW_UTIL}}};
    GIVES(SUCCESS, nvmlGpmSampleAlloc(&query.sample1));
    GIVES(SUCCESS, nvmlGpmSampleAlloc(&query.sample2));
    int64_t start = vp_clock_now();
    GIVES(SUCCESS, nvmlGpmSampleGet(device, query.sample1));
    GIVES(ERROR_INVALID_ARGUMENT, nvmlGpmMetricsGet(&query));
    OK(cuMemsetD8(vp_alloc(30 * VP_GIB), 0, 30 * VP_GIB));
    OK(cuCtxSynchronize());
    GIVES(SUCCESS, nvmlGpmSampleGet(device, query.sample2));
    double least = 100.0 * 30 * VP_GIB / 3000 / (double)(vp_clock_now() - start);
    GIVES(SUCCESS, nvmlGpmMetricsGet(&query));
    ck_assert(query.metrics[0].value >= least && query.metrics[0].value <= 100);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, indices_are_not_ordinals, 0, 2);
    tcase_add_test(tests, it_can_be_switched_off);
    tcase_add_test(tests, a_running_kernel_is_utilization);
    tcase_add_loop_test(tests, peer_copies_go_by_nvlink_if_there_is_one, 0, 2);
    tcase_add_test(tests, pcie_counters_wrap_and_the_throughput_call_blocks);
    tcase_add_test(tests, listing_processes_can_be_slow_and_is_counted);
    tcase_add_test(tests, two_samples_give_memory_bandwidth);
}
