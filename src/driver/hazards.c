#include "driver/hazards.h"

#include "driver/driver.h"

#include <string.h>

/* clang-format off */
static const char *const prefixes[] = {
    /* These free memory, or end the context that holds it. */
    "cuMemFree", "cuMemRelease", "cuMemUnmap", "cuCtxDestroy", "cuCtxDetach", "cuGreenCtxDestroy",
    "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset",
    /* These let another process, device or library reach it. */
    "cuIpcGetMem", "cuMemExport", "cuMemGetHandle", "cuMemRetain", "cuMemMap", "cuPointer",
    "cuCtxEnablePeerAccess", "cuCtxSetFlags", "cuDevicePrimaryCtxSetFlags",
    /* These begin or end a capture. */
    "cuStreamBegin", "cuStreamEnd", "cuStreamDestroy",
    /* These submit work. */
    "cuLaunch", "cuGraphLaunch", "cuGraphUpload", "cuMemcpy", "cuMemset", "cuStreamWait",
    "cuStreamWrite", "cuStreamBatch", "cuStreamAddCallback", "cuCtxWaitEvent",
    "cuGreenCtxWaitEvent", "cuGraphicsMap", "cuGraphicsUnmap",
    /* This gives the program any of the others. */
    "cuGetProcAddress",
};
/* clang-format on */

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_asynchronous(const char *name)
{
    const char *word = strstr(name, "Async");
    const char *after = word ? word + strlen("Async") : NULL;
    /* Every runtime looks up the OpenGL calls that CUDA 3.0 deprecated. cuFile is another library,
     * whose own calls to the driver we see. */
    return after && (!*after || *after == '_') && !starts_with(name, "cuGL") &&
           !starts_with(name, "cuFile");
}

bool vp_hazard_by_name(const char *name)
{
    for (size_t index = 0; index < sizeof prefixes / sizeof *prefixes; index++) {
        if (starts_with(name, prefixes[index]))
            return true;
    }
    return is_asynchronous(name) || strstr(name, "Bind");
}

static bool has_hooked_second_version(const char *name)
{
    size_t length = strlen(name);
    for (int id = 0; id < VP_HOOK_COUNT; id++) {
        const char *hooked = vp_function_names[id];
        if (strncmp(hooked, name, length) == 0 && strcmp(hooked + length, "_v2") == 0)
            return true;
    }
    return false;
}

bool vp_hazard_if_unhooked(const char *exported_name)
{
    return vp_hazard_by_name(exported_name) && !has_hooked_second_version(exported_name);
}
