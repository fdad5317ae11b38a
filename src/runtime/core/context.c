#include "runtime/core/context.h"

#include "runtime/core/guard.h"

#define GREEN_DRIVER 12040

atomic_int vp_living_contexts;

/* The primaries come first, by ordinal. */
static struct vp_context records[VP_MOST_CONTEXTS];
static struct vp_context_census censuses[VP_MOST_DEVICES];
static VP_THREAD_LOCAL struct vp_context *last;

struct vp_context *vp_primary_context(const struct vp_device *device)
{
    return &records[device->facts.ordinal];
}

const struct vp_context_census *vp_context_census(const struct vp_device *device)
{
    return &censuses[device->facts.ordinal];
}

static struct vp_context *new_record(int index, struct vp_device *device, enum vp_context_kind kind)
{
    records[index] =
        (struct vp_context){device, kind, index, .lifecycle = VP_LOCK_INIT(VP_RANK_CONTEXT)};
    return &records[index];
}

void vp_contexts_add_device(struct vp_device *device)
{
    new_record(device->facts.ordinal, device, VP_CONTEXT_PRIMARY);
}

static struct vp_context *find_record(CUcontext handle)
{
    if (last && last->handle == handle)
        return last;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        VP_EACH_CONTEXT (context, device) {
            if (context->handle == handle)
                return last = context;
        }
    }
    return NULL;
}

/* Under the device's lock. */
static void set_alive(struct vp_context *context, bool alive)
{
    if (atomic_exchange(&context->alive, alive) == alive)
        return;
    struct vp_context_census *census = &censuses[context->device->facts.ordinal];
    int change = alive ? 1 : -1;
    vp_living_contexts += change;
    census->count += context->kind == VP_CONTEXT_GREEN ? 0 : change;
    census->foreign_count += context->kind == VP_CONTEXT_FOREIGN ? change : 0;
    census->changes++;
    census->disable_reason = census->count > 1       ? "the device has several contexts"
                             : census->foreign_count ? "a context was made out of our sight"
                                                     : NULL;
    if (!census->past_disable_reason)
        census->past_disable_reason = census->disable_reason;
}

void vp_context_remove(struct vp_context *context)
{
    set_alive(context, false);
    context->green = NULL;
    context->is_ready = context->is_started = false;
}

static bool create_streams(struct vp_context *context)
{
    for (int which = 0; which < VP_OWN_STREAMS; which++) {
        if (vp_driver.cuStreamCreate(&context->streams[which], CU_STREAM_NON_BLOCKING))
            return false;
    }
    return true;
}

/* Our streams are made with the context, because later on that could wait for a running kernel. */
static void start(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    bool is_ours_to_start = !context->is_started && vp_context_get_locked(context);
    context->is_started |= is_ours_to_start;
    vp_unlock(&context->device->lock);
    if (!is_ours_to_start)
        return;

    struct vp_guard guard;
    if (vp_guard_enter(context, &guard)) {
        if (!vp_driver.cuCtxGetId(context->handle, &context->id) && create_streams(context)) {
            VP_NOTIFY(vp_on_context_start, context);
            context->is_ready = true;
        }
        vp_guard_leave(&guard);
    }
    if (!context->is_ready)
        vp_reuse_disable("the driver refused to make our streams");
    vp_context_put(context);
}

/* Under the device's lock. */
static struct vp_context *vacant_record(struct vp_device *device, enum vp_context_kind kind)
{
    static atomic_int used = VP_MOST_DEVICES;
    struct vp_context *context = vp_primary_context(device);
    if (kind == VP_CONTEXT_PRIMARY)
        return context;
    while (context->next) {
        context = context->next;
        if (context->kind == kind && !context->alive && !context->closing)
            return context;
    }
    int index = used < VP_MOST_CONTEXTS ? used++ : VP_MOST_CONTEXTS;
    if (index < VP_MOST_CONTEXTS)
        context->next = new_record(index, device, kind);
    return context->next;
}

/* Handle values recur, even before the end of their last context is booked. We hear of no end for
 * a foreign one, and the runtime can also make a primary current before it retains it. */
static void take_handle_from(struct vp_context *namesake, CUcontext handle)
{
    if (!atomic_compare_exchange_strong(&namesake->handle, &handle, NULL))
        return;
    vp_lock(&namesake->device->lock);
    if (namesake->kind == VP_CONTEXT_FOREIGN)
        set_alive(namesake, false);
    vp_unlock(&namesake->device->lock);
}

