/* Preloaded after the library, it adds functions that a future driver might have. */
#include <string.h>

int cuMemFree_v9(void), cuStreamBeginCaptureAnew(void), cuNovelty_v2(void);
int cuGetProcAddress(const char *name, void **function);

int cuMemFree_v9(void)
{
    return 1;
}

int cuStreamBeginCaptureAnew(void)
{
    return 2;
}

int cuNovelty_v2(void)
{
    return 3;
}

int cuGetProcAddress(const char *name, void **function)
{
    *function = strcmp(name, "cuMemFree") == 0   ? cuMemFree_v9
                : strcmp(name, "cuNovelty") == 0 ? cuNovelty_v2
                                                 : cuStreamBeginCaptureAnew;
    return 0;
}
