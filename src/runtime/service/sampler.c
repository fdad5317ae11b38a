#include "runtime/service/sampler.h"

#include "driver/nvml_pace.h"
#include "runtime/alloc/device_pool.h"
#include "runtime/core/worker.h"
#include "runtime/service/log.h"
#include "runtime/service/oom.h"
#include "runtime/track/driver_pools.h"
#include "runtime/track/untracked.h"
#include "runtime/work/timer.h"

#include <math.h>

#define EXIT_TIMEOUT (2 * VP_SECOND)

static atomic_bool collects_at_exit;
static bool has_nvml;

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest)
{
    value = value < highest ? value : highest;
    return value > lowest ? value : lowest;
}

static void decay(struct vp_device *device, int64_t now)
{
    struct vp_pool *pool = vp_pool_of(device);
    if (pool) {
        vp_lock(&device->lock);
        pool->ops->advance(pool, now);
        vp_unlock(&device->lock);
    }
    vp_reclaim(device, (struct vp_demand){VP_IDLE_OURS, .is_background = true});
}

static void sample(struct vp_worker *self)
{
    /* Short enough to recycle events before the pool of them runs dry, and to decay on time. */
    int64_t longest = (vp_settings.timing == VP_TIMING_ALL ? 25 : 100) * VP_MS;
    int64_t tick = vp_settings.decay_ns ? clamp(vp_settings.decay_ns / 4, VP_MS, longest) : longest;
    int64_t interval = vp_settings.interval_ns;
    int64_t due = vp_log_origin + interval;

    int64_t now = vp_clock_now();
    while (vp_worker_sleep_until(self, now + tick < due ? now + tick : due) && !vp_exiting) {
        now = vp_clock_now();
        vp_timer_collect(now, now >= due ? VP_AT_WINDOW_END : VP_AT_TICK);
        VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
            decay(device, now);
            vp_driver_pools_refresh_all(device);
        }
        vp_log_tick();
        if (now >= due) {
            vp_log_sample(now);
            due += ((now - due) / interval + 1) * interval;
        }
    }
    if (vp_tracing)
        vp_trace_stop_ticking();
    if (!collects_at_exit)
        return;
    vp_timer_collect(vp_clock_now(), VP_AT_LAST);
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        vp_driver_pools_refresh_all(device);
}

struct card {
    struct vp_nvml_card nvml;
    struct vp_nvml_pace pace;
    bool is_unsettled; /* its untracked bytes */
};

static struct card *card_of(const struct vp_device *device)
{
    static struct card cards[VP_MOST_DEVICES];
    struct card *card = &cards[device->facts.ordinal];
    if (has_nvml && !card->pace.interval)
        vp_nvml_find(device->facts.uuid, &card->nvml);
    card->pace.origin = vp_log_origin;
    card->pace.interval = vp_settings.interval_ns;
    return card;
}

static void read_figures(struct vp_device *device, struct card *card, bool is_first)
{
    double reading[VP_CARD_FIGURES];
    vp_nvml_read(&card->nvml, reading);
    /* The first shows the card before the program's work, and must not stand for a long window. */
    if (is_first && card->pace.interval > VP_SECOND)
        reading[VP_CARD_UTILIZATION] = reading[VP_CARD_MEMORY_BUSY] = NAN;
    vp_lock(&device->lock);
    vp_meter_card(&device->meter, reading);
    vp_unlock(&device->lock);
}

/* Does what is due, and returns when more will be. */
static int64_t poll_card(struct vp_device *device, struct card *card, int64_t now)
{
    bool wants_memory = card->is_unsettled || vp_oom_awaits_others(device);
    vp_lock(&device->lock);
    wants_memory |= vp_untracked_is_stale(device);
    vp_unlock(&device->lock);
    bool is_first = !card->pace.due, is_full = vp_nvml_pace_full(&card->pace, now);
    if (is_full || vp_nvml_pace_extra(&card->pace, now, wants_memory))
        card->is_unsettled = !vp_untracked_read(device, &card->nvml, vp_oom_note_others);
    if (is_full && card->nvml.handle)
        read_figures(device, card, is_first);
    else if (now >= vp_nvml_pace_pcie(&card->pace, &card->nvml))
        vp_nvml_count_pcie(&card->nvml);
    return clamp(vp_nvml_pace_pcie(&card->pace, &card->nvml), now, card->pace.due);
}

static void poll_cards(struct vp_worker *self)
{
    has_nvml = has_nvml && vp_nvml_start();
    for (bool goes_on = true; goes_on;) {
        int64_t start = vp_clock_now(), busy_ns = 0, wake = start + VP_NVML_TICK;
        VP_EACH_DEVICE (device, self->stopping || vp_exiting ? 0 : VP_ALL_DEVICES) {
            struct card *card = card_of(device);
            int64_t now = vp_clock_now();
            wake = clamp(poll_card(device, card, now), start, wake);
            busy_ns += vp_clock_now() - now;
        }
        wake = clamp(wake, vp_nvml_pace_rested(start, busy_ns), INT64_MAX);
        goes_on = vp_worker_sleep_until(self, wake);
    }
    VP_EACH_DEVICE (device, collects_at_exit ? VP_ALL_DEVICES : 0)
        vp_untracked_read(device, &card_of(device)->nvml, vp_oom_note_others);
}

static struct vp_worker sampler = {.name = "vrampool", .run = sample};
static struct vp_worker card_poller = {.name = "vrampool-nvml", .run = poll_cards};

bool vp_sampler_start(void)
{
    if (!vp_worker_start(&sampler)) {
        VP_WARN_ONCE("cannot start a thread; the log will hold only a summary");
        vp_reuse_disable("no thread could be started to release idle memory");
        return false;
    }
    has_nvml = vp_settings.nvml && vp_nvml_load();
    vp_worker_start(&card_poller);
    return true;
}

int64_t vp_sampler_stop(void)
{
    static _Atomic int64_t deadline;
    int64_t unset = 0;
    if (atomic_compare_exchange_strong(&deadline, &unset, vp_clock_now() + EXIT_TIMEOUT)) {
        /* Already exiting means that the driver has said so, and is gone. */
        collects_at_exit = !vp_exiting;
        vp_worker_ask_to_stop(&sampler);
        vp_worker_ask_to_stop(&card_poller);
        vp_exiting = true;
    }
    vp_worker_wait(&sampler, deadline);
    int64_t end = vp_clock_now();
    vp_worker_wait(&card_poller, deadline);
    return end;
}
