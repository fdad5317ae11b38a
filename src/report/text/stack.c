#include "report/text/stack.h"

#include "base/text.h"

#define INNER_FRAMES 4
#define FRAMES_FROM_THE_PLACE 3
#define STACK_INDENT 8

/* A long frame loses its middle: its start names the function, and its end the file and line. */
static void print_frame(const struct vp_page *page, const char *frame)
{
    size_t length = strlen(frame), room = VP_PAGE_WIDTH - STACK_INDENT;
    if (page->in_full || length <= room) {
        vp_page_text(page, STACK_INDENT, "%s", frame);
        return;
    }
    size_t head = vp_min(strcspn(frame, "(") + 1, room / 2), tail = length - (room - head - 3);
    while (head && (frame[head] & 0xc0) == 0x80)
        head--;
    while ((frame[tail] & 0xc0) == 0x80)
        tail++;
    vp_page_text(page, STACK_INDENT, "%.*s...%s", (int)head, frame, frame + tail);
}

/* The frames around the place, without the framework beneath it. */
static void print_native(const struct vp_page *page, const struct vp_stack *stack)
{
    size_t first = page->in_full || stack->where_index <= INNER_FRAMES ? 0 : stack->where_index - 1;
    size_t end = page->in_full
                     ? stack->count
                     : vp_min(stack->count, vp_max(stack->where_index, 1) + FRAMES_FROM_THE_PLACE);
    if (first)
        vp_page_text(page, STACK_INDENT, "(%zu inner frames)", first);
    for (size_t at = first; at < end; at++)
        print_frame(page, stack->frames[at]);
    if (end < stack->count)
        vp_page_text(page, STACK_INDENT, "(%zu outer frame%s)", stack->count - end,
                     stack->count - end == 1 ? "" : "s");
}

static void print_python(const struct vp_page *page, const struct vp_stack *stack)
{
    /* A library that calls the driver itself is told by its function; a framework is not. */
    if (!stack->cache && !stack->node && stack->roles[0] == VP_FRAME_NATIVE)
        print_frame(page, stack->frames[0]);
    if (stack->node)
        vp_page_text(page, STACK_INDENT, "%s, in the backward pass", stack->node);
    if (stack->inner)
        print_frame(page, stack->frames[stack->inner_index]);
    for (size_t at = stack->where_index, shown = 0; at < stack->count; at++) {
        if ((!shown || stack->roles[at] == VP_FRAME_USER) && shown++ < FRAMES_FROM_THE_PLACE)
            print_frame(page, stack->frames[at]);
    }
}

void vp_print_stack(const struct vp_page *page, const struct vp_stack *stack)
{
    if (!page->in_full && stack->roles && stack->roles[stack->where_index] >= VP_FRAME_LIBRARY)
        print_python(page, stack);
    else
        print_native(page, stack);
}

/* Every backward function that is written in Python runs as a PyNode. */
static bool tells_node(const struct vp_stack *stack)
{
    return stack->node && !(stack->inner && strcmp(stack->node, "PyNode") == 0);
}

struct vp_lines_label vp_label_lines(const struct vp_stack *stack)
{
    struct vp_lines_label label;
    struct vp_text text = vp_text_over(label.text, sizeof label.text);
    vp_text_add(&text, "%.250s", stack->where ? stack->where : "no stack");
    if (tells_node(stack))
        vp_text_add(&text, " > %.250s", stack->node);
    /* That one file has every operation, so the function says more than the line. */
    const char *frame = stack->inner ? stack->frames[stack->inner_index] : "";
    if (strstr(frame, "/torch/nn/functional.py:"))
        vp_text_add(&text, " > F.%.*s", (int)strcspn(frame, " "), frame);
    else if (stack->inner && stack->node && !tells_node(stack))
        vp_text_add(&text, " > backward > %.250s", stack->inner);
    else if (stack->inner)
        vp_text_add(&text, " > %.250s", stack->inner);
    return label;
}
