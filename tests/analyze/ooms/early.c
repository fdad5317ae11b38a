/* Uses a device before main, and so before exit's own handler for destructors is registered. */
#include "support/program.h"

__attribute__((constructor)) static void use_device(void)
{
    vp_use_device(0);
}
