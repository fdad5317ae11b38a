/* What a block holds, and what the driver says of it. */
#include "conformance/conformance.h"

#include <string.h>

CASE(large_blocks_start_as_zeros)
{
    static const size_t sizes[] = {MIB + 4, LARGE, 3 * MIB};
    use_device(0);
    for (size_t round = 0; round < 2 * COUNT(sizes); round++) {
        size_t size = sizes[round % COUNT(sizes)];
        CUdeviceptr block = vp_alloc(size);
        printf("%zu bytes: %#x to %#x\n", size, vp_word_at(block), vp_word_at(block + size - 4));
        VP_CHECK(cuMemsetD32(block, MARK, size / 4));
        VP_CHECK(cuMemFree(block));
    }
}

CASE(blocks_are_aligned)
{
    static const size_t sizes[] = {MIB, 2 * MIB, 1, 700, 513, 5 * MIB, 3 * MIB};
    use_device(0);
    for (size_t index = 0; index < COUNT(sizes); index++) {
        size_t alignment = sizes[index] >= 2 * MIB ? 2 * MIB : 512;
        printf("%zu bytes: %llu past %zu\n", sizes[index], leave_idle(sizes[index]) % alignment,
               alignment);
    }
}

static void show_range(CUdeviceptr block, size_t offset)
{
    CUdeviceptr bases[3] = {0};
    size_t sizes[3] = {0};
    CUpointer_attribute range[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUresult results[] = {
        cuMemGetAddressRange(&bases[0], &sizes[0], block + offset),
        cuPointerGetAttribute(&bases[1], range[0], block + offset),
        cuPointerGetAttributes(2, range, (void *[]){&bases[2], &sizes[2]}, block + offset),
    };
    cuPointerGetAttribute(&sizes[1], range[1], block + offset);
    for (size_t way = 0; way < COUNT(results); way++)
        printf("at %zu: %s, %s base, %zu bytes\n", offset, vp_result_name(results[way]),
               bases[way] == block ? "its" : "another", sizes[way]);
}

CASE(range_is_what_was_asked_for)
{
    use_device(0);
    leave_idle(8 * MIB);
    CUdeviceptr borrower = vp_alloc(5 * MIB + 3);
    show_range(borrower, 0);
    show_range(borrower, 5 * MIB + 2);
    show_range(borrower, 7 * MIB);
    show_range(vp_alloc(100), 99);
}

static void show_attributes(const char *what, CUdeviceptr address)
{
    printf("%s\n", what);
    for (int number = CU_POINTER_ATTRIBUTE_CONTEXT; number <= CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID;
         number++) {
        CUpointer_attribute attribute = number;
        uint64_t single[2] = {0}, plural[2] = {0};
        CUresult first = cuPointerGetAttribute(single, attribute, address);
        CUresult second = cuPointerGetAttributes(1, &attribute, (void *[]){plural}, address);
        /* Identifiers count up, so that only a failure's zero can be compared. */
        bool varies = number == CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID ||
                      number == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
        printf("  %d: %s, %s; %s, %s\n", number, vp_result_name(first),
               single[0] && !varies ? "set" : "0", vp_result_name(second),
               plural[0] && !varies ? "set" : "0");
    }
}

CASE(attributes_of_live_and_freed_blocks)
{
    use_device(0);
    leave_idle(LARGE);
    show_attributes("live", vp_alloc(LARGE));
    CUdeviceptr freed = leave_idle(LARGE);
    show_attributes("freed", freed);
    show_range(freed, 0);
    CUipcMemHandle handle;
    unsigned on = 1;
    SHOW(cuIpcGetMemHandle(&handle, freed));
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, freed));
}

CASE(attributes_of_mapped_memory)
{
    static const CUmemLocationType places[] = {CU_MEM_LOCATION_TYPE_DEVICE,
                                               CU_MEM_LOCATION_TYPE_HOST_NUMA};
    use_device(0);
    need_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory");
    for (size_t index = 0; index < COUNT(places); index++) {
        CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {.type = places[index]}};
        CUmemGenericAllocationHandle handle = 0;
        CUdeviceptr address = 0;
        if (SHOW(cuMemCreate(&handle, LARGE, &properties, 0)) != CUDA_SUCCESS)
            continue;
        VP_CHECK(cuMemAddressReserve(&address, LARGE, 0, 0, 0));
        VP_CHECK(cuMemMap(address, LARGE, 0, handle, 0));
        show_attributes(index ? "on the host" : "on the device", address);
        SHOW(cuMemFree(address));
    }
}

CASE(buffer_ids_never_repeat)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    unsigned long long last = 0;
    use_device(0);
    for (int round = 0; round < 4; round++) {
        unsigned long long id = 0;
        CUdeviceptr block = vp_alloc(LARGE);
        VP_CHECK(round % 2 ? cuPointerGetAttribute(&id, attribute, block + 8)
                           : cuPointerGetAttributes(1, &attribute, (void *[]){&id}, block));
        say_whether("the id is new", id != last);
        last = id;
        VP_CHECK(cuMemFree(block));
    }
}

static void show_next_blocks_flag(void)
{
    unsigned flag = 0;
    VP_CHECK(cuPointerGetAttribute(&flag, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, vp_alloc(LARGE)));
    printf("SYNC_MEMOPS of the next block: %u\n", flag);
}

CASE(sync_memops_is_not_inherited)
{
    unsigned on = 1;
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
    VP_CHECK(cuMemFree(block));
    show_next_blocks_flag();
    block = vp_alloc(LARGE);
    SHOW(cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, block));
    VP_CHECK(cuMemFree(block));
    show_next_blocks_flag();
}

CASE(ipc_handles_never_repeat)
{
    CUipcMemHandle handles[2];
    use_device(0);
    for (size_t round = 0; round < COUNT(handles); round++) {
        CUdeviceptr block = vp_alloc(LARGE);
        VP_CHECK(cuIpcGetMemHandle(&handles[round], block));
        VP_CHECK(cuMemFree(block));
    }
    say_whether("the handle is new", memcmp(&handles[0], &handles[1], sizeof *handles) != 0);
}
