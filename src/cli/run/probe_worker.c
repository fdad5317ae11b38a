#include "base/text.h"
#include "cli/common/command.h"
#include "cli/run/probe.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvml.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRIVER "libcuda.so.1"
#define OLDEST_CUDA 12000
#define COPY_BYTES (1 << 20)

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceTotalMem_v2)                                                                         \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease_v2)                                                                \
    X(cuCtxSetCurrent)                                                                             \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamDestroy_v2)                                                                          \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuMemcpyHtoDAsync_v2)                                                                        \
    X(cuMemcpyDtoHAsync_v2)

#define DECLARE(name) __typeof__(name) *(name);
static struct {
    FUNCTIONS(DECLARE)
} cuda;

static struct vp_probe *probe;

static const char install_advice[] =
    "Install NVIDIA's driver. In a container, pass the GPUs in, as with 'docker run --gpus all'. "
    "Without a GPU, 'vrampool run --simulate' still works.";
static const char device_advice[] =
    "Check that nvidia-smi lists a GPU, that CUDA_VISIBLE_DEVICES does not hide it, and that you "
    "may open /dev/nvidia*. Without a GPU, 'vrampool run --simulate' still works.";
static const char upgrade_advice[] = "Install a driver for CUDA 12.0 or newer (release 525 on).";

bool vp_outcome_fail(struct vp_outcome *outcome, enum vp_probe_verdict verdict, const char *advice,
                     const char *format, ...)
{
    if (outcome->verdict != VP_VERDICT_OK)
        return false;
    outcome->verdict = verdict;
    snprintf(outcome->advice, sizeof outcome->advice, "%s", advice);
    va_list args;
    va_start(args, format);
    vsnprintf(outcome->problem, sizeof outcome->problem, format, args);
    va_end(args);
    return false;
}

struct vp_outcome *vp_probe_outcome(struct vp_probe *shared)
{
    return shared->task == VP_PROBE_SURVEY ? &shared->outcome
                                           : &shared->devices[shared->task].outcome;
}

static void begin(const char *step)
{
    snprintf(probe->step, sizeof probe->step, "%s", step);
    probe->progress++;
}

static const char *advice_for(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "This libcuda does not suit the kernel module. Reboot if the driver was upgraded, "
               "and take any cuda-compat folder out of LD_LIBRARY_PATH.";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "Check that nvidia-fabricmanager is running, in the driver's version.";
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
        return "Other processes may have the GPU, or all its memory; nvidia-smi lists them.";
    default:
        return "Run nvidia-smi, and look for Xid errors in dmesg.";
    }
}

static bool succeeded(CUresult result)
{
    if (result == CUDA_SUCCESS)
        return true;
    struct vp_outcome *outcome = vp_probe_outcome(probe);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return vp_outcome_fail(outcome, VP_VERDICT_NO_DRIVER,
                               "Take the stubs folder out of LD_LIBRARY_PATH; it is for linking.",
                               "this " DRIVER " is the CUDA Toolkit's stub, not a driver");
    if (result == CUDA_ERROR_NO_DEVICE)
        return vp_outcome_fail(outcome, VP_VERDICT_NO_DEVICE, device_advice,
                               "the driver finds no GPU");
    const char *name = NULL;
    if (cuda.cuGetErrorName)
        cuda.cuGetErrorName(result, &name);
    return vp_outcome_fail(outcome, VP_VERDICT_FAULT, advice_for(result), "%s failed with %s (%d)",
                           probe->step, name ? name : "an unknown error", result);
}

static bool lacking(void)
{
    return vp_outcome_fail(vp_probe_outcome(probe), VP_VERDICT_FAULT, upgrade_advice,
                           DRIVER " has no %s", probe->step);
}

#define CALL(name, ...) (begin(#name), cuda.name ? succeeded(cuda.name(__VA_ARGS__)) : lacking())
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

static bool load_driver(void)
{
    static void *driver;
    begin("the loading of " DRIVER);
    driver = dlopen(DRIVER, RTLD_NOW | RTLD_LOCAL);
    if (!driver) {
        const char *error = dlerror();
        const char *absent = DRIVER ": cannot open shared object file";
        if (strncmp(error, absent, strlen(absent)) == 0)
            return vp_outcome_fail(vp_probe_outcome(probe), VP_VERDICT_NO_DRIVER, install_advice,
                                   "the loader finds no " DRIVER);
        return vp_outcome_fail(vp_probe_outcome(probe), VP_VERDICT_FAULT,
                               "Install the driver again, and check LD_LIBRARY_PATH.",
                               "cannot load the driver: %s", error);
    }
#define RESOLVE(name) cuda.name = LOOK_UP(driver, name);
    FUNCTIONS(RESOLVE)
    probe->simulated = dlsym(driver, "vpsim_version") != NULL;

    Dl_info where;
    if (probe->task == VP_PROBE_SURVEY && dladdr((void *)cuda.cuInit, &where) &&
        !realpath(where.dli_fname, probe->driver_path))
        probe->driver_path[0] = '\0';
    return true;
}

