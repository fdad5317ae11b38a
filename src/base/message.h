/* The library's lines on standard error, each sent in one write. */
#ifndef VP_BASE_MESSAGE_H
#define VP_BASE_MESSAGE_H

#include <stdatomic.h>

/* Call at load time. A program may later close descriptor 2 and get it back for a data file, so
 * messages go only to the file noted here, or to a terminal. */
void vp_message_note_stderr(void);

/* Adds "vrampool: " and a newline, and makes the text safe for a terminal. */
void vp_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define VP_WARN_ONCE(...)                                                                          \
    do {                                                                                           \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                                \
        if (!atomic_flag_test_and_set(&said))                                                      \
            vp_say("warning: " __VA_ARGS__);                                                       \
    } while (0)

/* The one warning for all failed allocations of host memory. */
void vp_warn_no_memory(void);

#endif
