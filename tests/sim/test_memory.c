#include "sim/fixture.h"

#include <sys/resource.h>

static const struct {
    size_t asked, footprint, alignment;
    bool zero;
} blocks[] = {
    {4, 512, 512, false},
    {513, 1024, 512, false},
    {VP_MIB, VP_MIB, 512, false},
    {VP_MIB + 1, 2 * VP_MIB, 2 * VP_MIB, true},
    {5 * VP_MIB, 6 * VP_MIB, 2 * VP_MIB, true},
};

START_TEST(blocks_are_rounded_aligned_and_scrubbed_by_size)
{
    vp_use_device(0);
    vp_alloc(1);
    size_t before = free_bytes();
    CUdeviceptr block = vp_alloc(blocks[_i].asked);
    ck_assert_uint_eq(before - free_bytes(), blocks[_i].footprint);
    ck_assert_uint_eq(counted(0).owned_bytes, 512 + blocks[_i].footprint);
    ck_assert_uint_eq(block % blocks[_i].alignment, 0);

    OK(cuMemsetD32(block, blocks[_i].zero ? MARK : 0, 1));
    OK(cuMemFree(block));
    ck_assert_uint_eq(vp_alloc(blocks[_i].asked), block);
    ck_assert_int_eq(vp_word_at(block) == 0, blocks[_i].zero);
}
END_TEST

START_TEST(a_huge_block_takes_little_of_the_host)
{
    vp_use_device(0);
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    size_t size = 79 * VP_GIB;
    CUdeviceptr block = vp_alloc(size), other = 0;
    OK(cuMemsetD32(block, MARK, size / 4));
    ck_assert_uint_eq(vp_word_at(block + size - 4), MARK);
    OK(cuMemsetD8(block, 0, size));
    ck_assert_uint_eq(vp_word_at(block + size / 2), 0);
    getrusage(RUSAGE_SELF, &after);
    ck_assert_int_lt(after.ru_maxrss - before.ru_maxrss, 512 * VP_MIB / VP_KIB);
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&other, VP_GIB + 1));
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&other, SIZE_MAX));
}
END_TEST

START_TEST(misuse_is_refused)
{
    CUdeviceptr block = 0;
    FAILS(NOT_INITIALIZED, cuMemAlloc(&block, 8));
    OK(cuInit(0));
    FAILS(INVALID_CONTEXT, cuMemAlloc(&block, 8));
    vp_use_device(0);
    FAILS(INVALID_VALUE, cuMemAlloc(&block, 0));
    FAILS(INVALID_VALUE, cuMemAlloc(NULL, 8));
    block = vp_alloc(1000);
    FAILS(INVALID_VALUE, cuMemsetD8(block, 0, 1001));
    FAILS(INVALID_VALUE, cuMemFree(block + 512));
    OK(cuMemFree(0));
    OK(cuMemFree(block));
    FAILS(INVALID_VALUE, cuMemFree(block));
    FAILS(INVALID_VALUE, cuMemsetD8(block, 0, 1));
}
END_TEST

START_TEST(freed_memory_faults_until_a_reset)
{
    vp_use_device(0);
    CUdeviceptr kept = vp_alloc(8), freed = vp_alloc(8);
    OK(cuMemFree(freed));
    FAILS(ILLEGAL_ADDRESS, kernel_writes(freed));
    FAILS(ILLEGAL_ADDRESS, cuMemAlloc(&freed, 8));
    vp_use_device(1);
    vp_alloc(8);
    FAILS(ILLEGAL_ADDRESS, cuMemFree(kept));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    OK(kernel_writes(vp_alloc(8)));
}
END_TEST

enum {
    OWNER,
    PEER,
    SAME_DEVICE,
    USERS
};

START_TEST(free_waits_for_whoever_may_use_the_block)
{
    CUcontext owner = vp_use_device(0), second = NULL;
    CUdeviceptr block = vp_alloc(8);
    if (_i == PEER) {
        vp_use_device(1);
        OK(cuCtxEnablePeerAccess(owner, 0));
    } else if (_i == SAME_DEVICE) {
        OK(cuCtxCreate(&second, NULL, 0, 0));
    }
    CUstream stream = vp_stream(CU_STREAM_NON_BLOCKING);
    OK(VP_LAUNCH(vp_kernel("vp_fill"), stream, block, 2, MARK, SLOW));
    OK(cuCtxSetCurrent(NULL));
    OK(cuMemFree(block));
    OK(cuStreamQuery(stream));
}
END_TEST

START_TEST(neither_alloc_nor_a_strangers_free_waits)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(8);
    vp_use_device(1);
    CUstream stream = vp_stream(0);
    gate_close(stream);
    vp_alloc(4 * VP_MIB);
    OK(cuMemFree(block));
    FAILS(NOT_READY, cuStreamQuery(stream));
}
END_TEST

