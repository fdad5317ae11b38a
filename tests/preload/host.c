/* Links nothing of CUDA's, and takes its steps from its arguments, each a verb and a word:
 *
 *   local|global|deepbind PATH   opens a library, which becomes the current one
 *   foreign PATH                 as deepbind, with the dlopen in libdl's handle, as ctypes finds it
 *   close -                      closes it
 *   call NAME                    prints what the current library's NAME() returns
 *   call_next|call_default|call_in WORD   the same for those functions of bystander.c
 *   main -                       runs the current library's main
 *   probe NAME                   prints what dlsym and dlerror say of NAME in each scope */
#include "preload/loader.h"

#include <errno.h>

static void probe(const char *label, void *scope, const char *name)
{
    dlerror();
    errno = EDOM;
    void *found = dlsym(scope, name);
    int kept_errno = errno == EDOM;
    const char *error = dlerror();
    printf("%s: %s, %s, errno %s\n", label, found ? "found" : "null", error ? error : "no error",
           kept_errno ? "kept" : "changed");
}

static void *function_in(void *library, const char *name)
{
    void *found = dlsym(library, name);
    require(found != NULL, name);
    return found;
}

int main(int argc, char **argv)
{
    void *library = open_library(NULL, 0);
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *verb = argv[i], *word = argv[i + 1];
        if (is(verb, "local") || is(verb, "global")) {
            library = open_library(word, is(verb, "local") ? RTLD_LOCAL : RTLD_GLOBAL);
        } else if (is(verb, "deepbind")) {
            library = open_library(word, RTLD_DEEPBIND);
        } else if (is(verb, "foreign")) {
            __typeof__(&dlopen) found = function_in(open_library("libdl.so.2", 0), "dlopen");
            REQUIRE((library = found(word, RTLD_LAZY | RTLD_DEEPBIND)) != NULL);
        } else if (is(verb, "close")) {
            REQUIRE(dlclose(library) == 0);
        } else if (is(verb, "call")) {
            printf("%d\n", ((int (*)(void))function_in(library, word))());
        } else if (is(verb, "main")) {
            REQUIRE(((int (*)(int, char **))function_in(library, verb))(1, argv) == 0);
        } else if (is(verb, "probe")) {
            probe("library", library, word);
            probe("default", RTLD_DEFAULT, word);
            probe("next", RTLD_NEXT, word);
        } else {
            printf("%d\n", ((int (*)(const char *))function_in(library, verb))(word));
        }
    }
    return 0;
}
