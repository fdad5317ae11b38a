#include "cli/run/launch.h"

#include "base/quantity.h"
#include "base/sanitizer.h"
#include "cli/common/command.h"
#include "cli/common/scratch.h"
#include "layout.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libvrampool.so"

/* A file that ships with the command. Its folders are relative to the command's own. */
struct part {
    const char *file;
    const char *built;
    const char *installed;
    const char *special; /* what the loader splits on or expands in the variable that names it */
};

static const struct part library = {LIBRARY, "../preload", VP_BIN_TO_LIB, " :$"};
static const struct part simulator = {"libcuda.so.1", "../sim", VP_BIN_TO_LIB "/vrampool/sim",
                                      " :;$"};
static const struct part guard = {"libvrampool-guard.so", "../sim/guard",
                                  VP_BIN_TO_LIB "/vrampool/sim/guard", " :$"};

/* Preloaded, since a framework's DT_RPATH beats LD_LIBRARY_PATH. Symbol versions keep the two
 * majors apart. */
static const char *const stub_libraries[] = {
    "libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libnvrtc.so.13",
    "libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libnvrtc.so.12",
    "libcudnn.so.9",   "libnccl.so.2"};

static const char *const pytorch_settings[][2] = {
    /* The stub for cuDNN lacks the graph API. */
    {"TORCH_CUDNN_V8_API_DISABLED", "1"},
    {"TORCH_CUDNN_SDPA_DEPRIORITIZED", "1"},
    /* Kernels without code must not reach the user's cache. */
    {"USE_PYTORCH_KERNEL_CACHE", "0"},
};

static bool holds(const char *home, const char *relative, const char *file,
                  char folder[static PATH_MAX])
{
    char candidate[PATH_MAX];
    struct vp_text path = vp_text_over(candidate, sizeof candidate);
    vp_text_add(&path, "%s/%s", home, relative);
    if (path.overflowed || !realpath(candidate, folder))
        return false;
    vp_text_add(&path, "/%s", file);
    return !path.overflowed && access(candidate, R_OK) == 0;
}

/* The part's folder, by a name that the loader can take. */
static bool locate(const struct part *part, char folder[static PATH_MAX])
{
    char home[PATH_MAX];
    if (!realpath("/proc/self/exe", home)) {
        vp_tell("cannot find my own path through /proc/self/exe: %s", strerror(errno));
        return false;
    }
    *strrchr(home, '/') = '\0';
    if (!holds(home, part->installed, part->file, folder) &&
        !holds(home, part->built, part->file, folder)) {
        vp_tell("cannot find %s in %s/%s. Install vrampool again, or move bin and lib together.",
                part->file, home, part->installed);
        return false;
    }
    if (!strpbrk(folder, part->special))
        return true;

    char real[PATH_MAX];
    memcpy(real, folder, strlen(folder) + 1);
    if (!vp_scratch_alias(real, folder))
        return false;
    if (!strpbrk(folder, part->special))
        return true;
    vp_tell("the loader cannot take %s, whose name holds one of \"%s\". Move vrampool, or set "
            "TMPDIR to a plainly named folder.",
            real, part->special);
    return false;
}

const char *vp_launch_getenv(const char *name)
{
    const char *value = getenv(name);
    return value && !vp_is_word(value, "") ? value : NULL;
}

bool vp_launch_setenv(const char *name, const char *format, ...)
{
    char *value;
    va_list args;
    va_start(args, format);
    if (vasprintf(&value, format, args) < 0)
        value = NULL;
    va_end(args);
    bool done = value && setenv(name, value, 1) == 0;
    if (!done)
        vp_tell("cannot set %s: %s", name, strerror(errno));
    free(value);
    return done;
}

static void complain(void *self, const char *complaint)
{
    (void)self;
    vp_tell("%s", complaint);
}

bool vp_launch_read_settings(struct vp_settings *settings)
{
    return vp_settings_read(environ, complain, NULL, settings) == 0;
}

/* Any copy counts: two would each pool and count the other's calls. */
static bool lists_library(const char *list)
{
    while (*list) {
        size_t length = strcspn(list, " :");
        const char *slash = memrchr(list, '/', length);
        const char *name = slash ? slash + 1 : list;
        if (name + strlen(LIBRARY) == list + length && strncmp(name, LIBRARY, strlen(LIBRARY)) == 0)
            return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

static bool add_preload(const char *folder, const char *file)
{
    const char *others = vp_launch_getenv("LD_PRELOAD");
    return vp_launch_setenv("LD_PRELOAD", "%s%s%s/%s", others ? others : "", others ? ":" : "",
                            folder, file);
}

/* The user's own options come later, and so win. */
static bool admit_sanitizer(void)
{
    const char *others = vp_launch_getenv("ASAN_OPTIONS");
    return (others && strstr(others, VP_ASAN_OPTIONS)) ||
           vp_launch_setenv("ASAN_OPTIONS", VP_ASAN_OPTIONS "%s%s", others ? ":" : "",
                            others ? others : "");
}

bool vp_launch_preload(void)
{
    const char *others = vp_launch_getenv("LD_PRELOAD");
    char folder[PATH_MAX];
    return admit_sanitizer() && ((others && lists_library(others)) ||
                                 (locate(&library, folder) && add_preload(folder, LIBRARY)));
}

bool vp_launch_print_library(void)
{
    char folder[PATH_MAX];
    if (!locate(&library, folder))
        return false;
    printf("%s/" LIBRARY "\n", folder);
    return true;
}

static bool add_stub_libraries(const char *folder)
{
    bool done = true;
    for (size_t at = 0; done && at < sizeof stub_libraries / sizeof *stub_libraries; at++)
        done = add_preload(folder, stub_libraries[at]);
    for (size_t at = 0; done && at < sizeof pytorch_settings / sizeof *pytorch_settings; at++)
        done = vp_launch_setenv(pytorch_settings[at][0], "%s", pytorch_settings[at][1]);
    return done;
}

bool vp_launch_simulate(const char *machine)
{
    const char *others = vp_launch_getenv("LD_LIBRARY_PATH");
    char folder[PATH_MAX];
    return locate(&simulator, folder) && add_stub_libraries(folder) &&
           vp_launch_setenv("LD_LIBRARY_PATH", "%s%s%s", folder, others ? ":" : "",
                            others ? others : "") &&
           (vp_launch_getenv("VPSIM_MACHINE") || vp_launch_setenv("VPSIM_MACHINE", "%s", machine));
}

bool vp_launch_guard(void)
{
    char folder[PATH_MAX];
    return locate(&guard, folder) && add_preload(folder, guard.file);
}