START_TEST(a_kernel_needs_peer_access)
{
    CUcontext owner = vp_use_device(0);
    CUdeviceptr block = vp_alloc(8);
    vp_use_device(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    FAILS(PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(owner, 0));
    OK(kernel_writes(block));
    OK(cuCtxDisablePeerAccess(owner));
    ck_assert_uint_eq(vp_word_at(block), MARK);
    FAILS(ILLEGAL_ADDRESS, kernel_writes(block));
}
END_TEST

static uint64_t attribute(CUpointer_attribute which, CUdeviceptr address)
{
    uint64_t value = 0;
    OK(cuPointerGetAttribute(&value, which, address));
    return value;
}

START_TEST(pointer_attributes_describe_the_allocation)
{
    CUcontext context = vp_use_device(1);
    CUdeviceptr block = vp_alloc(1000), base = 0;
    size_t size = 0;
    OK(cuMemGetAddressRange(&base, &size, block + 999));
    ck_assert(base == block && size == 1000);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, block + 8), 1000);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, block), (uintptr_t)context);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, block), 1);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)pinned(8)),
                      CU_MEMORYTYPE_HOST);

    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    OK(cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, block));
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block), 1);
    uint64_t id = attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, block);
    OK(cuMemFree(block));

    unsigned type = 7;
    CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    FAILS(INVALID_VALUE, cuPointerGetAttribute(&type, which, block));
    OK(cuPointerGetAttributes(1, &which, (void *[]){&type}, block));
    ck_assert_uint_eq(type, 0);

    ck_assert_uint_eq(vp_alloc(1000), block);
    ck_assert_uint_ne(attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, block), id);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block), 0);
}
END_TEST

START_TEST(the_host_sees_managed_and_registered_memory)
{
    static uint32_t plain[4];
    vp_use_device(0);
    CUdeviceptr managed = 0;
    OK(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    OK(cuMemHostRegister(plain, sizeof plain, 0));
    FAILS(HOST_MEMORY_ALREADY_REGISTERED, cuMemHostRegister(plain + 1, 4, 0));
    OK(kernel_writes(managed));
    OK(kernel_writes((uintptr_t)plain));
    ck_assert(*(uint32_t *)managed == MARK && plain[0] == MARK);
    ck_assert_uint_eq(attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, managed), 1);
    OK(cuMemFree(managed));
    OK(cuMemHostUnregister(plain));
    FAILS(ILLEGAL_ADDRESS, kernel_writes((uintptr_t)plain));
}
END_TEST

START_TEST(a_pool_keeps_memory_up_to_its_threshold)
{
    vp_use_device(0);
    CUmemoryPool pool = NULL;
    CUdeviceptr block = 0;
    cuuint64_t threshold = 32 * VP_MIB, used = 0;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    OK(cuMemAllocAsync(&block, 40 * VP_MIB, NULL));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    OK(kernel_writes(block));
    OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used));
    ck_assert_uint_eq(used, 40 * VP_MIB);

    OK(cuMemFreeAsync(block, NULL));
    ck_assert_uint_eq(counted(0).owned_bytes, 64 * VP_MIB);
    OK(cuStreamSynchronize(NULL));
    ck_assert_uint_eq(counted(0).owned_bytes, threshold);
    OK(cuMemPoolTrimTo(pool, 0));
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
}
END_TEST

START_TEST(a_kernel_needs_access_to_a_pool_on_the_host)
{
    vp_use_device(0);
    CUmemLocation host = {.type = CU_MEM_LOCATION_TYPE_HOST};
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemoryPool pool = NULL;
    CUdeviceptr block = 0;
    OK(cuMemGetDefaultMemPool(&pool, &host, CU_MEM_ALLOCATION_TYPE_PINNED));
    OK(cuMemAllocFromPoolAsync(&block, 4, pool, NULL));
    ck_assert_uint_ne(*(uint32_t *)(uintptr_t)block, 0);
    FAILS(ILLEGAL_ADDRESS, kernel_writes(block));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    OK(cuMemPoolSetAccess(pool, &access, 1));
    OK(kernel_writes(block));
    ck_assert_uint_eq(*(uint32_t *)(uintptr_t)block, MARK);
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
}
END_TEST

