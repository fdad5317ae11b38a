/* Shared by the programs and libraries that test interception. */
#ifndef VP_TESTS_LOADER_H
#define VP_TESTS_LOADER_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The name that is exported, after cuda.h's macros have added their suffixes. */
#define EXPORTED_NAME(function) QUOTED(function)
#define QUOTED(text) #text

#define REQUIRE(condition) require((condition), #condition)

static inline void require(int holds, const char *condition)
{
    if (holds)
        return;
    const char *error = dlerror();
    fprintf(stderr, "failed: %s (dlerror: %s)\n", condition, error ? error : "none");
    exit(EXIT_FAILURE);
}

static inline void *open_library(const char *path, int flags)
{
    void *library = dlopen(path, RTLD_LAZY | flags);
    REQUIRE(library != NULL);
    return library;
}

static inline int is(const char *text, const char *other)
{
    return strcmp(text, other) == 0;
}

#endif
