#include "runtime/service/sampler.h"

#include "runtime/alloc/device_pool.h"
#include "runtime/core/worker.h"
#include "runtime/service/log.h"
#include "runtime/service/oom.h"
#include "runtime/track/driver_pools.h"
#include "runtime/track/untracked.h"
#include "runtime/work/timer.h"

#define EXIT_TIMEOUT (2 * VP_SECOND)
#define POLL_TICK (100 * VP_MS)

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

static struct vp_nvml_card *card_of(const struct vp_device *device)
{
    static struct vp_nvml_card cards[VP_MOST_DEVICES];
    static uint64_t sought;
    struct vp_nvml_card *card = &cards[device->facts.ordinal];
    if (has_nvml && !(sought & device->bit))
        vp_nvml_find(device->facts.uuid, card);
    sought |= device->bit;
    return card;
}

static bool read_untracked(struct vp_device *device)
{
    return vp_untracked_read(device, card_of(device), vp_oom_awaits_others(device),
                             vp_oom_note_others);
}

/* Returns whether the untracked bytes are still to be read. */
static bool poll_card(struct vp_device *device, bool is_due, bool has_missed_reading)
{
    struct vp_nvml_card *card = card_of(device);
    vp_lock(&device->lock);
    bool is_stale = is_due || has_missed_reading || vp_untracked_is_stale(device);
    vp_unlock(&device->lock);
    is_stale = is_stale && !read_untracked(device);
    if (is_due && card->handle) {
        double reading[VP_CARD_FIGURES];
        vp_nvml_read(card, reading);
        vp_lock(&device->lock);
        vp_meter_card(&device->meter, reading);
        vp_unlock(&device->lock);
    }
    return is_stale;
}

static void poll_cards(struct vp_worker *self)
{
    int64_t ticks_a_period = clamp(vp_settings.interval_ns, POLL_TICK, VP_SECOND) / POLL_TICK;
    int64_t ticks = 0;
    uint64_t unread = 0;
    has_nvml = has_nvml && vp_nvml_start();
    do {
        bool is_due = ticks++ % ticks_a_period == 0;
        uint64_t again = 0;
        VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
            if (!self->stopping && !vp_exiting && poll_card(device, is_due, unread & device->bit))
                again |= device->bit;
        }
        unread = again;
    } while (vp_worker_sleep_until(self, vp_clock_now() + POLL_TICK));
    VP_EACH_DEVICE (device, collects_at_exit ? VP_ALL_DEVICES : 0)
        read_untracked(device);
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
    has_nvml = vp_nvml_load();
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
