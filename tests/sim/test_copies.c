#include "sim/fixture.h"

#include <string.h>

#define SIZE (200 * VP_KIB) /* a few of the store's pages */

START_TEST(random_copies_and_memsets_match_a_plain_buffer)
{
    static unsigned char model[2 * SIZE], seen[2 * SIZE], noise[SIZE];
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(sizeof model);
    OK(cuMemcpyDtoH(model, block, sizeof model));
    uint64_t seed = 5;
    for (size_t i = 0; i < SIZE; i++)
        noise[i] = (unsigned char)vp_test_random(&seed, 256);
    for (int step = 0; step < 200; step++) {
        size_t size = vp_test_random(&seed, SIZE), half = vp_test_random(&seed, 2) * SIZE;
        size_t to = half + vp_test_random(&seed, SIZE - size);
        size_t from = SIZE - half + vp_test_random(&seed, SIZE - size);
        uint32_t word = (uint32_t)vp_test_random(&seed, UINT32_MAX);
        if (step % 4 == 0) {
            OK(cuMemcpyHtoD(block + to, noise, size / 8));
            memcpy(model + to, noise, size / 8);
        } else if (step % 4 == 1) {
            OK(cuMemsetD32(block + to / 4 * 4, word, size / 4));
            for (size_t i = 0; i < size / 4; i++)
                memcpy(model + (to / 4 + i) * 4, &word, 4);
        } else {
            OK(cuMemcpyDtoD(block + to, block + from, size));
            memcpy(model + to, model + from, size);
        }
        OK(cuMemcpyDtoH(seen, block, sizeof seen));
        ck_assert_msg(!memcmp(seen, model, sizeof seen), "step %d", step);
    }
}
END_TEST

START_TEST(a_pageable_source_is_read_at_the_call_and_a_pinned_one_later)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(8);
    uint32_t pageable = 1, *locked = pinned(4);
    *locked = 1;
    atomic_uint *gate = gate_close(NULL);
    OK(cuMemcpyHtoDAsync(block, &pageable, 4, NULL));
    OK(cuMemcpyHtoDAsync(block + 4, locked, 4, NULL));
    pageable = *locked = 2;
    gate_open(gate);
    OK(cuMemcpyDtoHAsync(&pageable, block, 4, NULL));
    ck_assert(pageable == 1 && vp_word_at(block + 4) == 2);
}
END_TEST

START_TEST(plain_calls_within_the_device_wait_only_if_asked_to)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(8);
    atomic_uint *gate = gate_close(NULL);
    OK(cuMemsetD32(block, MARK, 1));
    OK(cuMemcpyDtoD(block + 4, block, 4));
    gate_open(gate);

    if (_i)
        OK(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    else
        OK(cuPointerSetAttribute(&(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
    OK(VP_LAUNCH(vp_kernel("vp_spin"), NULL, SLOW));
    OK(cuMemsetD32(block, 0, 1));
    OK(cuStreamQuery(NULL));
    ck_assert_uint_eq(vp_word_at(block + 4), MARK);
}
END_TEST

START_TEST(a_box_goes_through_an_array_and_pitched_memory)
{
    vp_use_device(0);
    uint16_t cells[3][4][5], seen[2][2];
    for (int i = 0; i < 60; i++)
        cells[i / 20][i / 5 % 4][i % 5] = (uint16_t)i;
    CUarray array = NULL;
    CUDA_ARRAY3D_DESCRIPTOR shape = {5, 4, 3, CU_AD_FORMAT_UNSIGNED_INT16, 1, 0};
    OK(cuArray3DCreate(&array, &shape));
    CUDA_MEMCPY3D in = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                        .srcHost = cells,
                        .srcPitch = 10,
                        .srcHeight = 4,
                        .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                        .dstArray = array,
                        .WidthInBytes = 10,
                        .Height = 4,
                        .Depth = 3};
    OK(cuMemcpy3D(&in));
    in.dstZ = 1;
    FAILS(INVALID_VALUE, cuMemcpy3D(&in));

    CUdeviceptr plane = 0;
    size_t pitch = 0;
    OK(cuMemAllocPitch(&plane, &pitch, 4, 2, 4));
    CUDA_MEMCPY3D across = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                            .srcArray = array,
                            .srcXInBytes = 2,
                            .srcY = 1,
                            .srcZ = 2,
                            .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                            .dstDevice = plane,
                            .dstPitch = pitch,
                            .WidthInBytes = 4,
                            .Height = 2,
                            .Depth = 1};
    OK(cuMemcpy3D(&across));
    OK(cuMemsetD2D16(plane + 2, pitch, 0x0102, 1, 2));
    CUDA_MEMCPY2D out = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                         .srcDevice = plane,
                         .srcPitch = pitch,
                         .dstMemoryType = CU_MEMORYTYPE_HOST,
                         .dstHost = seen,
                         .dstPitch = 4,
                         .WidthInBytes = 4,
                         .Height = 2};
    OK(cuMemcpy2D(&out));
    ck_assert(seen[0][0] == cells[2][1][1] && seen[1][0] == cells[2][2][1]);
    ck_assert(seen[0][1] == 0x0102 && seen[1][1] == 0x0102);
    out.dstPitch = 2;
    FAILS(INVALID_VALUE, cuMemcpy2D(&out));
    OK(cuArrayDestroy(array));
    ck_assert_uint_eq(counted(0).owned_bytes, 2 * pitch);
}
END_TEST

