/* A CUDA program that makes whichever calls a test asks for; scripted.py is the other end.
 * Standard input is a socket. Each request is a line, answered by a line of numbers.
 *
 *   FUNCTION ARGUMENT...   calls a function of any loaded library; answers its result and outputs
 *   !FUNCTION ARGUMENT...  the same, bypassing the preload
 *   ADDRESS ARGUMENT...    the same for the function at that address
 *   put xHEX               keeps the bytes until exit; answers their address
 *   room BYTES             answers the address of that many zeros
 *   peek ADDRESS           answers the 32 bits there
 *   poke ADDRESS VALUE     stores 32 bits there
 *   find xHEX              answers the address of the symbol of that name
 *   image                  answers the address of the test kernels' module image
 *   radix                  answers the locale's decimal point
 *   thread SOCKET          serves that socket from a new thread
 *
 * An argument is a number, `@` for a pointer to an output, or xHEX for a pointer to those bytes. */
#include "support/kernels.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_ARGUMENTS 11
#define ARENA_WORDS (1 << 20)

typedef uint64_t word;

/* On x86-64 and AArch64 an integer or pointer of any width takes one 64-bit slot, and a function
 * ignores slots beyond its own, so one signature serves for all. */
typedef word any_function(word, word, word, word, word, word, word, word, word, word, word);

struct request {
    const char *name;
    word arguments[MOST_ARGUMENTS];
    word outputs[MOST_ARGUMENTS];
    int output_count;
};

static void *driver;

static _Noreturn void give_up(const char *why, const char *what)
{
    fprintf(stderr, "scripted: %s: %s\n", why, what);
    _exit(99);
}

static unsigned char *keep_room(size_t length)
{
    static word arena[ARENA_WORDS];
    static atomic_size_t used;
    size_t words = length / sizeof(word) + 1;
    size_t first = atomic_fetch_add(&used, words);
    if (first + words > ARENA_WORDS)
        give_up("out of room", "the arena");
    return (unsigned char *)&arena[first];
}

static word keep_bytes(const char *hex)
{
    size_t length = strlen(hex) / 2;
    unsigned char *bytes = keep_room(length);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return (uintptr_t)bytes;
}

static void parse(char *line, struct request *request)
{
    char *rest = NULL;
    request->name = strtok_r(line, " \n", &rest);
    if (!request->name)
        give_up("cannot read", "an empty line");
    const char *token;
    for (int i = 0; (token = strtok_r(NULL, " \n", &rest)); i++) {
        if (i == MOST_ARGUMENTS)
            give_up("too many arguments", request->name);
        if (*token == '@')
            request->arguments[i] = (uintptr_t)&request->outputs[request->output_count++];
        else if (*token == 'x')
            request->arguments[i] = keep_bytes(token + 1);
        else
            request->arguments[i] = strtoull(token, NULL, 10);
    }
}

static void *pointer(word address)
{
    return (void *)(uintptr_t)address;
}

/* Asked for by its version, it is the real one and not the preload's. */
static __typeof__(&dlsym) glibcs_dlsym(void)
{
#ifdef __aarch64__
    static const char version[] = "GLIBC_2.17";
#else
    static const char version[] = "GLIBC_2.2.5";
#endif
    return dlvsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym", version);
}

static void *serve(void *socket);

static word start_thread(word socket)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, serve, pointer(socket)) || pthread_detach(thread);
}

static word perform(const char *name, const word *a)
{
    if (strcmp(name, "put") == 0)
        return a[0];
    if (strcmp(name, "room") == 0)
        return (uintptr_t)keep_room(a[0]);
    if (strcmp(name, "peek") == 0)
        return atomic_load((_Atomic uint32_t *)pointer(a[0]));
    if (strcmp(name, "poke") == 0)
        return atomic_exchange((_Atomic uint32_t *)pointer(a[0]), (uint32_t)a[1]);
    if (strcmp(name, "find") == 0)
        return (uintptr_t)dlsym(RTLD_DEFAULT, pointer(a[0]));
    if (strcmp(name, "image") == 0)
        return (uintptr_t)vp_kernels_ptx;
    if (strcmp(name, "radix") == 0)
        return (word)*localeconv()->decimal_point;
    if (strcmp(name, "thread") == 0)
        return start_thread(a[0]);

    __typeof__(&dlsym) look_up = *name == '!' ? glibcs_dlsym() : dlsym;
    any_function *function = (any_function *)pointer(strtoull(name, NULL, 10));
    if (!function)
        function = (any_function *)look_up(driver, name + (*name == '!'));
    if (!function)
        function = (any_function *)dlsym(RTLD_DEFAULT, name);
    if (!function)
        give_up("no such function", name);
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

static void *serve(void *socket)
{
    int descriptor = (int)(uintptr_t)socket;
    FILE *requests = fdopen(descriptor, "r");
    if (!requests)
        give_up("cannot open", "the socket");
    char line[4096];
    while (fgets(line, sizeof line, requests)) {
        struct request request = {0};
        parse(line, &request);
        dprintf(descriptor, "%" PRIu64, perform(request.name, request.arguments));
        for (int i = 0; i < request.output_count; i++)
            dprintf(descriptor, " %" PRIu64, request.outputs[i]);
        dprintf(descriptor, "\n");
    }
    fclose(requests);
    return NULL;
}

int main(void)
{
    setlocale(LC_ALL, "");
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        give_up("cannot load the driver", dlerror());
    serve(pointer(STDIN_FILENO));
    return 0;
}