START_TEST(a_pool_is_current_only_at_its_own_location)
{
    vp_use_device(0);
    CUmemPoolProps node = {CU_MEM_ALLOCATION_TYPE_PINNED,
                           .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    CUmemoryPool own = NULL, current = NULL;
    OK(cuMemPoolCreate(&own, &node));
    FAILS(INVALID_VALUE, cuDeviceSetMemPool(0, own));
    FAILS(INVALID_VALUE, cuMemSetMemPool(&node.location, CU_MEM_ALLOCATION_TYPE_MANAGED, own));
    OK(cuMemSetMemPool(&node.location, node.allocType, own));
    OK(cuMemGetMemPool(&current, &node.location, node.allocType));
    ck_assert_ptr_eq(current, own);
    OK(cuMemPoolDestroy(own));
    OK(cuMemGetMemPool(&current, &node.location, node.allocType));
    ck_assert_ptr_ne(current, own);
    FAILS(INVALID_VALUE, cuMemPoolDestroy(current));
    node.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
    FAILS(INVALID_VALUE, cuMemPoolCreate(&own, &node));
    node.location.type = CU_MEM_LOCATION_TYPE_HOST;
    node.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    FAILS(INVALID_VALUE, cuMemPoolCreate(&own, &node));
}
END_TEST

START_TEST(a_free_node_takes_only_a_graphs_allocation_and_only_once)
{
    vp_use_device(0);
    CUgraph graph = NULL;
    CUgraphNode nodes[2] = {0}, last = NULL;
    CUgraphNodeParams any = {
        CU_GRAPH_NODE_TYPE_MEM_ALLOC,
        .alloc = {{CU_MEM_ALLOCATION_TYPE_PINNED, .location.type = CU_MEM_LOCATION_TYPE_DEVICE},
                  .bytesize = VP_MIB}};
    OK(cuGraphCreate(&graph, 0));
    FAILS(INVALID_VALUE, cuGraphAddNode(&last, graph, nodes, NULL, 1, &any));
    OK(cuGraphAddNode(&nodes[0], graph, NULL, NULL, 0, &any));
    nodes[1] = nodes[0];
    FAILS(INVALID_VALUE, cuGraphAddMemFreeNode(&last, graph, nodes, 2, any.alloc.dptr));
    FAILS(INVALID_VALUE, cuGraphAddMemFreeNode(&last, graph, nodes, 1, vp_alloc(512)));
    OK(cuGraphAddMemFreeNode(&last, graph, nodes, 1, any.alloc.dptr));
    FAILS(INVALID_VALUE, cuGraphAddMemFreeNode(&last, graph, nodes, 1, any.alloc.dptr));
    FAILS(INVALID_VALUE, cuMemFree(any.alloc.dptr));
    OK(cuGraphDestroy(graph));
    OK(cuDeviceGraphMemTrim(0));
    ck_assert_uint_eq(counted(0).owned_bytes, 512);
}
END_TEST

START_TEST(a_plain_block_can_be_freed_in_stream_order)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(512);
    CUstream stream = vp_stream(0);
    atomic_uint *gate = gate_close(stream);
    OK(cuMemsetD8Async(block, 1, 512, stream));
    OK(cuMemFreeAsync(block, stream));
    FAILS(INVALID_VALUE, cuMemFree(block));
    ck_assert_uint_eq(counted(0).owned_bytes, 512);
    gate_open(gate);
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
}
END_TEST

START_TEST(only_a_synchronization_of_its_stream_finishes_that_free)
{
    set("VPSIM_MODEL", "16M");
    vp_use_device(0);
    CUstream own = vp_stream(CU_STREAM_NON_BLOCKING), busy = vp_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr block = vp_alloc(12 * VP_MIB);
    atomic_uint *gate = gate_close(busy);
    OK(cuMemFreeAsync(block, own));
    OK(cuEventSynchronize(mark(own)));
    OK(cuStreamQuery(own));
    OK(cuStreamSynchronize(vp_stream(CU_STREAM_NON_BLOCKING)));
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&block, 12 * VP_MIB));
    OK(cuStreamSynchronize(own));
    block = vp_alloc(12 * VP_MIB);
    gate_open(gate);

    OK(cuMemFreeAsync(block, own));
    OK(cuCtxSynchronize());
    OK(cuMemFreeAsync(vp_alloc(12 * VP_MIB), own));
    OK(cuStreamDestroy(own));
    OK(cuCtxSynchronize());
    ck_assert_uint_eq(free_bytes(), 4 * VP_MIB);
    OK(cuDevicePrimaryCtxReset(0));
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
}
END_TEST

