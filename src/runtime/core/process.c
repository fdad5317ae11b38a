#include "runtime/core/process.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static struct vp_process_page unwiped_page;
static atomic_int driver_started_in; /* a PID */

struct vp_settings vp_settings;
_Atomic(struct vp_process_page *) vp_process_page = &unwiped_page;
VP_THREAD_LOCAL int vp_hook_depth;
atomic_bool vp_exiting;

static void warn_of_setting(void *self, const char *complaint)
{
    (void)self;
    vp_say("warning: %s; ignored", complaint);
}

static void stop_watching(void)
{
    vp_process_page->is_watched = false;
}

/* A raw clone runs no fork handlers, but the kernel wipes this page for any child. */
static void move_to_wiped_page(void)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return;
    madvise(page, size, MADV_WIPEONFORK);
    vp_process_page = page;
}

static void start(void)
{
    int saved_errno = errno;
    vp_settings_read(environ, warn_of_setting, NULL, &vp_settings);
    if (!vp_settings.disable) {
        move_to_wiped_page();
        pthread_atfork(NULL, NULL, stop_watching);
    }
    errno = saved_errno;
}

bool vp_process_enabled(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return !vp_settings.disable;
}

bool vp_process_watch(void)
{
    int starter = driver_started_in;
    if (!vp_process_enabled() || (starter && starter != getpid()))
        return false;
    vp_process_page->is_watched = true;
    return true;
}

void vp_process_note_driver_started(void)
{
    int none = 0;
    atomic_compare_exchange_strong(&driver_started_in, &none, getpid());
}

bool vp_process_saw_driver_start(void)
{
    return driver_started_in != 0;
}

bool vp_process_is_original(void)
{
    return vp_process_page->is_watched && driver_started_in == getpid();
}
