#include "sim/fixture.h"

#include <dlfcn.h>

#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

static const struct {
    const char *asked;
    int version, flags;
    const char *exported;
} lookups[] = {
    {"cuMemAlloc", 2000, 0, "cuMemAlloc"},
    {"cuMemAlloc", 13000, PER_THREAD, "cuMemAlloc_v2"},
    {"cuCtxCreate", 11030, 0, "cuCtxCreate_v2"},
    {"cuCtxCreate", 12040, 0, "cuCtxCreate_v3"},
    {"cuCtxCreate", 12050, 0, "cuCtxCreate_v4"},
    {"cuDevicePrimaryCtxReset", 7000, 0, "cuDevicePrimaryCtxReset"},
    {"cuDevicePrimaryCtxReset", 11000, 0, "cuDevicePrimaryCtxReset_v2"},
    {"cuMemcpyHtoD", 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, "cuMemcpyHtoD_v2"},
    {"cuMemcpyHtoD", 12000, PER_THREAD, "cuMemcpyHtoD_v2_ptds"},
    {"cuMemcpyBatchAsync", 12080, PER_THREAD, "cuMemcpyBatchAsync_ptsz"},
    {"cuMemcpyBatchAsync", 13000, PER_THREAD, "cuMemcpyBatchAsync_v2_ptsz"},
    {"cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"},
    {"cuTexObjectCreate", 12000, 0, "cuTexObjectCreate"},
    {"cuGraphAddNode", 13030, 0, "cuGraphAddNode_v2"},
    {"cuGraphAddNode", 13040, 0, "cuGraphAddNode_v3"},
    {"cuFabricCpyBatchAsync", 13050, PER_THREAD, "cuFabricCpyBatchAsync_ptsz"},
};

START_TEST(a_lookup_gives_the_export_for_its_version_and_flags)
{
    set("VPSIM_DRIVER_VERSION", "13050");
    void *found = NULL;
    OK(cuGetProcAddress(lookups[_i].asked, &found, lookups[_i].version, lookups[_i].flags, NULL));
    Dl_info export;
    ck_assert(dladdr(found, &export));
    ck_assert_pstr_eq(export.dli_sname, lookups[_i].exported);
}
END_TEST

static CUdriverProcAddressQueryResult status_of_missing(const char *name, int version)
{
    void *found = &found;
    CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SUCCESS;
    OK(cuGetProcAddress(name, &found, version, 0, &status));
    ck_assert_ptr_null(found);
    return status;
}

START_TEST(an_old_driver_lacks_newer_functions)
{
    set("VPSIM_DRIVER_VERSION", "12040");
    void *found = NULL;
    FAILS(INVALID_VALUE, cuGetProcAddress("cuInit", &found, 12050, 0, NULL));
    ck_assert_int_eq(status_of_missing("cuCtxRecordEvent", 12040),
                     CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    ck_assert_int_eq(status_of_missing("cuMemAlloc_v2", 12040),
                     CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    ck_assert_int_eq(status_of_missing("cuGreenCtxCreate", 12000),
                     CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    CUcontext context = vp_use_device(0);
    FAILS(CALL_REQUIRES_NEWER_DRIVER, cuCtxRecordEvent(context, mark(NULL)));
}
END_TEST

START_TEST(what_is_not_simulated_fails_by_name)
{
    vp_use_device(0);
    listen_to_errors();
    CUresult result = cuTexObjectDestroy(1);
    ck_assert_str_eq(errors_heard(), "vrampool simulator: cuTexObjectDestroy is not simulated\n");
    FAILS(NOT_SUPPORTED, result);
}
END_TEST

START_TEST(injected_faults_have_no_effect_and_are_counted)
{
    if (_i)
        set("VPSIM_FAIL", "cuMemCreate,cuMemAlloc_v2:1:2:CUDA_ERROR_OUT_OF_MEMORY");
    else
        ck_assert_int_eq(vpsim_fail("cuMemAlloc_v2", 1, 2, CUDA_ERROR_OUT_OF_MEMORY), 0);
    ck_assert_int_eq(vpsim_fail("cuNothing", 0, 1, 1), -1);
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(512);
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&block, 512));
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&block, 512));
    vp_alloc(512);
    ck_assert_uint_eq(vpsim_calls("cuMemAlloc_v2"), 4);
    ck_assert_uint_eq(counted(0).owned_bytes, 1024);
}
END_TEST

static CUresult synchronize(void)
{
    return cuCtxSynchronize();
}

START_TEST(a_fault_can_wait_for_one_thread)
{
    vp_use_device(0);
    ck_assert_int_eq(vpsim_fail_here("cuCtxSynchronize", 0, 1, CUDA_ERROR_UNKNOWN), 0);
    OK(on_other_thread(synchronize));
    FAILS(UNKNOWN, synchronize());
    OK(synchronize());
}
END_TEST

START_TEST(errors_have_names_and_words)
{
    const char *text = NULL;
    ck_assert_str_eq(vp_result_name(CUDA_ERROR_NOT_READY), "CUDA_ERROR_NOT_READY");
    OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    ck_assert_str_eq(text, "out of memory");
    FAILS(INVALID_VALUE, cuGetErrorString(12345, &text));
    ck_assert_ptr_null(text);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, a_lookup_gives_the_export_for_its_version_and_flags, 0,
                        COUNT(lookups));
    tcase_add_test(tests, an_old_driver_lacks_newer_functions);
    tcase_add_test(tests, what_is_not_simulated_fails_by_name);
    tcase_add_loop_test(tests, injected_faults_have_no_effect_and_are_counted, 0, 2);
    tcase_add_test(tests, a_fault_can_wait_for_one_thread);
    tcase_add_test(tests, errors_have_names_and_words);
}
