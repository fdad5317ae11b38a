/* cuDNN with no workspaces, unless VPSIM_WORKSPACE_BYTES asks for one. PyTorch's own convolutions
 * would unfold their inputs, and so take memory that a run on a GPU does not. */
#include "sim/libraries/library.h"
#include "sim/models.h"

#include <string.h>

#define MOST_DIMENSIONS 8

/* Newer than any release, because frameworks refuse one older than they were built for. But on a
 * Volta card PyTorch refuses any after 9.10, the last that ran there. */
static int minor_version(void)
{
    struct vpsim_model card;
    const char *name = getenv("VPSIM_MODEL");
    return name && vpsim_model_find(name, &card) && card.major == 7 && card.minor < 5 ? 10 : 99;
}

SIM_API(size_t, cudnnGetVersion, void)
{
    return 90000 + 100 * (size_t)minor_version();
}

SIM_API(int, cudnnGetProperty, int part, int *value)
{
    return SIM_STORE(value, part == 0 ? 9 : part == 1 ? minor_version() : 0);
}

SIM_API(size_t, cudnnGetCudartVersion, void)
{
    return 12000;
}

SIM_API(const char *, cudnnGetErrorString, int status)
{
    return status ? "the simulated cuDNN could not do this" : "CUDNN_STATUS_SUCCESS";
}

SIM_API(void, cudnnGetLastErrorString, char *message, size_t room)
{
    if (message && room)
        *message = '\0';
}

SIM_API(int, cudnnSetStream, struct sim_handle *handle, void *stream)
{
    return handle ? (handle->stream = stream, 0) : SIM_FAILED;
}

SIM_API(int, cudnnGetStream, const struct sim_handle *handle, void **stream)
{
    return handle ? SIM_STORE(stream, handle->stream) : SIM_FAILED;
}

/* cudnnConvolutionFwdAlgoPerf_t and its two likes. */
struct algorithm {
    int number, status;
    float milliseconds;
    size_t workspace_bytes;
    int is_deterministic, math_type, reserved[3];
};

static int offer(int room, int *count, struct algorithm *found)
{
    const char *setting = getenv("VPSIM_WORKSPACE_BYTES");
    struct algorithm frugal = {.number = 1, .is_deterministic = 1}, fastest = frugal;
    fastest.workspace_bytes = setting ? strtoull(setting, NULL, 10) : 0;
    if (room < 2 || !fastest.workspace_bytes)
        return room < 1 || SIM_STORE(found, frugal) || SIM_STORE(count, 1);
    return SIM_STORE(found, fastest) || SIM_STORE(found + 1, frugal) || SIM_STORE(count, 2);
}

#define ALGORITHMS(pass)                                                                           \
    SIM_API(int, cudnnGetConvolution##pass##Algorithm_v7, SIM_IGNORED(handle), SIM_IGNORED(a),     \
            SIM_IGNORED(b), SIM_IGNORED(convolution), SIM_IGNORED(c), int room, int *count,        \
            struct algorithm *found)                                                               \
    {                                                                                              \
        return offer(room, count, found);                                                          \
    }                                                                                              \
    SIM_API(int, cudnnFindConvolution##pass##AlgorithmEx, SIM_IGNORED(handle), SIM_IGNORED(a),     \
            SIM_IGNORED(a_data), SIM_IGNORED(b), SIM_IGNORED(b_data), SIM_IGNORED(convolution),    \
            SIM_IGNORED(c), SIM_IGNORED(c_data), int room, int *count, struct algorithm *found)    \
    {                                                                                              \
        return offer(room, count, found);                                                          \
    }

/* clang-format off */
ALGORITHMS(Forward)
ALGORITHMS(BackwardData)
ALGORITHMS(BackwardFilter)
/* clang-format on */

