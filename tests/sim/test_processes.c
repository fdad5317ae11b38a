#include "sim/fixture.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (4 * VP_MIB)

/* Each side's end of a socket to the other. */
static int channel;
static pid_t neighbour;

static void tell(const void *bytes, size_t size)
{
    if (write(channel, bytes, size) != (ssize_t)size)
        _exit(EXIT_FAILURE);
}

static bool hear(void *bytes, size_t size)
{
    return recv(channel, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static bool meet(void)
{
    tell(".", 1);
    return hear(&(char){0}, 1);
}

/* Call it before cuInit. The neighbour then stays until the test ends. */
static void start_neighbour(void (*body)(void))
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    neighbour = fork();
    channel = ends[!neighbour];
    close(ends[!!neighbour]);
    if (neighbour)
        return;
    body();
    while (hear(&(char){0}, 1))
        continue;
    _exit(EXIT_SUCCESS);
}

static void hold_memory(void)
{
    vp_use_device(0);
    vp_alloc(10 * VP_MIB);
    CUipcMemHandle handle;
    VP_CHECK(cuIpcGetMemHandle(&handle, vp_alloc(SIZE)));
    meet();
}

START_TEST(a_neighbours_memory_is_taken_until_it_dies)
{
    set("VPSIM_MODEL", "16M");
    share_machine();
    start_neighbour(hold_memory);
    vp_use_device(0);
    ck_assert(meet());
    CUdeviceptr block = 0;
    ck_assert_uint_eq(free_bytes(), 2 * VP_MIB);
    FAILS(OUT_OF_MEMORY, cuMemAlloc(&block, SIZE));
    kill(neighbour, SIGKILL);
    waitpid(neighbour, NULL, 0);
    OK(cuMemAlloc(&block, 16 * VP_MIB));
}
END_TEST

START_TEST(cards_are_private_without_a_machine)
{
    set("VPSIM_MODEL", "16M");
    start_neighbour(hold_memory);
    vp_use_device(0);
    ck_assert(meet());
    ck_assert_uint_eq(free_bytes(), 16 * VP_MIB);
}
END_TEST

static void lend_a_block(void)
{
    vp_use_device(1);
    CUdeviceptr block = vp_alloc(SIZE);
    CUipcMemHandle handle;
    VP_CHECK(cuMemsetD32(block + 8, MARK, 1));
    VP_CHECK(cuCtxSynchronize());
    VP_CHECK(cuIpcGetMemHandle(&handle, block));
    tell(&handle, sizeof handle);
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_signal_wait"), NULL, block, block + 4));
    meet();
    VP_CHECK(cuMemFree(block));
    meet();
}

START_TEST(kernels_of_two_processes_meet_through_a_block)
{
    share_machine();
    start_neighbour(lend_a_block);
    CUcontext peer = vp_use_device(1);
    vp_use_device(0);
    CUipcMemHandle handle;
    CUdeviceptr block = 0, again = 0;
    ck_assert(hear(&handle, sizeof handle));
    OK(cuIpcOpenMemHandle(&block, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    FAILS(PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(peer, 0));
    OK(cuIpcOpenMemHandle(&again, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuIpcCloseMemHandle(again));
    ck_assert(again == block && vp_word_at(block + 8) == MARK);
    ck_assert(counted(1).imported_bytes == SIZE && counted(1).owned_bytes == 0);
    FAILS(INVALID_VALUE, cuMemFree(block));

    OK(VP_LAUNCH(vp_kernel("vp_signal_wait"), NULL, block + 4, block));
    OK(cuCtxSynchronize());
    ck_assert(meet() && meet());
    FAILS(ILLEGAL_ADDRESS, kernel_writes(block));
    vp_use_device(1);
    FAILS(INVALID_HANDLE, cuIpcOpenMemHandle(&again, handle, 0));
}
END_TEST

START_TEST(only_a_plain_block_has_a_handle_and_it_never_recurs)
{
    if (_i)
        share_machine();
    vp_use_device(0);
    CUipcMemHandle first, second;
    CUdeviceptr block = vp_alloc(SIZE), opened = 0;
    OK(cuIpcGetMemHandle(&first, block));
    FAILS(INVALID_CONTEXT, cuIpcOpenMemHandle(&opened, first, 0));
    OK(cuMemFree(block));
    ck_assert_uint_eq(vp_alloc(SIZE), block);
    OK(cuIpcGetMemHandle(&second, block));
    ck_assert_mem_ne(&first, &second, sizeof first);
    FAILS(INVALID_VALUE, cuIpcGetMemHandle(&first, map(create(SIZE, 0), SIZE)));
}
END_TEST

START_TEST(a_forked_child_has_no_driver)
{
    share_machine();
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(SIZE);
    size_t before = free_bytes();
    pid_t child = fork();
    if (!child)
        _exit(cuInit(0) != CUDA_ERROR_NOT_INITIALIZED ||
              cuMemFree(block) != CUDA_ERROR_NOT_INITIALIZED);
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    ck_assert_uint_eq(free_bytes(), before);
}
END_TEST

START_TEST(closing_every_descriptor_does_no_harm)
{
    share_machine();
    int first = dup(STDIN_FILENO);
    close(first);
    vp_use_device(0);
    CUipcMemHandle handle;
    CUdeviceptr block = vp_alloc(SIZE);
    OK(cuIpcGetMemHandle(&handle, block));
    size_t before = free_bytes();
    for (int file = first; file >= 0 && file < 256; file++)
        close(file);
    OK(kernel_writes(block));
    ck_assert_uint_eq(free_bytes(), before);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_test(tests, a_neighbours_memory_is_taken_until_it_dies);
    tcase_add_test(tests, cards_are_private_without_a_machine);
    tcase_add_test(tests, kernels_of_two_processes_meet_through_a_block);
    tcase_add_loop_test(tests, only_a_plain_block_has_a_handle_and_it_never_recurs, 0, 2);
    tcase_add_test(tests, a_forked_child_has_no_driver);
    tcase_add_test(tests, closing_every_descriptor_does_no_harm);
}
