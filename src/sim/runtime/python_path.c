/* Puts the folder of the Python shim first in PYTHONPATH. Every process does so as it starts,
 * because launch scripts often set PYTHONPATH afresh before they run Python. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char subfolder[] = "python";

__attribute__((constructor)) static void add_shim_to_python_path(void)
{
    /* Only a preloaded library starts before there are threads that could read the environment. */
    Dl_info self;
    const char *preloaded = getenv("LD_PRELOAD");
    if (!preloaded || !dladdr(subfolder, &self) || !strstr(preloaded, self.dli_fname))
        return;
    const char *slash = strrchr(self.dli_fname, '/');
    const char *others = getenv("PYTHONPATH");
    others = others ? others : "";
    char *path;
    if (!slash || asprintf(&path, "%.*s/%s%s%s", (int)(slash - self.dli_fname), self.dli_fname,
                           subfolder, *others ? ":" : "", others) < 0)
        return;
    size_t length = strcspn(path, ":");
    if (strcspn(others, ":") != length || strncmp(others, path, length) != 0)
        setenv("PYTHONPATH", path, 1);
    free(path);
}
