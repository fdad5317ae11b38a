/* Usage: host CASE [ARGUMENT...]. Programs whose stacks or libraries are hard on a preload. */
#include "driver/hooks.h"
#include "support/program.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vrampool.h>

#define MIB ((size_t)1 << 20)
#define COROUTINE_BYTES 4096
#define FRAME __attribute__((noinline)) static

static char **arguments;
static CUcontext context;

static void run_on(char *stack, size_t bytes, void (*body)(void))
{
    ucontext_t back, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    coroutine.uc_link = &back;
    makecontext(&coroutine, body, 0);
    swapcontext(&back, &coroutine);
}

/* A new stack each time, with nothing that can be touched on either side. */
static void run_coroutine(void (*body)(void))
{
    char *stack = (char *)mmap(NULL, 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + MIB;
    if (mprotect(stack, COROUTINE_BYTES, PROT_READ | PROT_WRITE) != 0)
        abort();
    run_on(stack, COROUTINE_BYTES, body);
}

FRAME void hold_a_block(void)
{
    vp_alloc(MIB);
}

FRAME void whole_life(void)
{
    int (*mark)(const char *);
    vp_use_device(0);
    hold_a_block();
    CUdeviceptr block;
    VP_EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&block, MIB << 20));
    CUfunction kernel = vp_kernel("spin");
    for (int round = 0; round < 3000; round++) {
        VP_CHECK(cuMemFree(vp_alloc(MIB)));
        VP_CHECK(VP_LAUNCH(kernel, NULL, 1));
    }
    VP_CHECK(cuCtxSynchronize());
    if (!(mark = dlsym(RTLD_DEFAULT, "vrampool_mark")) || mark("done") != VRAMPOOL_OK ||
        !dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"))
        abort();
}

static void *start_coroutine(void *body)
{
    run_coroutine(body);
    return NULL;
}

static void run_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    pthread_join(thread, NULL);
}

static void allocate(void)
{
    vp_use_device(0);
    hold_a_block();
}

static void coroutine(void)
{
    run_coroutine(whole_life);
}

static void coroutine_in_thread(void)
{
    run_thread(start_coroutine, whole_life);
}

/* As in the manual page of makecontext, the stack is an array on the thread's own. */
static void coroutine_in_array(void)
{
    enum {
        MARGIN = 32768,
        PAINT = 0x5a
    };
    char memory[MARGIN + COROUTINE_BYTES];
    memset(memory, PAINT, sizeof memory);
    vp_use_device(0);
    VP_CHECK(cuMemFree(vp_alloc(MIB)));
    run_on(memory + MARGIN, COROUTINE_BYTES, hold_a_block);
    size_t untouched = 0;
    while (memory[untouched] == PAINT)
        untouched++;
    printf("%zu\n", sizeof memory - untouched);
}

typedef CUresult any_hook(long, long, long, long, long, long, long, long, long, long, long, long,
                          long, long);
static any_hook *hook;
static CUresult hook_result;
static long second_argument;

static void call_hook(void)
{
    hook_result = hook(0, second_argument, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

/* Prints what each hook answers to arguments that are all zero. */
static void every_hook(void)
{
#define NAME(name) #name,
    static const char *const names[] = {VP_HOOKS(NAME)};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (!(hook = dlsym(RTLD_DEFAULT, names[i])))
            continue;
#ifdef __aarch64__
        static const CUipcMemHandle zeros; /* a struct this large is passed by its address */
        second_argument = strstr(names[i], "cuIpcOpenMemHandle") ? (long)&zeros : 0;
#endif
        vp_use_device(0);
        if (arguments[0])
            run_coroutine(call_hook);
        else
            call_hook();
        printf("%s %d\n", names[i], hook_result);
    }
}

FRAME void *work_briefly(void *unused)
{
    VP_CHECK(cuCtxSetCurrent(context));
    hold_a_block();
    return unused;
}

/* So many threads and coroutines come and go between two lines of output. */
static void newcomers(void)
{
    context = vp_use_device(0);
    hold_a_block();
    for (int i = 0; i < 5000; i++)
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            abort();
    write(STDOUT_FILENO, "begin\n", 6);
    for (long i = 0; i < strtol(arguments[0], NULL, 10); i++) {
        run_thread(work_briefly, NULL);
        run_coroutine(hold_a_block);
    }
    write(STDOUT_FILENO, "end\n", 4);
}

/* Each library takes one more MiB than the last, and is closed. Prints where each was. */
static void plugins(void)
{
    vp_use_device(0);
    hold_a_block();
    void *by_handle = dlsym(dlopen(LIBDL_SO, RTLD_NOW), "dlclose");
    int (*close_library)(void *) = strcmp(arguments[0], "by_handle") == 0 ? by_handle : dlclose;
    for (size_t i = 1; arguments[i]; i++) {
        void *library = dlopen(arguments[i], RTLD_NOW);
        CUdeviceptr (*take)(size_t) = dlsym(library, "holder_take");
        take((i + 1) * MIB);
        printf("%p\n", (void *)take);
        close_library(library);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"allocate", allocate},
        {"coroutine", coroutine},
        {"coroutine_in_thread", coroutine_in_thread},
        {"coroutine_in_array", coroutine_in_array},
        {"every_hook", every_hook},
        {"newcomers", newcomers},
        {"plugins", plugins},
    };
    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    return 2;
}
