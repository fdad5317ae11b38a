#ifndef VP_BASE_SANITIZER_H
#define VP_BASE_SANITIZER_H

/* AddressSanitizer's shared runtime refuses to start behind a preloaded library, in case that hides
 * one of its functions. Ours passes on all that it shares with the runtime. */
#define VP_ASAN_OPTIONS "verify_asan_link_order=0"

#endif
