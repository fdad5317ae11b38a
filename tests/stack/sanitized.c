/* Built by the test with -fsanitize=address. With an argument it has a bug for that to find. */
#include "support/program.h"

#include <dlfcn.h>

#ifdef OWN_DEFAULTS
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "protect_shadow_gap=0";
}
#endif

int main(int argc, char **argv)
{
    (void)argv;
    vp_use_device(0);
    vp_alloc(1 << 20);
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    volatile char *text = malloc(1);
    text[argc - 1] = 0;
    free((char *)text);
    return 0;
}
