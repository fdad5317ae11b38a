/* The judge of tensor leaks, on the events of seeded programs whose verdict is known. */
#include "analyze/tensors/leaks.h"
#include "support/suite.h"

#include <math.h>

#define SEEDS 300
#define MIB (INT64_C(1) << 20)
#define KEPT_BYTES (3 * MIB)
#define WINDOWS 40

enum place {
    WEIGHT,
    INPUT,
    LINEAR,
    RELU,
    GRADIENT,
    KEEP,
    PLACES
};

static const char call[] = "_call_impl (/site-packages/torch/nn/modules/module.py:1)";
static const char loop[] = "main (/train.py:3)";
static const struct vp_stack stacks[PLACES] = {
    {1, (const char *[]){"__init__ (/train.py:1)"}, .where = "train.py:1"},
    {1, (const char *[]){"main (/train.py:2)"}, .where = "train.py:2"},
    {3, (const char *[]){"forward (/linear.py:1)", call, loop}, .where = "train.py:3"},
    {3, (const char *[]){"forward (/relu.py:1)", call, loop}, .where = "train.py:3"},
    {1, (const char *[]){"main (/train.py:4)"}, .where = "train.py:4"},
    {1, (const char *[]){"main (/train.py:5)"}, .where = "train.py:5"},
};

struct program {
    struct vp_model model;
    struct vp_tensor_leaks *leaks;
    uint64_t seed;
    int layers;
    bool trains, shows_passes;
    int64_t live[PLACES];
};

static int draw(struct program *program, int least, int most)
{
    return least + (int)vp_test_random(&program->seed, (uint64_t)most - (uint64_t)least + 1);
}

static void emit(struct program *program, enum vp_tensor_action action, enum place place)
{
    struct vp_tensor_event event = {action, NAN, .bytes = place == KEEP ? KEPT_BYTES : MIB,
                                    .stack = &stacks[place]};
    vp_tensor_leaks_take(program->leaks, &event);
}

static void hold(struct program *program, enum place place, int64_t count)
{
    for (; program->live[place] < count; program->live[place]++)
        emit(program, VP_TENSOR_ALLOC, place);
    for (; program->live[place] > count; program->live[place]--)
        emit(program, VP_TENSOR_FREE, place);
}

static void add(struct program *program, enum place place, int64_t count)
{
    hold(program, place, program->live[place] + count);
}

static void begin(struct program *program, int seed)
{
    *program = (struct program){.seed = (uint64_t)seed};
    struct vp_process *process = vp_model_add_process(&program->model, NULL);
    program->leaks = vp_tensor_leaks_begin(&program->model, process, vp_process_device(process, 0));
    program->layers = draw(program, 1, 60);
    program->trains = draw(program, 0, 1);
    program->shows_passes = program->trains && draw(program, 0, 1);
    vp_tensor_leaks_restart(program->leaks, &(struct vp_tensor_state){0});
    add(program, WEIGHT, 2 * program->layers);
}

static void forward(struct program *program, int layers)
{
    add(program, INPUT, 1);
    while (layers--) {
        add(program, LINEAR, 1);
        add(program, RELU, 1);
        add(program, LINEAR, -1);
    }
}

static void step(struct program *program)
{
    forward(program, program->layers);
    if (program->shows_passes)
        emit(program, VP_TENSOR_PASS_BEGIN, GRADIENT);
    for (int layer = 0; layer < program->layers; layer++) {
        add(program, GRADIENT, program->trains ? 2 : 0);
        add(program, RELU, -1);
    }
    if (program->shows_passes)
        emit(program, VP_TENSOR_PASS_END, GRADIENT);
    hold(program, GRADIENT, 0);
    add(program, INPUT, -1);
}

/* The program is killed, or its interpreter frees everything. */
static const struct vp_finding *end(struct program *program, const struct vp_tensor_levels *levels)
{
    for (int place = draw(program, 0, 1) ? 0 : PLACES; place < PLACES; place++)
        hold(program, (enum place)place, 0);
    vp_tensor_leaks_finish(program->leaks, levels);
    return program->model.findings;
}

static void expect_none(struct program *program, const struct vp_tensor_levels *levels)
{
    const struct vp_finding *finding = end(program, levels);
    ck_assert_pstr_eq(finding ? finding->message : NULL, NULL);
    vp_model_free(&program->model);
}

static void expect_leak(struct program *program, const struct vp_tensor_levels *levels,
                        bool ran_out)
{
    int64_t bytes = program->live[KEEP] * KEPT_BYTES;
    const struct vp_finding *finding = end(program, levels);
    ck_assert(finding && !finding->next);
    ck_assert_str_eq(finding->where, stacks[KEEP].where);
    ck_assert_int_eq(finding->bytes, bytes);
    ck_assert_int_eq(finding->error_s != 0, ran_out);
    vp_model_free(&program->model);
}

START_TEST(a_leak_is_found_whatever_its_period)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        int period = draw(&program, 1, 10), each = draw(&program, 1, 4);
        int start = draw(&program, 0, 20), steps = start + period * draw(&program, 12, 30);
        for (int at = 0; at < steps; at++) {
            step(&program);
            add(&program, KEEP, at >= start && at % period == 0 ? each : 0);
        }
        bool runs_out = draw(&program, 0, 1);
        if (runs_out) {
            forward(&program, draw(&program, 0, program.layers));
            emit(&program, VP_TENSOR_ERROR, LINEAR);
        }
        expect_leak(&program, NULL, runs_out);
    }
}
END_TEST

