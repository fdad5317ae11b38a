/* The one list of a device's gauges. The ledger, the log, the trace and every report derive their
 * fields from it, so a new gauge needs a line here and the code that moves it. */
#ifndef VP_BASE_GAUGES_H
#define VP_BASE_GAUGES_H

/* Who moves a gauge. One of a framework's is unknown until a framework has been seen. */
enum vp_gauge_source {
    VP_FROM_DRIVER,
    VP_FROM_FRAMEWORK
};

/* X(name, source, help). Users see NAME_bytes. The trace stores gauges by their place in this list,
 * so add new ones at the end. */
/* clang-format off */
#define VP_GAUGES(X)                                                                               \
    X(live, VP_FROM_DRIVER, "Asked for and still held")                                            \
    X(owned, VP_FROM_DRIVER, "Physical memory that the process keeps alive")                       \
    X(mapped, VP_FROM_DRIVER, "Addresses with device memory behind them")                          \
    X(cached, VP_FROM_DRIVER, "Owned and idle in vrampool's pool")                                 \
    X(imported, VP_FROM_DRIVER, "Mapped here and owned elsewhere")                                 \
    X(driver_idle, VP_FROM_DRIVER, "Owned and idle in the driver's pools and graphs")              \
    X(pinned_host, VP_FROM_DRIVER, "Page-locked on the host")                                      \
    X(managed, VP_FROM_DRIVER, "Managed memory")                                                   \
    X(offloaded, VP_FROM_DRIVER, "Moved to the host by vrampool")                                  \
    X(tensor, VP_FROM_FRAMEWORK, "In PyTorch's tensors")                                           \
    X(framework_cached, VP_FROM_FRAMEWORK, "Reserved by PyTorch and not in a tensor")

/* X(name, source). The gauges whose highest value is kept, as peak_NAME_bytes. */
#define VP_PEAKS(X)                                                                                \
    X(live, VP_FROM_DRIVER) X(owned, VP_FROM_DRIVER) X(mapped, VP_FROM_DRIVER)                     \
    X(tensor, VP_FROM_FRAMEWORK)
/* clang-format on */

#endif
