/* The shared runtime of AddressSanitizer asks for its defaults by this name. A program's own
 * function comes before ours; `vrampool run` sets ASAN_OPTIONS for that case. */
#include "base/sanitizer.h"
#include "driver/loader.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);

VP_EARLY const char *__asan_default_options(void)
{
    return VP_ASAN_OPTIONS;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
