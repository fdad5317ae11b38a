/* Preloaded after the library, it adds functions that a future driver might have. */
#include <stddef.h>
#include <string.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(cuMemFree_v9) X(cuMemFreeMany) X(cuIpcGetMemHandle_v9) X(cuNoveltyBindMem) \
    X(cuStreamBeginCaptureAnew) X(cuLaunchKernel_v9) X(cuNoveltyAsync) X(cuNovelty_v2) \
    X(cuModuleLoadData_v9) X(cuGraphAddNode_v9) X(cuEventQuery_v9) X(cuFileReadAsync)
/* clang-format on */

/* Each has a body of its own, so that no two share an address. */
#define DEFINE(name)                                                                               \
    const char *name(void);                                                                        \
    const char *name(void)                                                                         \
    {                                                                                              \
        return #name;                                                                              \
    }
FUNCTIONS(DEFINE)

static const char *unexported(void)
{
    return "";
}

int cuGetProcAddress(const char *name, void **function);

int cuGetProcAddress(const char *name, void **function)
{
#define ADDRESS(name) name,
    const char *(*const functions[])(void) = {FUNCTIONS(ADDRESS)};
    *function = unexported;
    for (size_t index = 0; index < sizeof functions / sizeof *functions; index++) {
        const char *exported = functions[index]();
        if (strlen(name) == strcspn(exported, "_") && !strncmp(name, exported, strlen(name)))
            *function = functions[index];
    }
    return 0;
}
