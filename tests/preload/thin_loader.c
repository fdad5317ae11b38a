/* A libcuda.so.1 of the shape that WSL2 has. Each export passes its call to the real driver, which
 * it opens privately from THIN_LOADER_DRIVER. cuGetProcAddress so answers with addresses that are
 * none of this library's exports. Like a loader that is older than its driver, it lacks the newest
 * functions. With THIN_LOADER_EAGER it finds them all when it is loaded, else each at its first
 * call. */
#include "driver/hooks.h"
#include "preload/loader.h"

#include <stdatomic.h>
#include <stdint.h>

#define EXPORTS(X) VP_HOOKS_13_0(X) VP_CALLS(X)

/* An integer or pointer takes one slot, and a function ignores slots beyond its own. */
typedef uintptr_t slot;
#define SLOTS slot a, slot b, slot c, slot d, slot e, slot f, slot g, slot h, slot i, slot j, slot k
typedef int any_function(SLOTS);

static any_function *find(any_function *_Atomic *known, const char *name)
{
    if (!*known)
        *known = dlsym(open_library(getenv("THIN_LOADER_DRIVER"), RTLD_LOCAL), name);
    return *known;
}

#define PASS_ON(name)                                                                              \
    static any_function *_Atomic real_##name;                                                      \
    any_function name;                                                                             \
    int name(SLOTS)                                                                                \
    {                                                                                              \
        return find(&real_##name, #name)(a, b, c, d, e, f, g, h, i, j, k);                         \
    }
EXPORTS(PASS_ON)

__attribute__((constructor)) static void find_all(void)
{
    if (!getenv("THIN_LOADER_EAGER"))
        return;
#define FIND(name) find(&real_##name, #name);
    EXPORTS(FIND)
}
