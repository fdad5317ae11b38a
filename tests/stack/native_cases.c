/* Usage: native_cases CASE [FILE...]. Exits with 0 if the case holds. */
#include "native_probe.h"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define FRAME __attribute__((noinline)) static
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1024)

typedef void action(void);
typedef void caller(action *);

static char **files;
static _Thread_local struct probe probe;

static void print_frames(FILE *to)
{
    for (size_t i = 0; i < probe.count; i++) {
        const struct vp_module *module = probe.frames[i]->module;
        fprintf(to, "%#" PRIx64 "\t%s\t", probe.frames[i]->address, module ? module->path : "");
        for (size_t byte = 0; module && byte < module->build_id_bytes; byte++)
            fprintf(to, "%02x", module->build_id[byte]);
        fputc('\n', to);
    }
}

static void check(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s; backtrace() had %zu\n", line, text, probe.expected_count);
    print_frames(stderr);
    _exit(1);
}

FRAME void capture(void)
{
    probe_capture(&probe, PROBE_MOST_FRAMES);
    NO_TAIL_CALL();
}

FRAME void compare(void)
{
    probe_capture_and_backtrace(&probe, PROBE_MOST_FRAMES);
    CHECK(probe.count > 1 && probe.count == probe.expected_count);
    CHECK(probe_agreeing(&probe) == probe.count);
}

FRAME void descend(int depth, action *then)
{
    if (depth)
        descend(depth - 1, then);
    else
        then();
    NO_TAIL_CALL();
}

FRAME void with_alloca(size_t bytes, action *then)
{
    void *space = alloca(bytes);
    __asm__ volatile("" : : "r"(space) : "memory");
    descend(2, then);
    NO_TAIL_CALL();
}

/* Alignment and alloca together make GCC describe the frame with expressions. */
FRAME void realigned(size_t bytes, int a, int b, int c, int d, int e, int on_stack)
{
    _Alignas(64) char aligned[64];
    void *space = alloca(bytes + (size_t)(a + b + c + d + e + on_stack));
    __asm__ volatile("" : : "r"(space), "r"(aligned) : "memory");
    with_alloca(bytes, compare);
    NO_TAIL_CALL();
}

static void plain(void)
{
    struct probe first;
    unsigned opened = 0;
    for (volatile int round = 0; round < 3; round++) {
        descend(20, compare);
        if (round == 0) {
            first = probe;
            opened = probe_files_opened();
        }
        CHECK(memcmp(first.frames, probe.frames, sizeof first.frames) == 0);
    }
    CHECK(opened == 1 && probe_files_opened() == 1);
}

static void variable_frames(void)
{
    void (*volatile unspecialized)(size_t, int, int, int, int, int, int) = realigned;
    for (volatile size_t bytes = 1; bytes < 100000; bytes *= 7) {
        with_alloca(bytes, compare);
        unspecialized(bytes, 1, 2, 3, 4, 5, 6);
    }
}

static int order(const void *a, const void *b)
{
    compare();
    return *(const int *)a - *(const int *)b;
}

static void sorting(void)
{
    int numbers[] = {5, 3, 8, 1, 9, 2, 7, 4, 6, 0};
    qsort(numbers, COUNT(numbers), sizeof *numbers, order);
}

static pthread_barrier_t barrier;

static void *race(void *innermost)
{
    pthread_barrier_wait(&barrier);
    sorting();
    variable_frames();
    *(struct vp_native_frame **)innermost = probe.frames[0];
    return NULL;
}

static void threads(void)
{
    pthread_t ids[8];
    struct vp_native_frame *innermost[COUNT(ids)];
    pthread_barrier_init(&barrier, NULL, COUNT(ids));
    for (size_t i = 0; i < COUNT(ids); i++)
        CHECK(pthread_create(&ids[i], NULL, race, &innermost[i]) == 0);
    for (size_t i = 0; i < COUNT(ids); i++) {
        pthread_join(ids[i], NULL);
        CHECK(innermost[i] == innermost[0]);
    }
}

