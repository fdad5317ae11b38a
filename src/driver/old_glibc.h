/* Included in every file of the library. These functions got new versions when they moved into
 * libc.so.6; the old ones are the same code, and let one binary run from glibc 2.28 on. */
#ifndef VP_DRIVER_OLD_GLIBC_H
#define VP_DRIVER_OLD_GLIBC_H

#if defined(__x86_64__)
#define VP_OLDEST_GLIBC "GLIBC_2.2.5"
#define VP_GLIBC_2_3_3 "GLIBC_2.3.3"
#elif defined(__aarch64__)
#define VP_OLDEST_GLIBC "GLIBC_2.17"
#define VP_GLIBC_2_3_3 VP_OLDEST_GLIBC
#else
#error "vrampool runs on x86-64 and AArch64"
#endif

#ifndef __ASSEMBLER__
#define VP_PIN(name) __asm__(".symver " #name ", " #name "@" VP_OLDEST_GLIBC)
VP_PIN(dladdr);
__asm__(".symver dladdr1, dladdr1@" VP_GLIBC_2_3_3);
VP_PIN(dlerror);
__asm__(".symver dlinfo, dlinfo@" VP_GLIBC_2_3_3);
VP_PIN(dlvsym);
VP_PIN(pthread_attr_getstack);
__asm__(".symver pthread_condattr_setclock, pthread_condattr_setclock@" VP_GLIBC_2_3_3);
VP_PIN(pthread_create);
VP_PIN(pthread_detach);
VP_PIN(pthread_getattr_np);
VP_PIN(pthread_mutex_timedlock);
VP_PIN(pthread_mutex_trylock);
VP_PIN(pthread_once);
#endif

#endif
