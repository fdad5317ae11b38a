"""Calls the driver through NVIDIA's cuda-bindings."""

from cuda.bindings import driver

MIB = 2**20


def must(outcome):
    status, *values = outcome
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return values[0] if values else None


must(driver.cuInit(0))
must(driver.cuCtxSetCurrent(must(driver.cuDevicePrimaryCtxRetain(0))))
stream = must(driver.cuStreamCreate(0))
for value in (1, 2, 3):
    block, read = must(driver.cuMemAlloc(4 * MIB)), bytearray(4 * MIB)
    must(driver.cuMemsetD8Async(block, value, 2 * MIB, stream))
    must(driver.cuMemcpyDtoH(read, block, len(read)))
    must(driver.cuMemFree(block))
    print(read[0], read[-1], driver.cuMemFree(block)[0].name)

properties = driver.CUmemAllocationProp()
properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
handle = must(driver.cuMemCreate(8 * MIB, properties, 0))
address = must(driver.cuMemAddressReserve(16 * MIB, 0, 0, 0))
for offset in (0, 8 * MIB):
    must(driver.cuMemMap(int(address) + offset, 8 * MIB, 0, handle, 0))