static void *outlive(void *unused)
{
    (void)unused;
    /* The file turns empty when the main thread ends. */
    for (FILE *maps; (maps = fopen("/proc/self/maps", "r")) && getc(maps) != EOF;)
        fclose(maps);
    sorting();
    _exit(0);
}

static void main_thread_gone(void)
{
    pthread_t survivor;
    CHECK(pthread_create(&survivor, NULL, outlive, NULL) == 0);
    pthread_exit(NULL);
}

static char *map_memory(size_t bytes, int protection)
{
    char *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

FRAME void run_fiber(char *stack, size_t bytes, action *body)
{
    ucontext_t back, fiber;
    CHECK(mprotect(stack, bytes, PROT_READ | PROT_WRITE) == 0);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    fiber.uc_link = &back;
    makecontext(&fiber, body, 0);
    swapcontext(&back, &fiber);
}

static void below_large_frame(void)
{
    with_alloca(200 * KIB, compare);
}

static void fibers(void)
{
    enum {
        FIBERS = 40
    };
    char *stacks = map_memory((FIBERS + 1) * 512 * KIB, PROT_NONE);
    unsigned opened = 0;
    for (volatile size_t i = 1; i <= FIBERS; i++) {
        run_fiber(stacks + i * 512 * KIB, 256 * KIB, sorting);
        compare();
        if (i == 1)
            opened = probe_files_opened();
    }
    CHECK(probe_files_opened() == opened);
}

static void grown_fiber(void)
{
    char *stack = map_memory(1024 * KIB, PROT_NONE) + 256 * KIB;
    for (volatile size_t bytes = 256 * KIB; bytes <= 384 * KIB; bytes += 128 * KIB)
        run_fiber(stack, bytes, below_large_frame);
}

static void growing_stack(void)
{
    for (volatile size_t bytes = 1; bytes < 4096 * KIB; bytes += 256 * KIB)
        with_alloca(bytes, compare);
    CHECK(probe_files_opened() == 1);
}

/* A capture may call malloc, which is safe here only because the signal comes from raise(). */
const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "report_signal_unsafe=0";
}

static void handle(int number)
{
    (void)number;
    probe_capture_and_backtrace(&probe, PROBE_MOST_FRAMES);
    /* The last frame may be in the vDSO. An emulator that has none gives no such frame. */
    size_t unchecked = getauxval(AT_SYSINFO_EHDR) ? 1 : 0;
    CHECK(probe.count > unchecked && probe.count < probe.expected_count);
    CHECK(probe_agreeing(&probe) >= probe.count - unchecked);
}

static void signals(void)
{
    stack_t other = {.ss_sp = map_memory(256 * KIB, PROT_READ | PROT_WRITE), .ss_size = 256 * KIB};
    CHECK(sigaltstack(&other, NULL) == 0);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        compare();
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = flags}, NULL);
        raise(SIGUSR1);
    }
}

static void capture_few(void)
{
    for (size_t most = 0; most <= 64; most += 16) {
        probe.frames[most] = NULL;
        probe_capture_and_backtrace(&probe, most);
        CHECK(probe.count == most && probe_agreeing(&probe) == most && !probe.frames[most]);
    }
}

static void deep(void)
{
    descend(5000, capture_few);
}

/* The first two have frames of one size, and those of the third trade bytes with each other. So
 * many different stacks are equally deep. */
static void wander(unsigned path, size_t spare_bytes);

FRAME void go_left(unsigned path, size_t spare_bytes)
{
    wander(path, spare_bytes);
    __asm__ volatile("/* left */" ::: "memory");
}

FRAME void go_right(unsigned path, size_t spare_bytes)
{
    wander(path, spare_bytes);
    __asm__ volatile("nop" ::: "memory");
}

FRAME void go_wide(unsigned path, size_t spare_bytes, size_t bytes)
{
    void *space = alloca(bytes + 16);
    __asm__ volatile("" : : "r"(space) : "memory");
    if (path)
        wander(path, spare_bytes - bytes);
    else
        compare();
    NO_TAIL_CALL();
}

