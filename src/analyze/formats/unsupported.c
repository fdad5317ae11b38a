#include "analyze/formats/unsupported.h"

#include <ctype.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define TAR_MAGIC_OFFSET 257

#define COMPRESSED(name, tool)                                                                     \
    "the file is compressed with " name ". Unpack it, or pipe it from " tool                       \
    " and give - as its name"
#define NOT_READ(what) "this is " what ", which vrampool does not read. "
#define RUN_IT "Start the program with 'vrampool run -- PROGRAM'"
#define SNAPSHOT_IT                                                                                \
    RUN_IT ", or call torch.cuda.memory._record_memory_history() before the work and "             \
           "torch.cuda.memory._dump_snapshot(FILE) after it"
#define DUMP_IT                                                                                    \
    "Run the program with XLA_FLAGS=\"--xla_dump_to=DIR --xla_dump_hlo_as_proto\", and give the "  \
    "*after_optimizations.hlo.pb in DIR"
#define XLA_TEXT NOT_READ("one of XLA's text dumps") DUMP_IT
#define PYTORCH_TRACE NOT_READ("a trace of PyTorch's profiler") SNAPSHOT_IT
#define NVIDIA_SMI NOT_READ("the output of nvidia-smi") RUN_IT

/* A file matches if it begins with `start`, after any blanks, and has `word` somewhere. */
static const struct signature {
    const char *start, *word, *message;
} signatures[] = {
    {"\x28\xb5\x2f\xfd", "", COMPRESSED("zstd", "zstdcat")},
    {"\3757zXZ", "", COMPRESSED("xz", "xzcat")},
    {"BZh", "1AY&SY", COMPRESSED("bzip2", "bzcat")},
    {"\x1f\x8b", "", "the file is compressed with gzip twice. Unpack it once"},
    {"PK\x03\x04", "",
     "the file is a zip archive, as spreadsheets and PyTorch checkpoints also are. Unpack it, or "
     "save the sheet as CSV"},
    {"\xd0\xcf\x11\xe0", "",
     "the file is an Excel workbook or another Office file. Save it as CSV"},

    {"HloModule ", "", XLA_TEXT},
    {"BufferAssignment:", "", XLA_TEXT},
    {"BufferLiveRange", "", XLA_TEXT},
    {"HloLiveRange", "", XLA_TEXT},
    {"allocation 0:", "size ", XLA_TEXT},
    {"Total bytes used: ", "", XLA_TEXT},
    {"Memory Space: ", "Total bytes", XLA_TEXT},
    {"", "\nxla_dump_to: ", XLA_TEXT},
    {"hlo_module {", "", XLA_TEXT},
    {"module @", "func.func", XLA_TEXT},
    {"#loc", "module @", XLA_TEXT},

    {"{", "\"deviceProperties\"", PYTORCH_TRACE},
    {"{", "\"schemaVersion\"", PYTORCH_TRACE},
    {"{", "\"traceEvents\"",
     NOT_READ("a profiler's trace in Chrome's format") "Of a JAX or TensorFlow profile, give the "
                                                       "*.xplane.pb beside it. Else: " RUN_IT},
    {"{", "\"segment_type\"",
     NOT_READ("a PyTorch memory snapshot as JSON") "Save it as a pickle, with "
                                                   "torch.cuda.memory._dump_snapshot(FILE)"},
    {"<", "MemoryViz.js",
     NOT_READ("a page of PyTorch's memory viewer") "Give the pickle that it was made from"},
    {"|==", "PyTorch CUDA memory summary",
     NOT_READ("the text of torch.cuda.memory_summary()") SNAPSHOT_IT},

    {"NVIDIA Tegra Profiler Report", "", NOT_READ("a report of Nsight Systems") RUN_IT},
    {"SQLite format 3", "",
     NOT_READ("an SQLite database, such as Nsight Systems and nvprof export") RUN_IT},
    {"", "| NVIDIA-SMI ", NVIDIA_SMI},
    {"", "memory.used [MiB]", NVIDIA_SMI},
};

static bool has_at(struct vp_content content, size_t offset, const char *text, size_t length)
{
    return content.length >= offset + length && memcmp(content.bytes + offset, text, length) == 0;
}

static bool has_word(struct vp_content content, const char *word)
{
    return memmem(content.bytes, content.length, word, strlen(word));
}

static const char *describe_binary(struct vp_content content)
{
    if (has_at(content, TAR_MAGIC_OFFSET, "ustar\0", 6) ||
        has_at(content, TAR_MAGIC_OFFSET, "ustar  \0", 8))
        return "the file is a tar archive. Unpack it, and give the folder or a file in it";
    if (has_at(content, 0, "NVR\0", 4))
        return NOT_READ("a report of Nsight Compute") RUN_IT;
    if (has_at(content, 1, "\0\0\0\0\0\0\0", 7) && has_word(content, "brain.Event:"))
        return NOT_READ("a TensorBoard event file") "Give a profile's *.xplane.pb, which lies "
                                                    "under plugins/profile";
    /* pprof opens with its two sample types, where a buffer of XLA's would have a location. */
    if (has_at(content, 0, "\x0a\x04\x08", 3) && has_at(content, 6, "\x0a\x04\x08", 3) &&
        has_word(content, "allocations"))
        return NOT_READ("a pprof profile, such as jax.profiler.save_device_memory_profile writes")
            DUMP_IT;
    return NULL;
}

const char *vp_unsupported_message(struct vp_content content)
{
    content.length = vp_min(content.length, VP_SIGNATURE_BYTES);
    const char *binary = describe_binary(content);
    /* A log of ours whose start is damaged may quote any of the words. */
    if (binary || has_word(content, "\"run_id\":"))
        return binary;
    size_t first = has_at(content, 0, UTF8_MARK, strlen(UTF8_MARK)) ? strlen(UTF8_MARK) : 0;
    while (first < content.length && isspace(content.bytes[first]))
        first++;
    for (size_t at = 0; at < sizeof signatures / sizeof *signatures; at++) {
        const struct signature *signature = &signatures[at];
        if (has_at(content, first, signature->start, strlen(signature->start)) &&
            has_word(content, signature->word))
            return signature->message;
    }
    return NULL;
}