static void find_nvml(void)
{
    static void *nvml;
    begin("nvmlInit_v2");
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!nvml)
        return;
    __auto_type init = LOOK_UP(nvml, nvmlInit_v2);
    __auto_type get_release = LOOK_UP(nvml, nvmlSystemGetDriverVersion);
    __auto_type shut_down = LOOK_UP(nvml, nvmlShutdown);
    probe->nvml = init && shut_down && init() == NVML_SUCCESS;
    if (!probe->nvml)
        return;
    if (get_release &&
        get_release(probe->driver_release, sizeof probe->driver_release - 1) != NVML_SUCCESS)
        probe->driver_release[0] = '\0';
    shut_down();
}

/* An attribute that is newer than the driver is refused, and so not supported. */
static bool supports(CUdevice handle, CUdevice_attribute attribute)
{
    int value = 0;
    return cuda.cuDeviceGetAttribute(&value, attribute, handle) == CUDA_SUCCESS && value;
}

static bool describe_device(int ordinal, struct vp_probe_device *device)
{
    CUdevice handle = 0;
    CUuuid uuid = {0};
    size_t bytes = 0;
    if (!CALL(cuDeviceGet, &handle, ordinal) ||
        !CALL(cuDeviceGetName, device->name, sizeof device->name - 1, handle) ||
        !CALL(cuDeviceGetUuid_v2, &uuid, handle) || !CALL(cuDeviceTotalMem_v2, &bytes, handle) ||
        !CALL(cuDeviceGetAttribute, &device->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
              handle) ||
        !CALL(cuDeviceGetAttribute, &device->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
              handle))
        return false;
    device->total_bytes = (int64_t)bytes;
    device->vmm = supports(handle, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    device->host_vmm =
        supports(handle, CU_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ||
        supports(handle, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    device->pools = supports(handle, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);

    struct vp_text text = vp_text_over(device->uuid, sizeof device->uuid);
    vp_text_add(&text, "GPU");
    for (int i = 0; i < (int)sizeof uuid.bytes; i++) {
        bool opens_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        vp_text_add(&text, "%s%02x", opens_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return true;
}

static void survey(void)
{
    if (!CALL(cuDriverGetVersion, &probe->cuda_version))
        return;
    find_nvml();
    int count = 0;
    if (!CALL(cuInit, 0) || !CALL(cuDeviceGetCount, &count))
        return;
    if (count <= 0)
        succeeded(CUDA_ERROR_NO_DEVICE);
    else if (probe->cuda_version < OLDEST_CUDA)
        vp_outcome_fail(&probe->outcome, VP_VERDICT_FAULT, upgrade_advice,
                        "the driver is older than vrampool supports");
    for (int i = 0; i < count && i < VP_PROBE_MOST_DEVICES; i++) {
        if (!describe_device(i, &probe->devices[i]))
            return;
        probe->device_count++;
    }
}

/* The third block should be the second again. The probe learns that from the log, because a
 * driver may give the same address twice too. */
static bool copy_through_pool(CUstream stream)
{
    static unsigned char sent[COPY_BYTES], received[COPY_BYTES];
    for (size_t i = 0; i < COPY_BYTES; i++)
        sent[i] = (unsigned char)(i % 251 + 1);
    CUdeviceptr block = 0;
    for (int left = 2; left--;) {
        if (!CALL(cuMemAlloc_v2, &block, COPY_BYTES) || !CALL(cuMemFree_v2, block))
            return false;
    }
    if (!CALL(cuMemAlloc_v2, &block, COPY_BYTES) ||
        !CALL(cuMemcpyHtoDAsync_v2, block, sent, COPY_BYTES, stream) ||
        !CALL(cuMemcpyDtoHAsync_v2, received, block, COPY_BYTES, stream) ||
        !CALL(cuStreamSynchronize, stream) || !CALL(cuMemFree_v2, block))
        return false;
    return memcmp(sent, received, COPY_BYTES) == 0 ||
           vp_outcome_fail(vp_probe_outcome(probe), VP_VERDICT_FAULT,
                           advice_for(CUDA_ERROR_UNKNOWN),
                           "bytes copied to the device came back changed");
}

static void try_device(int ordinal)
{
    int *passed = &probe->devices[ordinal].checks_passed;
    CUdevice handle = 0;
    CUcontext context = NULL;
    CUstream stream = NULL;
    if (!CALL(cuInit, 0) || !CALL(cuDeviceGet, &handle, ordinal) ||
        !CALL(cuDevicePrimaryCtxRetain, &context, handle) || !CALL(cuCtxSetCurrent, context))
        return;
    ++*passed;
    if (!CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
        return;
    ++*passed;
    if (copy_through_pool(stream) && CALL(cuStreamDestroy_v2, stream) &&
        CALL(cuDevicePrimaryCtxRelease_v2, handle))
        ++*passed;
}

/* Standard input is the shared memory. */
static int work(const struct vp_command *command, int argc, char **argv)
{
    (void)command, (void)argc, (void)argv;
    struct stat status;
    if (fstat(STDIN_FILENO, &status) == 0 && status.st_size == sizeof *probe)
        probe = mmap(NULL, sizeof *probe, PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
    if (!probe || probe == MAP_FAILED)
        return vp_usage_error(NULL, "this command is for 'vrampool probe' alone");

    if (load_driver()) {
        if (probe->task == VP_PROBE_SURVEY)
            survey();
        else
            try_device(probe->task);
    }
    probe->finished = true;
    begin("the exit");
    return VP_EXIT_OK;
}

const struct vp_command vp_probe_worker_command = {
    .name = "probe-worker",
    .usage = "",
    .about = "'vrampool probe' runs this command; it is of no use alone.",
    .main = work,
};
