/* Writes each PTX text that gpu-check gives a driver into the current folder, for the assembler. */
#include "gpu/ptx.h"
#include "support/kernels.h"

#include <err.h>
#include <stdio.h>

static void save(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    if (!file || fputs(text, file) < 0 || fclose(file))
        err(1, "%s", name);
}

int main(void)
{
    save("kernels.ptx", vp_kernels_ptx);
    save("deep_stack.ptx", vp_deep_stack_ptx);
    save("large_module.ptx", vp_large_module_ptx);
    save("grid.ptx", vp_grid_ptx);
    return 0;
}
