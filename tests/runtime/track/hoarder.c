/* hoarder TENSORS MARKS PAIRS: leaks small tensors, sets marks, meets an error, and then makes and
 * frees one more tensor again and again. */
#include "mock_pytorch.h"
#include "support/program.h"

#include <stdlib.h>
#include <vrampool.h>

#define BYTES 512
#define RESERVED ((size_t)1 << 32)

static const struct c10_device gpu = {1, 0};
static size_t allocated;

static void change(size_t slot, int64_t bytes)
{
    allocated += (size_t)bytes;
    report_usage((void *)(RESERVED + slot * BYTES), bytes, allocated, RESERVED, gpu);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    vp_use_device(0);
    size_t tensors = strtoul(argv[1], NULL, 10);
    for (size_t slot = 0; slot < tensors; slot++)
        change(slot, BYTES);
    for (long left = strtol(argv[2], NULL, 10); left; left--)
        vrampool_mark("step");
    report_error((int64_t)RESERVED, allocated, RESERVED, gpu);
    for (long left = strtol(argv[3], NULL, 10); left; left--) {
        change(tensors, BYTES);
        change(tensors, -BYTES);
    }
    return 0;
}
