/* lookups DRIVER < NAMES: asks for each name by dlsym and, at every version and with every flag,
 * through both cuGetProcAddress functions. A line is printed whenever the answer differs from that
 * for the version before:
 *
 *   ROUTE NAME FLAGS VERSION RESULT STATUS ANSWER
 *
 * ANSWER is null, untouched, or FILE:SYMBOL:OFFSET. The last line is the number of lookups. */
#include "preload/loader.h"

#include <cuda.h>

enum {
    LAST_MAJOR = 14,
    LAST_FLAGS = 3,
    UNTOUCHED = -1
};

struct answer {
    int result, status;
    void *address;
};

static CUresult (*get_v1)(const char *, void **, int, cuuint64_t);
static __typeof__(&cuGetProcAddress_v2) get_v2;
static char untouched;
static long lookup_count;

static void print_answer(const char *route, const char *name, int flags, int version,
                         struct answer answer)
{
    printf("%s %s %d %d %d %d ", route, name, flags, version, answer.result, answer.status);
    if (!answer.address || answer.address == &untouched) {
        puts(answer.address ? "untouched" : "null");
        return;
    }
    Dl_info place;
    REQUIRE(dladdr(answer.address, &place) != 0);
    printf("%s:%s:%tx\n", basename(place.dli_fname),
           place.dli_saddr == answer.address ? place.dli_sname : "",
           (char *)answer.address - (char *)place.dli_fbase);
}

static struct answer ask(int abi, const char *name, int flags, int version)
{
    void *address = &untouched;
    CUdriverProcAddressQueryResult status = (CUdriverProcAddressQueryResult)UNTOUCHED;
    CUresult result = abi == 1 ? get_v1(name, &address, version, flags)
                               : get_v2(name, &address, version, flags, &status);
    lookup_count++;
    return (struct answer){result, (int)status, address};
}

static void ask_every_version(int abi, const char *name, int flags)
{
    struct answer last = {UNTOUCHED, UNTOUCHED, NULL};
    for (int release = 0; release < (LAST_MAJOR + 1) * 10; release++) {
        int version = release / 10 * 1000 + release % 10 * 10;
        struct answer next = ask(abi, name, flags, version);
        if (next.result != last.result || next.status != last.status ||
            next.address != last.address)
            print_answer(abi == 1 ? "v1" : "v2", name, flags, version, next);
        last = next;
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    void *driver = open_library(argv[1], RTLD_LOCAL);
    get_v1 = dlsym(driver, "cuGetProcAddress");
    get_v2 = dlsym(driver, "cuGetProcAddress_v2");
    REQUIRE(get_v1 && get_v2);

    char name[256];
    while (scanf("%255s", name) == 1) {
        dlerror();
        void *address = dlsym(driver, name);
        print_answer("dlsym", name, 0, 0, (struct answer){dlerror() != NULL, 0, address});
        lookup_count++;
        for (int flags = 0; flags <= LAST_FLAGS; flags++) {
            ask_every_version(1, name, flags);
            ask_every_version(2, name, flags);
        }
    }
    printf("%ld\n", lookup_count);
    return 0;
}
