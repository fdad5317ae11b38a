#include "sim/settings.h"

#include "base/quantity.h"
#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void sim_say(const char *format, ...)
{
    char words[1024], line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);

    struct vp_text text = vp_text_over(line, sizeof line - 1);
    vp_text_add(&text, "vrampool simulator: ");
    vp_text_printable(&text, words, sizeof words);
    line[text.length] = '\n';
    while (write(STDERR_FILENO, line, text.length + 1) < 0 && errno == EINTR)
        continue;
}

bool sim_parse_int(const char *text, int least, int most, int *out)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        return false;
    *out = (int)value;
    return true;
}

static const char *given(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static bool refuse(const char *name, const char *expected)
{
    sim_say("cannot read %s=\"%.200s\": expected %s", name, getenv(name), expected);
    return false;
}

static bool read_int(const char *name, int least, int most, int *out)
{
    char expected[64];
    snprintf(expected, sizeof expected, "a number from %d to %d", least, most);
    const char *text = given(name);
    return !text || sim_parse_int(text, least, most, out) || refuse(name, expected);
}

static bool read_size(const char *name, uint64_t *out)
{
    const char *text = given(name);
    return !text || vp_parse_size(text, out) || refuse(name, "a size such as 300M");
}

static bool read_time(const char *name, int64_t *out)
{
    const char *text = given(name);
    return !text || vp_parse_time(text, out) || refuse(name, "a time such as 5ms");
}

static bool read_model(const char *name, struct vpsim_model *out)
{
    char expected[256];
    snprintf(expected, sizeof expected, "%s, or a size from 2M to 1T", vpsim_model_names());
    vpsim_model_find("h100", out);
    const char *text = given(name);
    return !text || vpsim_model_find(text, out) || refuse(name, expected);
}

static bool read_switch(const char *name, bool *out)
{
    const char *text = given(name);
    *out = !text || !vp_is_word(text, "off");
    return !text || !*out || vp_is_word(text, "on") || refuse(name, "on or off");
}

static bool read_folder(const char *name, char *out, size_t size)
{
    const char *text = given(name);
    if (!text)
        return true;
    char here[PATH_MAX];
    struct vp_text path = vp_text_over(out, size);
    if (*text != '/' && getcwd(here, sizeof here))
        vp_text_add(&path, "%s/", here);
    vp_text_add(&path, "%s", text);
    return !path.overflowed || refuse(name, "a shorter path");
}

bool sim_settings_read(struct sim_settings *out)
{
    *out = (struct sim_settings){.cards = 1, .driver_version = 13000};
    bool good = read_model("VPSIM_MODEL", &out->model);
    good &= read_int("VPSIM_DEVICES", 1, SIM_MOST_CARDS, &out->cards);
    good &= read_int("VPSIM_DRIVER_VERSION", 12000, 99990, &out->driver_version);
    good &= read_folder("VPSIM_MACHINE", out->machine, sizeof out->machine);
    good &= read_switch("VPSIM_NVML", &out->nvml);
    good &= read_time("VPSIM_LISTING_TIME", &out->listing_ns);
    good &= read_switch("VPSIM_VMM", &out->vmm);
    good &= read_switch("VPSIM_POOLS", &out->pools);
    good &= read_int("VPSIM_PID_OFFSET", 0, 1 << 30, &out->pid_offset);
    good &= read_size("VPSIM_CONTEXT_BYTES", &out->context_bytes);
    good &= read_size("VPSIM_CODE_BYTES", &out->code_bytes);
    const char *connections = given("CUDA_DEVICE_MAX_CONNECTIONS");
    out->one_connection = connections && strtol(connections, NULL, 10) == 1;
    return good;
}

void sim_card_uuid(int card, unsigned char out[SIM_UUID_BYTES])
{
    static const unsigned char stem[] = "....simulated...";
    for (int i = 0; i < SIM_UUID_BYTES; i++)
        out[i] = stem[i];
    /* CUDA_VISIBLE_DEVICES takes a prefix, so the first bytes differ too. */
    out[0] = out[SIM_UUID_BYTES - 1] = (unsigned char)(0xa0 + card);
}

int sim_card_bus(int card)
{
    return 0x10 + card;
}

struct sim_card_label sim_card_uuid_text(int card)
{
    unsigned char uuid[SIM_UUID_BYTES];
    sim_card_uuid(card, uuid);
    struct sim_card_label label;
    struct vp_text text = vp_text_over(label.text, sizeof label.text);
    vp_text_add(&text, "GPU");
    for (int i = 0; i < SIM_UUID_BYTES; i++) {
        bool opens_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        vp_text_add(&text, "%s%02x", opens_group ? "-" : "", uuid[i]);
    }
    return label;
}
