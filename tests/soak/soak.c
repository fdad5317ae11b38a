/* soak OPERATIONS ROUNDS [sleep]: eight threads work on two devices, while the main thread may put
 * the process to sleep and wake it. After each round all stand still: the program prints its counts
 * as JSON, and goes on when it has read a line. */
#include "soak.h"
#include "sim/vpsim.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>
#include <vrampool.h>

#define DEVICES 2
#define THREADS 8
/* The other one never is, since a reset would sweep away whatever had leaked in the context. */
#define RESET_DEVICE 1
#define OPERATIONS_A_RESET 10000 /* of one thread */
#define OPERATIONS_A_SLEEP 10000 /* likewise */

static struct worker workers[THREADS];
static pthread_barrier_t start_barrier, round_barrier, reset_barrier;
static uint64_t rounds, operations_a_round; /* of one thread */
static uint64_t resets, sleeps;
static _Atomic uint64_t sleeps_due;
static atomic_int threads_at_work;

static void reset_context(struct worker *worker)
{
    worker_abandon(worker);
    pthread_barrier_wait(&reset_barrier);
    if (worker == &workers[RESET_DEVICE]) {
        VP_CHECK(cuDevicePrimaryCtxReset(worker->device));
        resets++;
    }
    pthread_barrier_wait(&reset_barrier);
    VP_CHECK(cuDevicePrimaryCtxRelease(worker->device));
    pthread_barrier_wait(&reset_barrier);
    worker_start(worker);
}

static void *work(void *self)
{
    struct worker *worker = self;
    worker_start(worker);
    if (worker->device != RESET_DEVICE)
        worker_exhaust_timers(worker);
    pthread_barrier_wait(&start_barrier); /* nothing is timed during a capture */
    for (uint64_t tick = 1; tick <= rounds * operations_a_round; tick++) {
        while (worker->operations < tick)
            worker_step(worker);
        bool ends_round = tick % operations_a_round == 0;
        if (worker->device == RESET_DEVICE && (ends_round || tick % OPERATIONS_A_RESET == 0))
            reset_context(worker);
        if (worker == workers && tick % OPERATIONS_A_SLEEP == OPERATIONS_A_SLEEP / 2)
            sleeps_due++;
        if (ends_round) {
            threads_at_work--;
            pthread_barrier_wait(&round_barrier);
            pthread_barrier_wait(&round_barrier);
        }
    }
    return NULL;
}

static void sleep_when_due(void)
{
    while (threads_at_work || sleeps_due) {
        int status = sleeps_due ? vrampool_sleep() : VRAMPOOL_BUSY;
        if (status == VRAMPOOL_BUSY) {
            usleep(2000);
            continue;
        }
        REQUIRE(status == VRAMPOOL_OK);
        REQUIRE(vrampool_wake() == VRAMPOOL_OK);
        sleeps++;
        sleeps_due--;
    }
}

static uint64_t heap_bytes(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0;
#endif
}

static void report(void)
{
    uint64_t operations = 0, captures = 0;
    for (int index = 0; index < THREADS; index++) {
        operations += workers[index].operations;
        captures += workers[index].captures;
    }
    printf("{\"operations\": %" PRIu64 ", \"captures\": %" PRIu64 ", \"resets\": %" PRIu64
           ", \"sleeps\": %" PRIu64 ", \"events\": %" PRIu64 ", \"streams\": %" PRIu64
           ", \"heap\": %" PRIu64 "}\n",
           operations, captures, resets, sleeps, vpsim_live_events(), vpsim_live_streams(),
           heap_bytes());
    fflush(stdout);
}

int main(int argc, char **argv)
{
    rounds = argc >= 3 ? strtoull(argv[2], NULL, 10) : 0;
    REQUIRE(rounds > 0);
    operations_a_round = strtoull(argv[1], NULL, 10) / (rounds * THREADS);
    REQUIRE(operations_a_round > 0);
    pthread_barrier_init(&start_barrier, NULL, THREADS);
    pthread_barrier_init(&round_barrier, NULL, THREADS + 1);
    pthread_barrier_init(&reset_barrier, NULL, THREADS / DEVICES);

    pthread_t threads[THREADS];
    threads_at_work = THREADS;
    for (int index = 0; index < THREADS; index++) {
        workers[index] = (struct worker){.seed = (unsigned)index, .device = index % DEVICES};
        REQUIRE(pthread_create(&threads[index], NULL, work, &workers[index]) == 0);
    }
    for (uint64_t round = 0; round < rounds; round++) {
        if (argc > 3)
            sleep_when_due();
        pthread_barrier_wait(&round_barrier);
        report();
        getchar();
        threads_at_work = THREADS;
        pthread_barrier_wait(&round_barrier);
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    return 0;
}
