/* Who hears of each event, and who holds idle memory. Each list is in the order of the calls. */
#include "runtime/alloc/dummy_free.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/pointers.h"
#include "runtime/core/peers.h"
#include "runtime/pools/backend.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/pools/setup.h"
#include "runtime/service/log.h"
#include "runtime/service/oom.h"
#include "runtime/service/session.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/events.h"
#include "runtime/sync/idle.h"
#include "runtime/track/code_size.h"
#include "runtime/track/tensors.h"
#include "runtime/track/unpooled.h"
#include "runtime/track/untracked.h"
#include "runtime/work/timer.h"

const struct vp_reclaimer vp_reclaimers[] = {
    {VP_IDLE_HANDLES, vp_handle_cache_reclaim},
    {VP_IDLE_PENDING, vp_pending_reclaim}, /* into the pool, which then releases them */
    {VP_IDLE_POOL, vp_pool_reclaim},
    {VP_IDLE_DRIVER_POOLS, vp_driver_pools_reclaim},
    {0},
};

vp_device_listener *const vp_on_device_added[] = {
    vp_contexts_add_device,  vp_allocations_add_device, vp_pool_add_device,
    vp_untracked_add_device, vp_log_add_device,         NULL,
};

vp_device_listener *const vp_on_first_device[] = {vp_session_start, NULL};
vp_device_listener *const vp_on_growth[] = {vp_driver_pools_refresh, NULL};
vp_ledger_listener *const vp_on_ledger_change[] = {vp_limit_observe, vp_tensors_observe, NULL};
vp_request_listener *const vp_on_request_end[] = {vp_oom_note_request, NULL};

vp_context_listener *const vp_on_context_start[] = {vp_pool_set_up, NULL};
vp_context_listener *const vp_on_context_closing[] = {vp_session_close_context, NULL};
vp_context_listener *const vp_on_context_closed[] = {vp_timer_close_context, NULL};

vp_context_listener *const vp_on_context_end[] = {
    /* Its blocks leave the table, and only then can their records and their pages go. */
    vp_allocations_end_context,
    vp_pending_end_context,
    vp_pool_end_context,

    /* Peer access ends, and the pools' mappings follow. */
    vp_peers_end_context,
    vp_backend_end_context,

    vp_captures_end_context,
    vp_code_forget,
    vp_dummies_end_context,
    vp_events_end_context,
    vp_pointers_end_context,
    vp_submissions_end_context,
    vp_timer_end_context,
    vp_unpooled_end_context,
    vp_untracked_end_context,
    NULL,
};