struct tensor {
    int type, rank;
    int sizes[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
};
_Static_assert(sizeof(struct tensor) <= SIM_DESCRIPTOR_BYTES, "it must fit a descriptor");

SIM_API(int, cudnnSetTensorNdDescriptor, struct tensor *tensor, int type, int rank,
        const int *sizes, const int *strides)
{
    if (!tensor || rank < 1 || rank > MOST_DIMENSIONS || !sizes || !strides)
        return SIM_FAILED;
    *tensor = (struct tensor){.type = type, .rank = rank};
    memcpy(tensor->sizes, sizes, (size_t)rank * sizeof *sizes);
    memcpy(tensor->strides, strides, (size_t)rank * sizeof *strides);
    return 0;
}

SIM_API(int, cudnnGetTensorNdDescriptor, const struct tensor *tensor, int room, int *type,
        int *rank, int *sizes, int *strides)
{
    if (!tensor || !sizes || !strides)
        return SIM_FAILED;
    for (int at = 0; at < room && at < tensor->rank; at++) {
        sizes[at] = tensor->sizes[at];
        strides[at] = tensor->strides[at];
    }
    return SIM_STORE(type, tensor->type) || SIM_STORE(rank, tensor->rank);
}

/* Frameworks keep a recurrent network's weights where cuDNN says, so it needs a layout: for each
 * layer and direction the input matrices, the recurrent ones, the projection, then the biases. */
struct network {
    int gates, directions, layers, type;
    int input, hidden, output;
};

SIM_API(int, cudnnSetRNNDescriptor_v8, struct network *network, int algorithm SIM_UNUSED, int cell,
        int bias SIM_UNUSED, int bidirectional, int input_mode SIM_UNUSED, int type,
        int precision SIM_UNUSED, int math SIM_UNUSED, int input, int hidden, int projection,
        int layers)
{
    int gates = cell == 2 ? 4 : cell == 3 ? 3 : 1; /* LSTM, GRU, plain */
    struct network described = {gates,  bidirectional ? 2 : 1,           layers, type, input,
                                hidden, projection ? projection : hidden};
    return SIM_STORE(network, described);
}

static size_t element_bytes(int type)
{
    return type == 0 ? 4 : type == 1 ? 8 : 2; /* float, double, the two halves */
}

struct matrix {
    int rows, columns;
};

static struct matrix matrix_of(const struct network *network, int layer, int id)
{
    int input =
        layer < network->directions ? network->input : network->output * network->directions;
    if (id < 2 * network->gates)
        return (struct matrix){network->hidden, id < network->gates ? input : network->output};
    return (struct matrix){network->output == network->hidden ? 0 : network->output,
                           network->hidden};
}

/* In elements. The id after the projection's gives the start of the biases. */
static size_t matrix_offset(const struct network *network, int layer, int id)
{
    int ids = 2 * network->gates + 1;
    size_t offset = (size_t)layer * (size_t)(2 * network->gates) * (size_t)network->hidden;
    for (int before = 0; before < layer * ids + id; before++) {
        struct matrix matrix = matrix_of(network, before / ids, before % ids);
        offset += (size_t)matrix.rows * (size_t)matrix.columns;
    }
    return offset;
}

SIM_API(int, cudnnGetRNNWeightSpaceSize, SIM_IGNORED(handle), const struct network *network,
        size_t *bytes)
{
    return !network ||
           SIM_STORE(bytes, matrix_offset(network, network->layers * network->directions, 0) *
                                element_bytes(network->type));
}

static void describe(struct tensor *tensor, int type, struct matrix matrix)
{
    if (tensor)
        *tensor = (struct tensor){type,
                                  3,
                                  {1, matrix.rows, matrix.columns},
                                  {matrix.rows * matrix.columns, matrix.columns, 1}};
}

SIM_API(int, cudnnGetRNNWeightParams, SIM_IGNORED(handle), const struct network *network, int layer,
        size_t bytes SIM_UNUSED, char *weights, int id, struct tensor *matrix_shape, void **matrix,
        struct tensor *bias_shape, void **bias)
{
    if (!network || id < 0 || id > 2 * network->gates)
        return SIM_FAILED;
    size_t unit = element_bytes(network->type);
    size_t biases = matrix_offset(network, layer, 2 * network->gates + 1);
    describe(matrix_shape, network->type, matrix_of(network, layer, id));
    describe(bias_shape, network->type, (struct matrix){network->hidden, 1});
    if (matrix)
        *matrix = weights + unit * matrix_offset(network, layer, id);
    if (bias)
        *bias = id < 2 * network->gates ? weights + unit * (biases + (size_t)id * network->hidden)
                                        : NULL;
    return 0;
}
