#define CUDA_ENABLE_DEPRECATED
#include "sim/fixture.h"

#include <string.h>

enum {
    RESET,
    RELEASE,
    DESTROY,
    DETACH,
    ENDINGS
};

START_TEST(a_contexts_end_drops_what_it_holds)
{
    CUcontext context = vp_use_device(0), again = NULL;
    if (_i >= DESTROY)
        OK(cuCtxCreate(&context, NULL, 0, 0));
    CUdeviceptr block = vp_alloc(4 * VP_MIB);
    CUstream stream = vp_stream(0);
    void *host = pinned(8);
    OK(VP_LAUNCH(vp_kernel("vp_fill"), stream, block, 1, MARK, VP_MS));
    CUevent event = mark(stream);
    unsigned long long id = 0, next_id = 0;
    OK(cuCtxGetId(context, &id));
    ck_assert(vpsim_live_events() == 1 && vpsim_live_streams() == 1);

    OK(_i == RESET     ? cuDevicePrimaryCtxReset(0)
       : _i == RELEASE ? cuDevicePrimaryCtxRelease(0)
       : _i == DESTROY ? cuCtxDestroy(context)
                       : cuCtxDetach(context));
    ck_assert(vpsim_live_events() == 0 && vpsim_live_streams() == 0);
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
    FAILS(INVALID_VALUE, cuMemFree(block));
    FAILS(INVALID_VALUE, cuMemFreeHost(host));
    FAILS(INVALID_HANDLE, cuEventQuery(event));
    FAILS(INVALID_HANDLE, cuStreamQuery(stream));
    FAILS(CONTEXT_IS_DESTROYED, cuCtxGetId(context, &next_id));

    OK(_i >= DESTROY ? cuCtxCreate(&again, NULL, 0, 1) : cuDevicePrimaryCtxRetain(&again, 0));
    OK(cuCtxGetId(again, &next_id));
    ck_assert(again == context && next_id != id);
    ck_assert_ptr_eq(mark(NULL), event);
}
END_TEST

static bool primary_is_active(void)
{
    unsigned flags = 0;
    int active = 0;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    return active;
}

START_TEST(only_the_last_release_ends_the_primary)
{
    CUcontext primary = vp_use_device(0);
    vp_use_device(0);
    FAILS(INVALID_CONTEXT, cuCtxDestroy(primary));
    OK(cuDevicePrimaryCtxRelease(0));
    ck_assert(primary_is_active());
    OK(cuDevicePrimaryCtxRelease(0));
    ck_assert(!primary_is_active());
    FAILS(INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0));
}
END_TEST

START_TEST(contexts_stack)
{
    CUcontext first = vp_use_device(0), second = NULL, found = NULL;
    OK(cuCtxCreate(&second, NULL, CU_CTX_SCHED_YIELD, 1));
    unsigned flags = 0;
    OK(cuCtxGetFlags(&flags));
    ck_assert_uint_eq(flags, CU_CTX_SCHED_YIELD);
    OK(cuCtxPopCurrent(&found));
    ck_assert_ptr_eq(found, second);
    OK(cuCtxPopCurrent(&found));
    ck_assert_ptr_eq(found, first);
    FAILS(INVALID_CONTEXT, cuCtxPopCurrent(&found));
    OK(cuCtxDestroy(second));
    FAILS(INVALID_CONTEXT, cuCtxPushCurrent(second));
}
END_TEST

START_TEST(a_green_context_is_part_of_the_primary)
{
    CUcontext primary = vp_use_device(0), context = NULL;
    CUstream outside = vp_stream(CU_STREAM_NON_BLOCKING);
    CUdevResource all;
    CUdevResourceDesc description = NULL;
    CUgreenCtx green = NULL;
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevResourceGenerateDesc(&description, &all, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuDevicePrimaryCtxRelease(0));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxSetCurrent(context));
    FAILS(CONTEXT_ALREADY_IN_USE, on_other_thread(cuCtxSynchronize));

    CUevent fence = mark(NULL);
    atomic_uint *gate = gate_close(outside);
    OK(cuCtxRecordEvent(context, fence));
    OK(cuEventSynchronize(fence));
    gate_open(gate);
    OK(cuStreamSynchronize(outside));

    gate = gate_close(vp_stream(CU_STREAM_NON_BLOCKING));
    OK(cuCtxRecordEvent(primary, fence));
    FAILS(NOT_READY, cuEventQuery(fence));
    gate_open(gate);
    vp_alloc(8);
    OK(cuGreenCtxDestroy(green));
    ck_assert(!primary_is_active() && counted(0).owned_bytes == 0);
}
END_TEST

START_TEST(the_model_sets_the_attributes)
{
    set("VPSIM_MODEL", "t4");
    OK(cuInit(0));
    char name[64];
    size_t bytes = 0;
    int minor = 0;
    OK(cuDeviceGetName(name, sizeof name, 1));
    OK(cuDeviceTotalMem(&bytes, 1));
    OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 1));
    ck_assert(strstr(name, "Simulated") && bytes == 14913 * VP_MIB && minor == 5);
    FAILS(INVALID_DEVICE, cuDeviceTotalMem(&bytes, 2));
}
END_TEST

static const struct {
    const char *list;
    CUresult result;
    int count;
} visible[] = {
    {"1", CUDA_SUCCESS, 1},          {"1,7,0", CUDA_SUCCESS, 1},
    {"GPU-a1,0", CUDA_SUCCESS, 2},   {"", CUDA_ERROR_NO_DEVICE, 0},
    {"-1", CUDA_ERROR_NO_DEVICE, 0}, {"0,0", CUDA_ERROR_INVALID_DEVICE, 0},
};

START_TEST(visible_devices_are_chosen_as_documented)
{
    set("CUDA_VISIBLE_DEVICES", visible[_i].list);
    ck_assert_int_eq(cuInit(0), visible[_i].result);
    int count = 0;
    cuDeviceGetCount(&count);
    ck_assert_int_eq(count, visible[_i].count);
}
END_TEST

static const char *const bad_settings[][2] = {
    {"VPSIM_MODEL", "h9000"},
    {"VPSIM_DEVICES", "17"},
    {"VPSIM_DRIVER_VERSION", "11080"},
    {"VPSIM_NVML", "maybe"},
    {"VPSIM_CODE_BYTES", "lots"},
    {"VPSIM_CONTEXT_BYTES", "-1"},
    {"VPSIM_FAIL", "cuMemAloc"},
    {"VPSIM_FAIL", "cuMemCreate:x"},
    {"VPSIM_BLOCKING", "cuStreamCreat"},
    {"VPSIM_MACHINE", "/dev/null/machine"},
};

START_TEST(a_bad_setting_is_named)
{
    set(bad_settings[_i][0], bad_settings[_i][1]);
    listen_to_errors();
    CUresult result = cuInit(0);
    const char *message = errors_heard();
    ck_assert_int_ne(result, CUDA_SUCCESS);
    ck_assert_msg(strstr(message, bad_settings[_i][0]) && strstr(message, bad_settings[_i][1]),
                  "%s", message);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, a_contexts_end_drops_what_it_holds, 0, ENDINGS);
    tcase_add_test(tests, only_the_last_release_ends_the_primary);
    tcase_add_test(tests, contexts_stack);
    tcase_add_test(tests, a_green_context_is_part_of_the_primary);
    tcase_add_test(tests, the_model_sets_the_attributes);
    tcase_add_loop_test(tests, visible_devices_are_chosen_as_documented, 0, COUNT(visible));
    tcase_add_loop_test(tests, a_bad_setting_is_named, 0, COUNT(bad_settings));
}
