#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/service/control_request.h"

#include "base/control_protocol.h"
#include "base/quantity.h"
#include "runtime/core/device.h"
#include "runtime/service/sleep.h"
#include "runtime/service/trim.h"

#include <vrampool.h>

/* Far from overflowing a deadline. */
#define LONGEST_TIMEOUT (365 * 24 * 3600 * VP_SECOND)

static const char *word_for(int status)
{
    switch (status) {
    case VRAMPOOL_OK:
        return "ok";
    case VRAMPOOL_BUSY:
        return "busy";
    case VRAMPOOL_NO_MEMORY:
        return "no-memory";
    default:
        return "refused";
    }
}

/* Returns the verb, or NULL. */
static const char *parse(char *request, size_t length, int64_t *timeout_ns)
{
    static const char opening[] = VP_CONTROL_VERSION " ";
    char *end = memchr(request, '\n', length);
    if (!end)
        return NULL;
    *end = '\0';
    if (request + strlen(request) != end || strncmp(request, opening, sizeof opening - 1) != 0)
        return NULL;
    char *verb = request + sizeof opening - 1;
    char *space = strchr(verb, ' ');
    if (!space)
        return verb;
    *space = '\0';
    return vp_parse_time(space + 1, timeout_ns) ? verb : NULL;
}

const char *vp_control_perform(char *request, size_t length, struct vp_text *report)
{
    int64_t timeout_ns = VP_CONTROL_TIMEOUT;
    const char *verb = parse(request, length, &timeout_ns);
    timeout_ns = timeout_ns < LONGEST_TIMEOUT ? timeout_ns : LONGEST_TIMEOUT;
    if (verb && strcmp(verb, "trim") == 0)
        return word_for(vp_trim(VP_ALL_DEVICES, timeout_ns, report));
    if (verb && strcmp(verb, "sleep") == 0)
        return word_for(vp_sleep(timeout_ns, report));
    if (verb && strcmp(verb, "wake") == 0)
        return word_for(vp_wake(report));
    vp_text_add(report, "vrampool " VP_VERSION " expects the line \"" VP_CONTROL_VERSION
                        " trim|sleep|wake [TIME]\"\n");
    return "invalid";
}
