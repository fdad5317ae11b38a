/* Streams, and the work in them. Work starts and ends at times that the model gives; the host's
 * clock only decides when that is noticed. Its effects land when it ends. */
#ifndef VP_SIM_DRIVER_WORK_H
#define VP_SIM_DRIVER_WORK_H

#include "sim/driver/sim.h"

/* What a piece of work does. Graphs and queued work share it. It is the first member of a larger
 * struct from sim_new, and each function may be NULL. */
struct sim_action {
    int shares; /* references beyond the first */
    int64_t ns;
    enum sim_engine engine;
    bool is_kernel;
    CUresult (*begin)(struct sim_action *self, struct sim_context *context);
    /* NOT_READY asks for another try; any other error is the context's for good. */
    CUresult (*end)(struct sim_action *self, struct sim_context *context);
    /* Called without the lock, on the thread for host functions. */
    void (*on_host)(struct sim_action *self, CUresult status);
    void (*dispose)(struct sim_action *self);
};

void sim_action_drop(struct sim_action *action);

struct sim_work {
    int references;
    enum {
        SIM_QUEUED,
        SIM_RUNNING,
        SIM_POLLING,
        SIM_FOR_HOST,
        SIM_ON_HOST,
        SIM_DONE
    } state;
    int64_t start, end;        /* while queued, start is the earliest that is known */
    CUresult result;           /* the context's sticky error when it ended */
    struct sim_action *action; /* NULL for a mere mark */
    struct sim_work *next;
    struct sim_work **awaited;
    size_t awaited_count;
};

#define SIM_CAPTURE_STREAMS 32

/* For each stream of a capture, how many of its actions come before some point. */
struct sim_frontier {
    uint32_t actions[SIM_CAPTURE_STREAMS];
};

struct sim_stream {
    struct sim_object object; /* freed once it has neither a handle nor work */
    uint64_t id;
    uint64_t thread; /* whose default stream it is, or 0 */
    unsigned flags;
    int priority;
    bool made_by_program;
    struct sim_work *first, *last;
    int64_t free_at;
    struct sim_stream *prev, *next; /* among those with work */
    struct sim_capture *capture;
    int capture_slot;
    struct sim_frontier frontier;
};

struct sim_event {
    struct sim_object object;
    unsigned flags;
    struct sim_work *mark; /* NULL until it is recorded */
    uint64_t capture_id;   /* if it was last recorded in a capture */
    struct sim_frontier frontier;
};

/* The scheduler (work.c) */

extern struct sim_stream *sim_busy_streams;

bool sim_work_start_threads(void);

/* Takes over the action. The result lives until the lock is dropped, or as long as it is held. */
struct sim_work *sim_work_queue(struct sim_stream *stream, struct sim_action *action, int64_t at);
void sim_work_await(struct sim_work *work, struct sim_work *earlier);
struct sim_work *sim_work_hold(struct sim_work *work);
void sim_work_drop(struct sim_work *work);

/* Ends all work whose time has come. */
void sim_work_advance(void);

/* Drops the lock meanwhile. NULL has ended. */
CUresult sim_work_wait(struct sim_work *work);

/* Streams (stream.c) */

struct sim_stream *sim_stream_new(struct sim_context *context, unsigned flags);
CUresult sim_stream_create(CUstream *out, struct sim_context *context, unsigned flags,
                           int priority);
void sim_streams_end_thread(void);

/* For a query. */
CUresult sim_stream_find(CUstream handle, struct sim_stream **out);

/* For work: refused if a capture forbids it. */
CUresult sim_stream_use(CUstream handle, struct sim_stream **out);

/* Queues the action behind all that the stream must follow, or captures it and gives NULL. */
struct sim_work *sim_submit(struct sim_stream *stream, struct sim_action *action);

/* Tells the streams that the calling thread's call is returning. */
void sim_streams_end_call(void);

/* A mark behind the work of the contexts that `covers` accepts. */
typedef bool sim_covers_fn(const struct sim_context *context, const struct sim_context *other);
struct sim_work *sim_fence(struct sim_context *context, sim_covers_fn *covers);
CUresult sim_drain(struct sim_context *context, sim_covers_fn *covers);

/* Captures (capture.c) */

/* For a call that is unsafe during a capture: breaks those that forbid it, and fails if any do. */
CUresult sim_unsafe_call(void);

/* For a call that concerns all of a context's work: likewise, whatever the thread or the mode. */
CUresult sim_captures_break(const struct sim_context *context);

CUresult sim_capture_check(struct sim_stream *stream);
CUresult sim_capture_break(struct sim_capture *capture, CUresult why);
struct sim_capture *sim_capture_find(uint64_t id);
void sim_capture_add(struct sim_stream *stream, struct sim_action *action);
void sim_capture_record(struct sim_stream *stream, struct sim_event *event);
CUresult sim_capture_wait(struct sim_stream *stream, struct sim_event *event);
void sim_capture_leave(struct sim_stream *stream);

/* Graphs (graph.c): actions in an order that respects their dependencies. */

struct sim_graph {
    struct sim_object object;
    struct sim_action **actions;
    size_t count;
    uint64_t flags;
    bool capturing;
};

struct sim_graph *sim_graph_new(enum sim_kind kind);
void sim_graph_add(struct sim_graph *graph, struct sim_action *action);

#endif
