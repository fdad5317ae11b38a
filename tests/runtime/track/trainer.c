/* trainer LIBRARY SCRIPT [wait]: opens the mock as Python opens PyTorch, and performs the script's
 * operations. The script's first 8 bytes count those that have returned, for a test that kills it.
 */
#include "mock_pytorch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct script {
    volatile uint64_t done;
    struct mock_operation operations[];
};

static mock_perform_fn *perform;
static volatile int last_maker; /* keeps the makers apart, and their frames on the stack */

#define MAKER(number)                                                                              \
    __attribute__((noinline)) static void maker_##number(struct mock_operation operation)          \
    {                                                                                              \
        perform(operation);                                                                        \
        last_maker = number;                                                                       \
    }
MAKER(0)
MAKER(1)
MAKER(2)

int main(int argc, char **argv)
{
    static mock_perform_fn *const makers[] = {maker_0, maker_1, maker_2};
    void *library = argc > 2 ? dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!library)
        return 2;
    perform = (mock_perform_fn *)dlsym(library, "mock_perform");
    int fd = open(argv[2], O_RDWR);
    size_t bytes = (size_t)lseek(fd, 0, SEEK_END);
    struct script *script = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (script == MAP_FAILED)
        return 2;
    for (size_t at = 0; at < (bytes - sizeof *script) / sizeof *script->operations; at++) {
        makers[script->operations[at].maker](script->operations[at]);
        script->done = at + 1;
    }
    printf("%" PRIu64 "\n", ((uint64_t(*)(void))dlsym(library, "mock_checksum"))());
    fflush(stdout);
    if (argc > 3)
        pause();
    return 0;
}
