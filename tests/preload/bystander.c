/* A library that is not the driver, though it defines names like the driver's. It is built several
 * times, each with its own NUMBER, which its functions return. */
#include "preload/loader.h"

int cudnnCreate(void);
int cuInit(void);
int cuMemAlloc_v2(void);
int call_next(const char *name);
int call_default(const char *name);
int call_in(const char *library);

int cudnnCreate(void)
{
    return NUMBER;
}

int cuInit(void)
{
    return NUMBER;
}

int cuMemAlloc_v2(void)
{
    return NUMBER;
}

static int call(void *scope, const char *name)
{
    int (*function)(void) = dlsym(scope, name);
    return function ? function() : -1;
}

int call_next(const char *name)
{
    return call(RTLD_NEXT, name);
}

int call_default(const char *name)
{
    return call(RTLD_DEFAULT, name);
}

int call_in(const char *library)
{
    return call(open_library(library, RTLD_LOCAL), "cudnnCreate");
}
