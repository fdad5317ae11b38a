/* An `op,id,bytes` file, checked and read whole. */
#ifndef VP_TESTS_REPLAY_TRACE_H
#define VP_TESTS_REPLAY_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct step {
    bool is_alloc;
    size_t block; /* allocations are numbered from 0 in the order of the file */
    uint64_t bytes;
};

struct trace {
    struct step *steps; /* the caller frees it; step i is on line i + 2 */
    size_t step_count, block_count;
    uint64_t peak_bytes;
};

/* Exits with a message that names the line if the file is not a valid trace. */
struct trace trace_read(const char *path);

/* Reads digits alone, up to the character `end`. Returns what follows that, or NULL. */
const char *parse_number(const char *text, char end, uint64_t *out);

#endif
