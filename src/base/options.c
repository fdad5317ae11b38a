#include "base/options.h"

#include "base/clock.h"
#include "base/quantity.h"

#include <inttypes.h>
#include <string.h>

#define PREFIX "VRAMPOOL_"
#define SPACES " \t\n\v\f\r"
#define MOST_SHOWN_BYTES 80
#define LONGEST_TIME (INT64_C(10000) * 3600 * VP_SECOND)

struct vp_option_type {
    bool (*parse)(const struct vp_option *option, const char *value, void *field);
    void (*json)(const struct vp_option *option, const void *field, struct vp_text *out);
    const char *forms; /* NULL: the option's argument lists them */
    int64_t bound;     /* the least time or size, or the room for text */
};

/* Copies out a choice's nth word. */
static bool nth_word(const struct vp_option *option, int index, char word[static 16])
{
    const char *rest = option->argument;
    for (; index > 0 && rest; index--)
        rest = strchr(rest + 1, '|');
    if (!rest)
        return false;
    rest += *rest == '|';
    struct vp_text text = vp_text_over(word, 16);
    vp_text_add(&text, "%.*s", (int)strcspn(rest, "|"), rest);
    return true;
}

static bool parse_choice(const struct vp_option *option, const char *value, void *field)
{
    char word[16];
    for (int index = 0; nth_word(option, index, word); index++) {
        if (vp_is_word(value, word)) {
            *(int *)field = index;
            return true;
        }
    }
    return false;
}

static void choice_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    char word[16] = "";
    nth_word(option, *(const int *)field, word);
    vp_text_json_string(out, word, sizeof word);
}

static bool parse_switch(const struct vp_option *option, const char *value, void *field)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    (void)option;
    for (int i = 0; i < (int)(sizeof words / sizeof *words); i++) {
        if (vp_is_word(value, words[i])) {
            *(int *)field = i % 2;
            return true;
        }
    }
    return false;
}

static void switch_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    (void)option;
    vp_text_add(out, "%s", *(const int *)field ? "true" : "false");
}

static bool parse_size(const struct vp_option *option, const char *value, void *field)
{
    uint64_t bytes;
    if (!vp_parse_size(value, &bytes) || bytes < (uint64_t)option->type->bound)
        return false;
    *(uint64_t *)field = bytes;
    return true;
}

static bool parse_cache(const struct vp_option *option, const char *value, void *field)
{
    if (!vp_is_word(value, "auto"))
        return parse_size(option, value, field);
    *(uint64_t *)field = VP_CACHE_AUTO;
    return true;
}

static void size_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    (void)option;
    uint64_t bytes = *(const uint64_t *)field;
    if (bytes == VP_CACHE_AUTO)
        vp_text_add(out, "\"auto\"");
    else
        vp_text_add(out, "%" PRIu64, bytes);
}

static bool parse_limit(const struct vp_option *option, const char *value, void *field)
{
    (void)option;
    return vp_limits_parse(value, field);
}

static void limit_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    (void)option;
    vp_limits_json(field, out);
}

static bool parse_time(const struct vp_option *option, const char *value, void *field)
{
    int64_t ns;
    if (!vp_parse_time(value, &ns) || ns < option->type->bound || ns > LONGEST_TIME)
        return false;
    *(int64_t *)field = ns;
    return true;
}

static void time_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    (void)option;
    vp_text_decimal(out, (double)*(const int64_t *)field / VP_SECOND, 9);
}

static bool parse_text(const struct vp_option *option, const char *value, void *field)
{
    value += strspn(value, SPACES);
    size_t length = strlen(value);
    while (length && strchr(SPACES, value[length - 1]))
        length--;
    if (length >= (size_t)option->type->bound)
        return false;
    memcpy(field, value, length);
    ((char *)field)[length] = '\0';
    return true;
}

static void text_json(const struct vp_option *option, const void *field, struct vp_text *out)
{
    vp_text_json_string(out, field, (size_t)option->type->bound);
}

#define FIELD(name) offsetof(struct vp_settings, name)
#define ROOM(name) sizeof((struct vp_settings *)0)->name

static const struct vp_option_type choice_type = {parse_choice, choice_json, NULL, 0};
static const struct vp_option_type switch_type = {parse_switch, switch_json, "0 or 1", 0};
static const struct vp_option_type cache_type = {
    parse_cache, size_json, "auto, or a size such as 512M, 8G, 1.5 GiB or a number of bytes", 0};
static const struct vp_option_type size_type = {
    parse_size, size_json, "a size such as 512M, 8G, 1.5 GiB or a number of bytes", 0};
static const struct vp_option_type disk_type = {
    parse_size, size_json, "a size from 1M up, such as 256M, 8G or 1.5 GiB", VP_MIB};
static const struct vp_option_type limit_type = {
    parse_limit, limit_json,
    "none, a size above 0 such as 512M, 8G or 1.5 GiB, a share up to 100% such as 50%, "
    "or one for each device such as 0=8G,1=50%",
    0};
static const struct vp_option_type decay_type = {
    parse_time, time_json, "a time from 0 to 10000h, such as 500ms, 1.5s, 2m or 1h", 0};
static const struct vp_option_type interval_type = {
    parse_time, time_json, "a time from 1ms to 10000h, such as 500ms, 1.5s, 2m or 1h", VP_MS};
static const struct vp_option_type path_type = {parse_text, text_json,
                                                "a path of at most 3071 bytes", ROOM(dir)};
static const struct vp_option_type name_type = {parse_text, text_json, "text of at most 255 bytes",
                                                ROOM(run_id)};

