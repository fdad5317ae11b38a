#include "analyze/model/labels.h"
#include "base/text.h"
#include "cli/run/probe.h"
#include "report/report.h"
#include "report/text/page.h"

static const struct {
    const char *key, *words;
} verdicts[] = {
    {"ok", "ready"}, {"no_driver", "no driver"}, {"no_device", "no device"}, {"fault", "fault"}};

static const char *const check_names[VP_CHECKS] = {"context", "stream", "copy", "pool"};

static const char *check_result(const struct vp_probe_device *device, int check)
{
    if (check < device->checks_passed)
        return "ok";
    bool failed = check == device->checks_passed && device->outcome.verdict != VP_VERDICT_OK;
    return failed ? "failed" : "skipped";
}

static const char *yes_no(bool value)
{
    return value ? "yes" : "no";
}

static void print_device(const struct vp_page *page, int ordinal,
                         const struct vp_probe_device *device)
{
    vp_page_heading(page, false, "GPU %d: %s", ordinal, device->name);
    vp_page_entry(page, "UUID", "%s", device->uuid);
    vp_page_entry(page, "Memory", "%s", vp_label_bytes(device->total_bytes).text);
    vp_page_entry(page, "Capability", "%d.%d", device->major, device->minor);
    vp_page_entry(page, "Supports", "VMM %s, host VMM %s, memory pools %s", yes_no(device->vmm),
                  yes_no(device->host_vmm), yes_no(device->pools));
    char buffer[128];
    struct vp_text checks = vp_text_over(buffer, sizeof buffer);
    for (int check = 0; check < VP_CHECKS; check++)
        vp_text_add(&checks, "%s%s %s", check ? ", " : "", check_names[check],
                    check_result(device, check));
    vp_page_entry(page, "Checks", "%s", buffer);
    if (*device->pool_off_reason)
        vp_page_entry(page, "Pool", "keeps nothing here, since %s", device->pool_off_reason);
    if (device->outcome.verdict != VP_VERDICT_OK)
        vp_page_entry(page, "Problem", "%s", device->outcome.problem);
}

void vp_probe_print_text(const struct vp_probe *probe)
{
    struct vp_page page = vp_page_open(stdout);
    vp_page_text(&page, 0, "vrampool " VP_VERSION);
    if (*probe->driver_path) {
        vp_page_heading(&page, false, "Driver%s", probe->simulated ? " (simulated)" : "");
        vp_page_entry(&page, "Path", "%s", probe->driver_path);
        if (probe->cuda_version) {
            vp_page_entry(&page, "Version", "CUDA %s%s%s", vp_label_cuda(probe->cuda_version).text,
                          *probe->driver_release ? ", release " : "", probe->driver_release);
            vp_page_entry(&page, "NVML", "%s",
                          probe->nvml ? "present" : "not usable, so no whole-device figures");
        }
    }
    for (int i = 0; i < probe->device_count; i++)
        print_device(&page, i, &probe->devices[i]);

    const struct vp_outcome *outcome = &probe->outcome;
    vp_page_heading(&page, true, "Result: %s%s", verdicts[outcome->verdict].words,
                    probe->simulated ? " (simulated)" : "");
    if (outcome->verdict != VP_VERDICT_OK) {
        vp_page_entry(&page, "Problem", "%s", outcome->problem);
        vp_page_entry(&page, "What to try", "%s", outcome->advice);
    }
}

static json_t *device_json(int ordinal, const struct vp_probe_device *device)
{
    json_t *checks = json_object();
    for (int check = 0; check < VP_CHECKS; check++)
        json_object_set_new(checks, check_names[check], json_string(check_result(device, check)));
    return json_pack("{si so so sI so sb sb sb so so so}", "device", ordinal, "name",
                     vp_string_json(device->name), "uuid", vp_string_json(device->uuid),
                     "total_bytes", (json_int_t)device->total_bytes, "compute_capability",
                     json_sprintf("%d.%d", device->major, device->minor), "vmm", device->vmm,
                     "host_vmm", device->host_vmm, "memory_pools", device->pools, "checks", checks,
                     "pool_off_reason", vp_string_json(device->pool_off_reason), "problem",
                     vp_string_json(device->outcome.problem));
}

void vp_probe_print_json(const struct vp_probe *probe)
{
    json_t *driver = json_null();
    if (*probe->driver_path)
        driver =
            json_pack("{so so so sb sb}", "path", vp_string_json(probe->driver_path), "version",
                      vp_integer_json(probe->cuda_version ? probe->cuda_version : VP_UNKNOWN),
                      "release", vp_string_json(probe->driver_release), "nvml", probe->nvml,
                      "simulated", probe->simulated);
    json_t *devices = json_array();
    for (int i = 0; i < probe->device_count; i++)
        json_array_append_new(devices, device_json(i, &probe->devices[i]));
    vp_json_print(json_pack("{si ss so so so so}", "format", 1, "status",
                            verdicts[probe->outcome.verdict].key, "problem",
                            vp_string_json(probe->outcome.problem), "advice",
                            vp_string_json(probe->outcome.advice), "driver", driver, "devices",
                            devices),
                  stdout);
}
