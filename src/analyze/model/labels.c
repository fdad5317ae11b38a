#include "analyze/model/labels.h"

#include "base/quantity.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define MINUTE 60
#define HOUR 3600
#define DAY 86400

static const struct vp_label unknown = {"-"};

__attribute__((format(printf, 1, 2))) static struct vp_label label(const char *format, ...)
{
    struct vp_label made;
    va_list args;
    va_start(args, format);
    vsnprintf(made.text, sizeof made.text, format, args);
    va_end(args);
    return made;
}

/* Decimals that leave three significant digits. */
static int places_for(double value)
{
    return (value < 99.95) + (value < 9.995);
}

struct vp_label vp_label_bytes(int64_t bytes)
{
    return bytes < 0 ? unknown : label("%s", vp_size_label((uint64_t)bytes).text);
}

struct vp_label vp_label_count(int64_t count)
{
    if (count < 1000)
        return count < 0 ? unknown : label("%" PRId64, count);
    return label("%s,%03d", vp_label_count(count / 1000).text, (int)(count % 1000));
}

struct vp_label vp_label_seconds(double seconds)
{
    if (!isfinite(seconds))
        return unknown;
    if (seconds == 0)
        return label("0 s");
    if (seconds < 0.9995)
        return label("%.*f ms", places_for(seconds * 1000), seconds * 1000);
    if (seconds < 2 * MINUTE)
        return label("%.*f s", places_for(seconds), seconds);
    if (seconds < HOUR)
        return label("%.0f min %02d s", floor(seconds / MINUTE), (int)fmod(seconds, MINUTE));
    if (seconds < DAY)
        return label("%.0f h %02d min", floor(seconds / HOUR), (int)fmod(seconds, HOUR) / MINUTE);
    return label("%.0f d %02d h", floor(seconds / DAY), (int)fmod(seconds, DAY) / HOUR);
}

struct vp_label vp_label_percent(double percent)
{
    if (!isfinite(percent))
        return unknown;
    if (percent > 0 && percent < 0.05)
        return label("<0.1%%");
    return percent >= 99.95 && percent < 100 ? label(">99.9%%") : label("%.1f%%", percent);
}

struct vp_label vp_label_rate(double gb_s)
{
    return isfinite(gb_s) ? label("%.*f GB/s", places_for(gb_s), gb_s) : unknown;
}

struct vp_label vp_label_cuda(int64_t version)
{
    return version <= 0 ? unknown
                        : label("%" PRId64 ".%d", version / 1000, (int)(version % 1000) / 10);
}