START_TEST(a_batch_is_done_whole_or_not_at_all)
{
    vp_use_device(0);
    CUstream stream = vp_stream(0);
    CUdeviceptr block = vp_alloc(8);
    uint32_t words[] = {1, 2};
    CUdeviceptr to[] = {block, block + 4}, from[] = {(uintptr_t)&words[1], (uintptr_t)&words[0]};
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t fitting[] = {4, 4}, too_long[] = {4, 5}, start = 0;
    OK(cuMemsetD32(block, 0, 2));
    FAILS(INVALID_VALUE, cuMemcpyBatchAsync(to, from, too_long, 2, &order, &start, 1, stream));
    FAILS(INVALID_VALUE, cuMemcpyBatchAsync(to, from, fitting, 2, &order, &start, 1, NULL));
    ck_assert_uint_eq(vp_word_at(block), 0);
    OK(cuMemcpyBatchAsync(to, from, fitting, 2, &order, &start, 1, stream));
    ck_assert(vp_word_at(block) == 2 && vp_word_at(block + 4) == 1);
}
END_TEST

START_TEST(ends_of_the_wrong_kind_are_refused)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(8);
    uint32_t word = 0;
    FAILS(INVALID_VALUE, cuMemcpyHtoD((uintptr_t)&word, &word, 4));
    FAILS(INVALID_VALUE, cuMemcpyHtoD(block, (void *)block, 4));
    FAILS(INVALID_VALUE, cuMemcpyDtoH(NULL, block, 4));
    FAILS(INVALID_VALUE, cuMemcpy(block, block + 4096, 4));
    FAILS(INVALID_VALUE, cuMemcpyDtoH(&word, block, SIZE_MAX));
    FAILS(INVALID_VALUE, cuMemsetD32(block + 2, 0, 1));
    OK(cuMemcpyHtoD(0, NULL, 0));
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_test(tests, random_copies_and_memsets_match_a_plain_buffer);
    tcase_add_test(tests, a_pageable_source_is_read_at_the_call_and_a_pinned_one_later);
    tcase_add_loop_test(tests, plain_calls_within_the_device_wait_only_if_asked_to, 0, 2);
    tcase_add_test(tests, a_box_goes_through_an_array_and_pitched_memory);
    tcase_add_test(tests, a_batch_is_done_whole_or_not_at_all);
    tcase_add_test(tests, ends_of_the_wrong_kind_are_refused);
}