__attribute__((noinline)) static void wander(unsigned path, size_t spare_bytes)
{
    if (path < 4)
        go_wide(0, spare_bytes, spare_bytes);
    else if (path % 4 < 2)
        (path % 2 ? go_left : go_right)(path / 4, spare_bytes);
    else
        go_wide(path / 4, spare_bytes, path % 2 * 64);
    NO_TAIL_CALL();
}

static void look_alikes(void)
{
    enum {
        STACKS = 600
    };
    unsigned seed = 1, path = 0;
    for (volatile int turn = 0; turn < 2 * STACKS; turn++) {
        path = turn % 2 ? path : 64 + (unsigned)rand_r(&seed) % 64;
        wander(path, 512);
    }
    CHECK(probe_memos_found() >= STACKS);
}

static caller *load(const char *path, void **library)
{
    *library = dlopen(path, RTLD_NOW);
    CHECK(*library != NULL);
    return (caller *)dlsym(*library, "plugin_call");
}

/* Prints for each file where it was loaded, and the frame that it got. */
static void reload(void)
{
    compare(); /* backtrace() loads a library of its own */
    for (char **path = files; *path; path++) {
        void *library;
        load(*path, &library)(compare);
        printf("%p %p\n", probe.expected[1], (void *)probe.frames[1]);
        dlclose(library);
    }
}

static void deleted(void)
{
    void *library;
    caller *call = load(files[0], &library);
    CHECK(unlink(files[0]) == 0);
    call(compare);
    print_frames(stdout);
}

static void print(void)
{
    descend(1, capture);
    print_frames(stdout);
}

static int sit(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return 1;
}

static void *hold_loader_lock(void *unused)
{
    dl_iterate_phdr(sit, unused);
    return NULL;
}

static void loader_busy(void)
{
    pthread_t holder;
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&holder, NULL, hold_loader_lock, NULL) == 0);
    pthread_barrier_wait(&barrier);
    descend(10, capture);
    pthread_barrier_wait(&barrier);
    pthread_join(holder, NULL);
    CHECK(probe.count > 12);
}