START_TEST(a_card_may_have_no_pools)
{
    set("VPSIM_POOLS", "off");
    vp_use_device(0);
    int supported = 1;
    CUdeviceptr block = vp_alloc(512), other;
    OK(cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    ck_assert(!supported);
    FAILS(NOT_SUPPORTED, cuMemAllocAsync(&other, 512, NULL));
    FAILS(NOT_SUPPORTED, cuMemFreeAsync(block, NULL));
    OK(cuMemFree(block));
}
END_TEST

START_TEST(contexts_and_code_can_run_out_of_memory)
{
    set("VPSIM_MODEL", "16M");
    set("VPSIM_CONTEXT_BYTES", "6M");
    set("VPSIM_CODE_BYTES", "4M");
    vp_use_device(0);
    CUcontext second = NULL;
    CUfunction spin = vp_lazy_kernel("vp_spin"), function = NULL;
    CUmodule module = NULL;
    CUdeviceptr block = vp_alloc(8 * VP_MIB);
    OK(cuModuleLoadData(&module, vp_kernels_ptx));
    FAILS(OUT_OF_MEMORY, cuModuleGetFunction(&function, module, "vp_spin"));
    FAILS(OUT_OF_MEMORY, cuKernelGetFunction(&function, (CUkernel)spin));
    FAILS(OUT_OF_MEMORY, cuCtxCreate(&second, NULL, 0, 0));
    FAILS(OUT_OF_MEMORY, VP_LAUNCH(spin, NULL, 0));
    OK(cuMemFree(block));
    OK(VP_LAUNCH(spin, NULL, 0));
    OK(VP_LAUNCH(spin, NULL, 0));
    ck_assert_uint_eq(free_bytes(), 6 * VP_MIB);
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    ck_assert_uint_eq(free_bytes(), 10 * VP_MIB);
}
END_TEST

START_TEST(larger_stacks_take_memory_for_every_resident_thread)
{
    set("VPSIM_MODEL", "1G");
    vp_use_device(0);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 3 * VP_KIB));
    ck_assert_uint_eq(free_bytes(), VP_GIB - 2 * VP_KIB * 2048 * 132);
    FAILS(OUT_OF_MEMORY, cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 * VP_KIB));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    ck_assert_uint_eq(free_bytes(), VP_GIB);
}
END_TEST

START_TEST(a_context_can_be_made_to_fail_for_good)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(512);
    ck_assert_int_eq(vpsim_fail_context(CUDA_ERROR_MPS_CLIENT_TERMINATED), 0);
    FAILS(MPS_CLIENT_TERMINATED, cuMemFree(block));
    FAILS(MPS_CLIENT_TERMINATED, cuMemAlloc(&block, 512));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    vp_alloc(512);
}
END_TEST

START_TEST(random_blocks_never_overlap)
{
    vp_use_device(0);
    CUdeviceptr held[64] = {0};
    size_t sizes[64];
    uint64_t seed = 1;
    for (int step = 0; step < 3000; step++) {
        uint64_t i = vp_test_random(&seed, COUNT(held));
        if (held[i]) {
            ck_assert(vp_word_at(held[i]) == i && vp_word_at(held[i] + sizes[i] - 4) == i);
            OK(cuMemFree(held[i]));
            held[i] = 0;
        } else {
            sizes[i] = 4 + 4 * vp_test_random(&seed, 1 << vp_test_random(&seed, 23));
            held[i] = vp_alloc(sizes[i]);
            OK(cuMemsetD32(held[i], (unsigned)i, sizes[i] / 4));
        }
    }
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, blocks_are_rounded_aligned_and_scrubbed_by_size, 0, COUNT(blocks));
    tcase_add_test(tests, a_huge_block_takes_little_of_the_host);
    tcase_add_test(tests, misuse_is_refused);
    tcase_add_test(tests, freed_memory_faults_until_a_reset);
    tcase_add_loop_test(tests, free_waits_for_whoever_may_use_the_block, 0, USERS);
    tcase_add_test(tests, neither_alloc_nor_a_strangers_free_waits);
    tcase_add_test(tests, a_kernel_needs_peer_access);
    tcase_add_test(tests, pointer_attributes_describe_the_allocation);
    tcase_add_test(tests, the_host_sees_managed_and_registered_memory);
    tcase_add_test(tests, a_pool_keeps_memory_up_to_its_threshold);
    tcase_add_test(tests, a_kernel_needs_access_to_a_pool_on_the_host);
    tcase_add_test(tests, a_pool_is_current_only_at_its_own_location);
    tcase_add_test(tests, a_free_node_takes_only_a_graphs_allocation_and_only_once);
    tcase_add_test(tests, a_plain_block_can_be_freed_in_stream_order);
    tcase_add_test(tests, only_a_synchronization_of_its_stream_finishes_that_free);
    tcase_add_test(tests, a_card_may_have_no_pools);
    tcase_add_test(tests, contexts_and_code_can_run_out_of_memory);
    tcase_add_test(tests, larger_stacks_take_memory_for_every_resident_thread);
    tcase_add_test(tests, a_context_can_be_made_to_fail_for_good);
    tcase_add_test(tests, random_blocks_never_overlap);
}
