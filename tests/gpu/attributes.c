/* The value of every pointer attribute, for each kind of memory. */
#include "gpu/probes.h"

#include <string.h>

#define OFFSET 256

/* In the order of CUpointer_attribute, from 1. */
static const char *const names[] = {"CONTEXT",
                                    "MEMORY_TYPE",
                                    "DEVICE_POINTER",
                                    "HOST_POINTER",
                                    "P2P_TOKENS",
                                    "SYNC_MEMOPS",
                                    "BUFFER_ID",
                                    "IS_MANAGED",
                                    "DEVICE_ORDINAL",
                                    "IS_LEGACY_CUDA_IPC_CAPABLE",
                                    "RANGE_START_ADDR",
                                    "RANGE_SIZE",
                                    "MAPPED",
                                    "ALLOWED_HANDLE_TYPES",
                                    "IS_GPU_DIRECT_RDMA_CAPABLE",
                                    "ACCESS_FLAGS",
                                    "MEMPOOL_HANDLE",
                                    "MAPPING_SIZE",
                                    "MAPPING_BASE_ADDR",
                                    "MEMORY_BLOCK_ID",
                                    "IS_HW_DECOMPRESS_CAPABLE"};

/* Addresses and identifiers vary from run to run, so they are shown by what they mean. */
static void show_value(CUpointer_attribute attribute, CUdeviceptr base)
{
    uint64_t value[2] = {0};
    CUresult result = cuPointerGetAttribute(value, attribute, base + OFFSET);
    if (result || !value[0]) {
        fputs(result ? vp_result_name(result) + strlen("CUDA_ERROR_") : "0", stdout);
        return;
    }
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        fputs(value[0] == base            ? "base"
              : value[0] == base + OFFSET ? "itself"
                                          : "elsewhere",
              stdout);
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        fputs("set", stdout);
        break;
    default:
        printf("%llu", (unsigned long long)value[0]);
    }
}

static CUdeviceptr mapped_at(CUmemLocationType place)
{
    struct mapping mapping;
    return map_new(place, LARGE, &mapping) ? 0 : mapping.address;
}

CASE(values_of_pointer_attributes)
{
    static const char *const kinds[] = {"live", "freed", "VMM", "on the host"};
    use_device(0);
    SHOW(cuMemFree(0));
    churn(3 * MIB + 3);
    CUdeviceptr bases[] = {vp_alloc(3 * MIB + 3), 0, mapped_at(CU_MEM_LOCATION_TYPE_DEVICE),
                           mapped_at(CU_MEM_LOCATION_TYPE_HOST_NUMA)};
    churn(2 * LARGE);
    bases[1] = vp_alloc(2 * LARGE);
    VP_CHECK(cuMemFree(bases[1]));

    /* Reading P2P_TOKENS sets SYNC_MEMOPS, so go backwards. */
    for (size_t number = COUNT(names); number > 0; number--) {
        printf("%s:", names[number - 1]);
        for (size_t kind = 0; kind < COUNT(kinds); kind++) {
            printf("%s %s ", kind ? "," : "", kinds[kind]);
            if (bases[kind])
                show_value(number, bases[kind]);
            else
                fputs("unavailable", stdout);
        }
        putchar('\n');
    }
}