struct vp_context *vp_context_add(CUdevice ordinal, enum vp_context_kind kind, CUcontext handle)
{
    struct vp_device *device = vp_device_use(ordinal);
    if (!device)
        return NULL;
    struct vp_context *namesake = handle ? find_record(handle) : NULL;
    if (namesake && (kind != VP_CONTEXT_PRIMARY || namesake != vp_primary_context(device)))
        take_handle_from(namesake, handle);

    vp_lock(&device->lock);
    struct vp_context *context = vacant_record(device, kind);
    if (context) {
        context->references++;
        set_alive(context, true);
        if (handle)
            context->handle = handle;
    }
    vp_unlock(&device->lock);
    if (context) {
        start(context);
    } else {
        VP_WARN_ONCE("only %d contexts are watched at once", VP_MOST_CONTEXTS - VP_MOST_DEVICES);
        vp_reuse_disable("a context is beyond those that we can watch");
    }
    return context;
}

static struct vp_context *add_foreign(CUcontext handle)
{
    CUcontext popped;
    CUdevice ordinal;
    if (vp_driver.cuCtxPushCurrent_v2(handle) != CUDA_SUCCESS)
        return NULL;
    CUresult result = vp_driver.cuCtxGetDevice(&ordinal);
    vp_driver.cuCtxPopCurrent_v2(&popped);
    return result == CUDA_SUCCESS ? vp_context_add(ordinal, VP_CONTEXT_FOREIGN, handle) : NULL;
}

/* A primary context keeps its handle through a reset, and the runtime may start it again unseen. */
static bool revive(struct vp_context *context)
{
    unsigned flags;
    int active = 0;
    struct vp_device *device = context->device;
    if (context->kind == VP_CONTEXT_PRIMARY && !context->closing)
        vp_driver.cuDevicePrimaryCtxGetState(device->facts.ordinal, &flags, &active);
    if (!active)
        return false;
    vp_lock(&device->lock);
    set_alive(context, true);
    vp_unlock(&device->lock);
    start(context);
    return true;
}

struct vp_context *vp_context_find(CUcontext handle)
{
    struct vp_context *context = handle ? find_record(handle) : NULL;
    return context && (context->alive || revive(context)) ? context : NULL;
}

VP_APART static struct vp_context *find_or_adopt(CUcontext handle)
{
    struct vp_context *context = vp_context_find(handle);
    if (context || !handle)
        return context;
    /* The handle of a context that we saw end can stay current on other threads. */
    return find_record(handle) ? NULL : add_foreign(handle);
}

struct vp_context *vp_context_find_green(CUgreenCtx green)
{
    VP_EACH_DEVICE (device, green ? VP_ALL_DEVICES : 0) {
        VP_EACH_CONTEXT (context, device) {
            if (context->alive && context->green == green)
                return context;
        }
    }
    return NULL;
}

struct vp_context *vp_context_current(void)
{
    CUcontext handle;
    if (vp_driver.cuCtxGetCurrent(&handle) != CUDA_SUCCESS || !handle)
        return NULL;
    return VP_LIKELY(last && last->handle == handle && last->alive) ? last : find_or_adopt(handle);
}

struct vp_device *vp_recent_device(void)
{
    return last ? last->device : NULL;
}

struct vp_context *vp_context_of_stream(CUstream stream)
{
    CUcontext handle;
    CUgreenCtx green;
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return vp_context_current();
    if (vp_driver.cuStreamGetCtx(stream, &handle) == CUDA_SUCCESS)
        return find_or_adopt(handle);
    /* Some drivers answer for a green context's stream only this way. */
    if (vp_driver_has(VP_ID_cuStreamGetGreenCtx) && vp_driver_version >= GREEN_DRIVER &&
        vp_driver.cuStreamGetGreenCtx(stream, &green) == CUDA_SUCCESS)
        return vp_context_find_green(green);
    return NULL;
}

struct vp_context *vp_context_root(struct vp_context *context)
{
    bool is_green = context && context->kind == VP_CONTEXT_GREEN;
    return is_green ? vp_primary_context(context->device) : context;
}

uint64_t vp_context_generation(const struct vp_context *context)
{
    vp_lock(&context->device->lock);
    uint64_t generation = context->generation;
    vp_unlock(&context->device->lock);
    return generation;
}