/* A choice lists its words in the order of its enum. */
const struct vp_option vp_options[] = {
    {PREFIX "POOL", "pool", VP_POOL_CHOICES, "cache",
     "the pool behind cuMemAlloc; off only accounts and logs", &choice_type, FIELD(pool)},
    {PREFIX "FREE", "free", "wait|deferred", "wait",
     "a free waits for the device as the driver's does, or returns at once", &choice_type,
     FIELD(free_mode)},
    {PREFIX "CACHE", "cache", "auto|SIZE", "auto", "most idle bytes kept on each device",
     &cache_type, FIELD(cache_bytes)},
    {PREFIX "DECAY", "decay", "TIME", "1s", "idle memory goes back to the driver after this long",
     &decay_type, FIELD(decay_ns)},
    {PREFIX "FILL", "fill", "auto|zero|none", "auto",
     "which reused blocks are cleared: those above 1 MiB, all, or none", &choice_type, FIELD(fill)},
    {PREFIX "RETAIN", "retain", "SIZE", "0",
     "most bytes of released cuMemCreate handles kept for reuse on each device", &size_type,
     FIELD(retain_bytes)},
    {PREFIX "LIMIT", "limit", "LIMIT", "none",
     "most bytes owned on each device: 8G, 50%, or by device, 0=8G,1=50%", &limit_type,
     FIELD(limits)},
    {PREFIX "DIR", "dir", "FOLDER", "vrampool-logs", "where logs go; made on first CUDA use",
     &path_type, FIELD(dir)},
    {PREFIX "INTERVAL", "interval", "TIME", "1s", "time between samples", &interval_type,
     FIELD(interval_ns)},
    {PREFIX "TIMING", "timing", "off|copies|all", "copies",
     "what device events time: nothing, copies and memsets from 1 MiB, or all work", &choice_type,
     FIELD(timing)},
    {PREFIX "TRACE", "trace", "off|events|stacks", "stacks",
     "what the trace holds: nothing, each memory event, or who made it too", &choice_type,
     FIELD(trace)},
    {PREFIX "TENSORS", "tensors", "on|off", "on", "off does not look inside PyTorch's cache",
     &switch_type, FIELD(tensors)},
    {PREFIX "NVML", "nvml", "on|off", "on",
     "off never opens NVML, so the whole card's figures are null", &switch_type, FIELD(nvml)},
    {PREFIX "DISK", "disk", "SIZE", "256M",
     "most bytes of log and trace that a process keeps; old detail goes first", &disk_type,
     FIELD(disk_bytes)},
    {PREFIX "RUN_ID", "run-id", "NAME", "", "groups the processes of one job", &name_type,
     FIELD(run_id)},
    {PREFIX "DISABLE", "disable", "0|1", "0", "1 only forwards: no pool, ledger, thread or file",
     &switch_type, FIELD(disable)},
    {PREFIX "VERBOSITY", "verbosity", "quiet|summary|debug", "summary",
     "standard error gets warnings only, a few lines at exit too, or details too", &choice_type,
     FIELD(verbosity)},
    {0},
};

void vp_settings_defaults(struct vp_settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (const struct vp_option *option = vp_options; option->name; option++)
        option->type->parse(option, option->fallback, (char *)settings + option->offset);
}

bool vp_option_set(const struct vp_option *option, const char *value, struct vp_settings *settings,
                   struct vp_text *complaint)
{
    const char *chosen = vp_is_word(value, "") ? option->fallback : value;
    if (option->type->parse(option, chosen, (char *)settings + option->offset))
        return true;

    vp_text_add(complaint, "cannot read %s=\"", option->name);
    vp_text_printable(complaint, value, MOST_SHOWN_BYTES);
    vp_text_add(complaint, "\": expected %s", option->type->forms ? option->type->forms : "one of");
    char word[16];
    for (int index = 0; !option->type->forms && nth_word(option, index, word); index++)
        vp_text_add(complaint, "%s %s", index ? "," : "", word);
    return false;
}

void vp_option_json(const struct vp_option *option, const struct vp_settings *settings,
                    struct vp_text *out)
{
    option->type->json(option, (const char *)settings + option->offset, out);
}

static bool read_entry(const char *entry, struct vp_settings *settings, struct vp_text *complaint)
{
    size_t length = strcspn(entry, "=");
    const char *value = entry + length + (entry[length] == '=');
    for (const struct vp_option *option = vp_options; option->name; option++) {
        if (strlen(option->name) == length && strncmp(option->name, entry, length) == 0)
            return vp_option_set(option, value, settings, complaint);
    }
    if (vp_is_word(value, ""))
        return true;

    vp_text_add(complaint, "unknown setting ");
    vp_text_printable(complaint, entry, MOST_SHOWN_BYTES);
    vp_text_add(complaint, ": expected one of");
    for (const struct vp_option *option = vp_options; option->name; option++)
        vp_text_add(complaint, "%s %s", option == vp_options ? "" : ",", option->name);
    return false;
}

int vp_settings_read(char *const *environment, vp_complain_fn *complain, void *self,
                     struct vp_settings *settings)
{
    int complaints = 0;
    vp_settings_defaults(settings);
    for (; environment && *environment; environment++) {
        char buffer[1024];
        struct vp_text complaint = vp_text_over(buffer, sizeof buffer);
        if (strncmp(*environment, PREFIX, strlen(PREFIX)) == 0 &&
            !read_entry(*environment, settings, &complaint)) {
            complain(self, buffer);
            complaints++;
        }
    }
    return complaints;
}
