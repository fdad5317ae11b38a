#include "sim/nvml/library.h"

#include <dlfcn.h>
#include <stdio.h>

struct sim_settings sim_nvml_settings;

static struct sim_machine shared_machine;
static nvmlReturn_t start_result;
static atomic_int users;
static atomic_uint_fast64_t calls;
static char handles[SIM_MOST_CARDS];

static void start(void)
{
    const struct sim_settings *settings = &sim_nvml_settings;
    if (!sim_settings_read(&sim_nvml_settings))
        start_result = NVML_ERROR_INVALID_ARGUMENT;
    else if (!settings->nvml)
        start_result = NVML_ERROR_DRIVER_NOT_LOADED;
    else if (*settings->machine && !sim_machine_open(settings->machine, &shared_machine))
        start_result = NVML_ERROR_OPERATING_SYSTEM;
    else
        sim_nvml_rates_start();
}

nvmlReturn_t nvmlInit_v2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    users += !start_result;
    return start_result;
}

nvmlReturn_t nvmlInit(void)
{
    return nvmlInit_v2();
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags)
{
    (void)flags; /* they concern machines without working cards */
    return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown(void)
{
    int before = users;
    while (before && !atomic_compare_exchange_weak(&users, &before, before - 1))
        continue;
    return before ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t sim_nvml_ready(void)
{
    return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlDevice_t sim_nvml_handle(int card)
{
    return (nvmlDevice_t)&handles[card];
}

nvmlReturn_t sim_nvml_card(nvmlDevice_t handle, const void *answer, int *card)
{
    if (!users)
        return NVML_ERROR_UNINITIALIZED;
    calls++;
    uintptr_t index = (uintptr_t)handle - (uintptr_t)handles;
    *card = (int)index;
    return answer && index < (uintptr_t)sim_nvml_settings.cards ? NVML_SUCCESS
                                                                : NVML_ERROR_INVALID_ARGUMENT;
}

uint64_t vpsim_nvml_calls(void)
{
    return calls;
}

struct sim_machine sim_nvml_machine(void)
{
    /* A driver that has started stays loaded. */
    static struct sim_cards *_Atomic private_cards;
    if (shared_machine.cards)
        return shared_machine;
    void *driver = private_cards ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver) {
        __typeof__(vpsim_cards) *find = dlsym(driver, "vpsim_cards");
        private_cards = find ? find() : NULL;
        dlclose(driver);
    }
    return (struct sim_machine){.cards = private_cards};
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    switch (result) {
    case NVML_SUCCESS:
        return "Success";
    case NVML_ERROR_UNINITIALIZED:
        return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
        return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
        return "Not Supported";
    case NVML_ERROR_NOT_FOUND:
        return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
        return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
        return "Driver Not Loaded";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH:
        return "Argument Version Mismatch";
    default:
        return "Unknown Error";
    }
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    if (!users || !version)
        return users ? NVML_ERROR_INVALID_ARGUMENT : NVML_ERROR_UNINITIALIZED;
    *version = sim_nvml_settings.driver_version;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    if (!users || !version)
        return users ? NVML_ERROR_INVALID_ARGUMENT : NVML_ERROR_UNINITIALIZED;
    return (unsigned)snprintf(version, size, "simulated") < size ? NVML_SUCCESS
                                                                 : NVML_ERROR_INSUFFICIENT_SIZE;
}