#ifdef __aarch64__
/* stp x29, x30, [sp, -16]!; blr x0; ldp x29, x30, [sp], 16; ret */
static const uint32_t thunk[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
/* push %rax; call *%rdi; pop %rax; ret */
static const uint8_t thunk[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
#endif

/* Unreadable pages lie on both sides. */
static char *generate_thunks(size_t count)
{
    size_t margin = 64 * KIB, bytes = count * sizeof thunk;
    char *code = map_memory(bytes + 2 * margin, PROT_NONE) + margin;
    CHECK(mprotect(code, bytes, PROT_READ | PROT_WRITE) == 0);
    for (size_t i = 0; i < count; i++)
        memcpy(code + i * sizeof thunk, thunk, sizeof thunk);
    CHECK(mprotect(code, bytes, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(code, code + bytes);
    return code;
}

static void generated_code(void)
{
    for (int protection = PROT_EXEC; protection <= (PROT_EXEC | PROT_READ); protection++) {
        char *code = generate_thunks(1);
        CHECK(mprotect(code, sizeof thunk, protection) == 0);
        ((caller *)code)(capture);
        CHECK(probe.count == 2 && !probe.frames[1]->module);
        CHECK(probe.frames[1]->address - (uintptr_t)code < sizeof thunk);
    }
}

static void full_table(void)
{
    enum {
        MOST_SITES = 65536
    };
    char *code = generate_thunks(MOST_SITES + 1);
    unsigned opened = 0;
    for (volatile size_t i = 0; i <= MOST_SITES; i++) {
        opened = probe_files_opened();
        ((caller *)(code + i * sizeof thunk))(capture);
    }
    CHECK(probe.count == 1 && probe_files_opened() == opened);
    ((caller *)code)(capture);
    CHECK(probe.count == 2);
}

/* Each calls its argument, under CFI that is false. */
#ifdef __aarch64__
#define LIAR(name, lie)                                                                            \
    caller name;                                                                                   \
    __asm__(".pushsection .text\n .p2align 2\n" #name ": .cfi_startproc\n hint 34\n"               \
            "stp x29, x30, [sp, -16]!\n mov x1, 0x1234\n stp x1, x1, [sp, -16]!\n"                 \
            ".cfi_offset x30, -8\n" lie "\n blr x0\n add sp, sp, 16\n ldp x29, x30, [sp], 16\n"    \
            "ret\n .cfi_endproc\n .popsection")
LIAR(wild_frame_pointer, "mov x29, -24\n .cfi_def_cfa x29, 16");
LIAR(other_register, ".cfi_def_cfa x19, 16");
#else
#define LIAR(name, lie)                                                                            \
    caller name;                                                                                   \
    __asm__(".pushsection .text\n" #name ": .cfi_startproc\n push %rbp\n"                          \
            "push $0x1234\n push $0x1234\n" lie                                                    \
            "\n call *%rdi\n add $16, %rsp\n pop %rbp\n ret\n .cfi_endproc\n .popsection")
LIAR(wild_frame_pointer, "mov $-24, %rbp\n .cfi_def_cfa %rbp, 16");
LIAR(other_register, ".cfi_def_cfa %rbx, 16");
#endif
LIAR(beyond_stack, ".cfi_def_cfa_offset 0x7ffffff0");
LIAR(a_little_too_large, ".cfi_def_cfa_offset 0x10000");
LIAR(not_rising, ".cfi_def_cfa_offset 0");
LIAR(wild_return_address, ".cfi_def_cfa_offset 8");
LIAR(unknown_instruction, ".cfi_escape 0x2f, 3, 1"); /* obsolete, but ld accepts it */

static void false_cfi(void)
{
    caller *liars[] = {beyond_stack,        not_rising,     wild_frame_pointer,
                       wild_return_address, other_register, unknown_instruction};
    for (volatile size_t i = 0; i < COUNT(liars); i++) {
        unsigned opened = probe_files_opened();
        for (volatile int round = 0; round < 3; round++) {
            liars[i](capture);
            CHECK(probe.count == 2);
        }
        CHECK(probe_files_opened() <= opened + 1);
    }
}

static void lie_about_a_large_frame(void)
{
    a_little_too_large(capture);
    CHECK(probe.count == 2);
}

/* The false frame ends where the last fiber's stack was, which can no longer be read. */
static void shrunk_fiber(void)
{
    char *stack = map_memory(1024 * KIB, PROT_NONE) + 256 * KIB;
    run_fiber(stack, 384 * KIB, below_large_frame);
    CHECK(mprotect(stack, 384 * KIB, PROT_NONE) == 0);
    run_fiber(stack, 192 * KIB, lie_about_a_large_frame);
    run_fiber(stack, 192 * KIB, false_cfi);
}

static void many_mappings(void)
{
    int fd = open("/proc/self/exe", O_RDONLY);
    for (int i = 0; i < 20000; i++)
        CHECK(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    sorting();
}

static void no_memory(void)
{
    for (volatile unsigned number = 1;; number++) {
        probe_fail_allocation(number);
        probe_capture_and_backtrace(&probe, PROBE_MOST_FRAMES);
        CHECK(probe_agreeing(&probe) == probe.count);
        if (probe_fail_allocation(0))
            break;
        CHECK(probe.count < probe.expected_count);
    }
    CHECK(probe.count == probe.expected_count);
}

static void no_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    capture();
    setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(probe.count == 0);
    compare();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        action *run;
    } cases[] = {
        {"plain", plain},
        {"variable_frames", variable_frames},
        {"sorting", sorting},
        {"threads", threads},
        {"main_thread_gone", main_thread_gone},
        {"fibers", fibers},
        {"grown_fiber", grown_fiber},
        {"growing_stack", growing_stack},
        {"signals", signals},
        {"deep", deep},
        {"look_alikes", look_alikes},
        {"reload", reload},
        {"deleted", deleted},
        {"print", print},
        {"loader_busy", loader_busy},
        {"generated_code", generated_code},
        {"full_table", full_table},
        {"many_mappings", many_mappings},
        {"no_memory", no_memory},
        {"no_descriptors", no_descriptors},
        {"false_cfi", false_cfi},
        {"shrunk_fiber", shrunk_fiber},
    };
    files = argv + 2;
    for (size_t i = 0; argc > 1 && i < COUNT(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    return 2;
}