START_TEST(a_full_window_is_no_leak)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        int most = draw(&program, 1, 60), steps = most + draw(&program, 4, 40);
        while (steps--) {
            step(&program);
            add(&program, KEEP, 1);
            add(&program, KEEP, program.live[KEEP] > most ? -1 : 0);
        }
        expect_none(&program, NULL);
    }
}
END_TEST

START_TEST(what_each_request_drops_is_no_leak)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        for (int requests = draw(&program, 2, 12); requests--;) {
            hold(&program, KEEP, 0);
            for (int tokens = draw(&program, 4, 60); tokens--;) {
                step(&program);
                add(&program, KEEP, 1);
            }
        }
        expect_none(&program, NULL);
    }
}
END_TEST

START_TEST(a_leak_is_found_beneath_what_each_request_drops)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        int tokens = draw(&program, 1, 20);
        for (int requests = draw(&program, 12, 40); requests--;) {
            step(&program);
            add(&program, KEEP, tokens + 1);
            add(&program, KEEP, -tokens);
        }
        expect_leak(&program, NULL, false);
    }
}
END_TEST

START_TEST(a_count_that_wanders_is_no_leak)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        program.layers = 1;
        int slots = draw(&program, 10, 120);
        for (int steps = slots * draw(&program, 10, 40); steps--;) {
            step(&program);
            add(&program, KEEP, draw(&program, 1, slots) > program.live[KEEP] ? 1 : -1);
        }
        expect_none(&program, NULL);
    }
}
END_TEST

START_TEST(a_first_step_that_runs_out_is_no_leak)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        add(&program, KEEP, draw(&program, 0, 1) * draw(&program, 1, 500));
        forward(&program, draw(&program, 1, program.layers));
        emit(&program, VP_TENSOR_ERROR, LINEAR);
        expect_none(&program, NULL);
    }
}
END_TEST

enum shape {
    RISING,
    FILLED,
    DROPPED_EACH_EPOCH,
    SHAPES
};

/* Its first steps and its last ones are too few to tell. */
START_TEST(a_long_run_is_judged_by_its_levels)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        enum shape shape = (enum shape)(seed % SHAPES);
        struct vp_stack_levels halves[2] = {{.stack = &stacks[KEEP]}, {.stack = &stacks[KEEP]}};
        int rate = draw(&program, 1, 1000), bound = draw(&program, 1, WINDOWS - 10);
        for (int at = 0; at < WINDOWS; at++) {
            int level = shape == RISING ? at : shape == FILLED ? (int)fmin(at, bound) : at % bound;
            program.live[KEEP] = (int64_t)level * rate;
            halves[at % 2].count[at] = program.live[KEEP];
            halves[at % 2].bytes[at] = program.live[KEEP] * KEPT_BYTES;
        }
        step(&program);
        struct vp_older_tensor older[] = {
            {0, program.live[WEIGHT] * MIB, program.live[WEIGHT], &stacks[WEIGHT], .is_live = true},
            {0, program.live[KEEP] * KEPT_BYTES, program.live[KEEP], &stacks[KEEP],
             .is_live = true}};
        vp_tensor_leaks_restart(program.leaks, &(struct vp_tensor_state){.sequence = 1000000,
                                                                         .knows_births = true,
                                                                         .tensors = older,
                                                                         .tensor_count = 2});
        for (int steps = draw(&program, 1, 30); steps--;) {
            step(&program);
            add(&program, KEEP, shape == DROPPED_EACH_EPOCH);
        }
        struct vp_tensor_levels levels = {WINDOWS, 3600, halves, 2};
        if (shape != RISING) {
            expect_none(&program, &levels);
            continue;
        }
        bool runs_out = draw(&program, 0, 1);
        if (runs_out)
            emit(&program, VP_TENSOR_ERROR, LINEAR);
        expect_leak(&program, &levels, runs_out);
    }
}
END_TEST

/* A damaged file may hold any events. */
START_TEST(any_events_give_findings_that_make_sense)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct program program;
        begin(&program, seed);
        for (int events = 0; events < 2000; events++) {
            int action = draw(&program, -8, VP_TENSOR_ACTIONS - 1);
            struct vp_tensor_event event = {
                (enum vp_tensor_action)(action < 0 ? action % 3 == 0 : action), NAN,
                .bytes =
                    (int64_t)(vp_test_random(&program.seed, UINT64_MAX) >> draw(&program, 0, 63)),
                .stack = &stacks[draw(&program, 0, PLACES - 1)]};
            vp_tensor_leaks_take(program.leaks, &event);
            if (!draw(&program, 0, 999))
                vp_tensor_leaks_restart(program.leaks, &(struct vp_tensor_state){0});
        }
        for (const struct vp_finding *one = end(&program, NULL); one; one = one->next)
            ck_assert(one->bytes > 0 && one->advice &&
                      (!one->next || one->next->where != one->where));
        vp_model_free(&program.model);
    }
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, a_leak_is_found_whatever_its_period);
    tcase_add_test(tests, a_full_window_is_no_leak);
    tcase_add_test(tests, what_each_request_drops_is_no_leak);
    tcase_add_test(tests, a_leak_is_found_beneath_what_each_request_drops);
    tcase_add_test(tests, a_count_that_wanders_is_no_leak);
    tcase_add_test(tests, a_first_step_that_runs_out_is_no_leak);
    tcase_add_test(tests, a_long_run_is_judged_by_its_levels);
    tcase_add_test(tests, any_events_give_findings_that_make_sense);
}
