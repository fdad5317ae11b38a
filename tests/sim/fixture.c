#include "sim/fixture.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char scratch[PATH_MAX / 2];
static int heard, real_errors;

static void make_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/vpsim-test-XXXXXX", parent ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(scratch));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void clear_settings(void)
{
    for (char **entry = environ; *entry;) {
        char name[64] = "";
        bool is_setting = !strncmp(*entry, "VPSIM_", 6) || !strncmp(*entry, "CUDA_", 5);
        if (is_setting && sscanf(*entry, "%63[^=]", name) == 1 && getenv(name))
            unsetenv(name);
        else
            entry++;
    }
    set("VPSIM_DEVICES", "2");
}

void add_fixture(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, make_scratch, remove_scratch);
    tcase_add_checked_fixture(tests, clear_settings, NULL);
}

void set(const char *name, const char *value)
{
    ck_assert_int_eq(setenv(name, value, 1), 0);
}

const char *share_machine(void)
{
    static char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%d/machine", scratch, getpid());
    set("VPSIM_MACHINE", folder);
    return folder;
}

void listen_to_errors(void)
{
    heard = memfd_create("errors", 0);
    real_errors = dup(STDERR_FILENO);
    ck_assert_int_eq(dup2(heard, STDERR_FILENO), STDERR_FILENO);
}

const char *errors_heard(void)
{
    static char text[4096];
    dup2(real_errors, STDERR_FILENO);
    ssize_t length = pread(heard, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

void *pinned(size_t bytes)
{
    void *memory = NULL;
    OK(cuMemAllocHost(&memory, bytes));
    return memory;
}

atomic_uint *gate_close(CUstream stream)
{
    atomic_uint *flags = pinned(2 * sizeof *flags);
    flags[0] = flags[1] = 0;
    OK(VP_LAUNCH(vp_kernel("vp_signal_wait"), stream, (uintptr_t)&flags[1], (uintptr_t)flags));
    while (!flags[1])
        vp_clock_sleep(100 * VP_US);
    return flags;
}

void gate_open(atomic_uint *gate)
{
    *gate = 1;
}

CUevent mark(CUstream stream)
{
    CUevent event = NULL;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream));
    return event;
}

struct vpsim_memory counted(int device)
{
    struct vpsim_memory count;
    vpsim_memory(device, &count);
    return count;
}

size_t free_bytes(void)
{
    size_t available = 0, total = 0;
    OK(cuMemGetInfo(&available, &total));
    return available;
}

struct errand {
    CUresult (*call)(void);
    CUcontext context;
    CUresult result;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->result = cuCtxSetCurrent(errand->context);
    if (!errand->result)
        errand->result = errand->call();
    return NULL;
}

CUresult on_other_thread(CUresult (*call)(void))
{
    struct errand errand = {.call = call};
    pthread_t thread;
    OK(cuCtxGetCurrent(&errand.context));
    ck_assert_int_eq(pthread_create(&thread, NULL, run_errand, &errand), 0);
    pthread_join(thread, NULL);
    return errand.result;
}

CUmemAllocationProp on_device(int device)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

CUmemGenericAllocationHandle create(size_t bytes, int device)
{
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties = on_device(device);
    OK(cuMemCreate(&handle, bytes, &properties, 0));
    return handle;
}

CUdeviceptr map(CUmemGenericAllocationHandle handle, size_t bytes)
{
    CUdeviceptr base = 0;
    OK(cuMemAddressReserve(&base, bytes, 0, 0, 0));
    OK(cuMemMap(base, bytes, 0, handle, 0));
    return base;
}

void allow(CUdeviceptr base, size_t bytes, int device, CUmemAccess_flags rights)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}, rights};
    OK(cuMemSetAccess(base, bytes, &access, 1));
}

CUresult kernel_writes(CUdeviceptr address)
{
    OK(VP_LAUNCH(vp_kernel("vp_fill"), NULL, address, 1, MARK, 0));
    return cuCtxSynchronize();
}
