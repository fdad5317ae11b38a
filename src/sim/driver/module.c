#include "sim/driver/module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_THREADS 1024
#define DEFAULT_SHARED_BYTES (48 * 1024)

/* A module; or with no context, a library. */
struct sim_module {
    struct sim_object object;
    struct sim_module *library; /* of which it is the instance in its context */
    struct sim_function *functions;
};

static void destroy(void *self)
{
    struct sim_module *module = self, *instance;
    for (size_t i = 0; (instance = sim_object_next(SIM_MODULE, &i));)
        if (instance->library == module)
            destroy(instance);
    struct sim_function *function = module->functions;
    HASH_CLEAR(hh, module->functions);
    for (struct sim_function *next; function; function = next) {
        next = function->hh.next;
        if (function->loaded)
            sim_device_give(module->object.context->device, sim_settings.code_bytes, false);
        sim_object_remove(&function->object);
        free(function);
    }
    sim_object_remove(&module->object);
    free(module);
}

static struct sim_module *new_module(struct sim_context *context)
{
    struct sim_module *module = sim_new(sizeof *module);
    module->object = (struct sim_object){.context = context, .destroy = destroy};
    sim_object_add(context ? SIM_MODULE : SIM_LIBRARY, &module->object);
    return module;
}

static struct sim_module *instance_of(struct sim_module *library, struct sim_context *context)
{
    struct sim_module *module;
    for (size_t i = 0; (module = sim_object_next(SIM_MODULE, &i));)
        if (module->library == library && module->object.context == context->home)
            return module;
    module = new_module(context->home);
    module->library = library;
    return module;
}

static struct sim_function *function_named(struct sim_module *module, const char *name)
{
    struct sim_function *function;
    HASH_FIND_STR(module->functions, name, function);
    if (function)
        return function;
    size_t size = strlen(name) + 1;
    function = sim_new(sizeof *function + size);
    memcpy(function->name, name, size);
    function->module = module;
    int *attributes = function->attributes;
    attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = MOST_THREADS;
    attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] = 32;
    attributes[CU_FUNC_ATTRIBUTE_PTX_VERSION] = attributes[CU_FUNC_ATTRIBUTE_BINARY_VERSION] =
        10 * sim_settings.model.major + sim_settings.model.minor;
    attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = DEFAULT_SHARED_BYTES;
    attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    sim_object_add(module->object.context ? SIM_FUNCTION : SIM_KERNEL, &function->object);
    HASH_ADD_STR(module->functions, name, function);
    return function;
}

static struct sim_function *function_for(void *handle, struct sim_context *context)
{
    const struct sim_function *kernel = sim_object_find(SIM_KERNEL, handle);
    return kernel && context ? function_named(instance_of(kernel->module, context), kernel->name)
                             : sim_object_find(SIM_FUNCTION, handle);
}

static CUresult load(struct sim_function *function)
{
    struct sim_device *device = function->module->object.context->device;
    if (!function->loaded)
        function->loaded = sim_device_take(device, sim_settings.code_bytes, false);
    return function->loaded ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* A CUfunction is loaded when the program gets it. Only a CUkernel waits for its first launch. */
static CUresult give_loaded(CUfunction *out, struct sim_function *function)
{
    CUresult result = out ? load(function) : CUDA_ERROR_INVALID_VALUE;
    return result ? result : SIM_ANSWER(out, function->object.handle);
}

CUresult sim_function_load(void *handle, struct sim_context *context, struct sim_function **out)
{
    struct sim_function *function = *out = function_for(handle, context);
    if (!function || function->module->object.context != context->home)
        return CUDA_ERROR_INVALID_HANDLE;
    return load(function);
}

CUresult sim_cuModuleLoadData(CUmodule *out, const void *image)
{
    return image ? SIM_ANSWER(out, new_module(sim_current()->home)->object.handle)
                 : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count,
                                CUjit_option *options, void **values)
{
    return count && (!options || !values) ? CUDA_ERROR_INVALID_VALUE
                                          : sim_cuModuleLoadData(out, image);
}

CUresult sim_cuModuleLoad(CUmodule *out, const char *path)
{
    return path && access(path, R_OK) ? CUDA_ERROR_FILE_NOT_FOUND : sim_cuModuleLoadData(out, path);
}

CUresult sim_cuLibraryLoadData(CUlibrary *out, const void *image, CUjit_option *jit_options,
                               void **jit_values, unsigned jit_count, CUlibraryOption *options,
                               void **values, unsigned count)
{
    if (!image || (jit_count && (!jit_options || !jit_values)) || (count && (!options || !values)))
        return CUDA_ERROR_INVALID_VALUE;
    return SIM_ANSWER(out, new_module(NULL)->object.handle);
}

CUresult sim_cuLibraryLoadFromFile(CUlibrary *out, const char *path, CUjit_option *jit_options,
                                   void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                   void **values, unsigned count)
{
    if (path && access(path, R_OK))
        return CUDA_ERROR_FILE_NOT_FOUND;
    return sim_cuLibraryLoadData(out, path, jit_options, jit_values, jit_count, options, values,
                                 count);
}

static CUresult unload(struct sim_module *module)
{
    if (!module || module->library)
        return module ? CUDA_ERROR_NOT_PERMITTED : CUDA_ERROR_INVALID_HANDLE;
    destroy(module);
    return CUDA_SUCCESS;
}

CUresult sim_cuModuleUnload(CUmodule handle)
{
    return unload(sim_object_find(SIM_MODULE, handle));
}

CUresult sim_cuLibraryUnload(CUlibrary handle)
{
    return unload(sim_object_find(SIM_LIBRARY, handle));
}

CUresult sim_cuModuleGetLoadingMode(CUmoduleLoadingMode *out)
{
    return SIM_ANSWER(out, CU_MODULE_LAZY_LOADING);
}

CUresult sim_cuModuleGetFunction(CUfunction *out, CUmodule handle, const char *name)
{
    struct sim_module *module = sim_object_find(SIM_MODULE, handle);
    if (!module || !name)
        return module ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    return give_loaded(out, function_named(module, name));
}

CUresult sim_cuLibraryGetKernel(CUkernel *out, CUlibrary handle, const char *name)
{
    struct sim_module *library = sim_object_find(SIM_LIBRARY, handle);
    if (!library || !name)
        return library ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    return SIM_ANSWER(out, function_named(library, name)->object.handle);
}

CUresult sim_cuLibraryGetModule(CUmodule *out, CUlibrary handle)
{
    struct sim_module *library = sim_object_find(SIM_LIBRARY, handle);
    return library ? SIM_ANSWER(out, instance_of(library, sim_current())->object.handle)
                   : CUDA_ERROR_INVALID_HANDLE;
}

CUresult sim_cuKernelGetFunction(CUfunction *out, CUkernel handle)
{
    return sim_object_find(SIM_KERNEL, handle)
               ? give_loaded(out, function_for(handle, sim_current()))
               : CUDA_ERROR_INVALID_HANDLE;
}

CUresult sim_cuFuncLoad(CUfunction handle)
{
    struct sim_function *function;
    return sim_function_load(handle, sim_current(), &function);
}

CUresult sim_cuFuncIsLoaded(CUfunctionLoadingState *out, CUfunction handle)
{
    const struct sim_function *function = sim_object_find(SIM_FUNCTION, handle);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    return SIM_ANSWER(out, function->loaded ? CU_FUNCTION_LOADING_STATE_LOADED
                                            : CU_FUNCTION_LOADING_STATE_UNLOADED);
}

CUresult sim_cuFuncGetModule(CUmodule *out, CUfunction handle)
{
    const struct sim_function *function = sim_object_find(SIM_FUNCTION, handle);
    return function ? SIM_ANSWER(out, function->module->object.handle) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult sim_cuFuncGetName(const char **out, CUfunction handle)
{
    const struct sim_function *function = sim_object_find(SIM_FUNCTION, handle);
    return function ? SIM_ANSWER(out, function->name) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuKernelGetName(const char **out, CUkernel handle)
{
    const struct sim_function *kernel = sim_object_find(SIM_KERNEL, handle);
    return kernel ? SIM_ANSWER(out, kernel->name) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult get_attribute(int *out, CUfunction_attribute attribute,
                              const struct sim_function *function)
{
    if (!function || (unsigned)attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return function ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    return SIM_ANSWER(out, function->attributes[attribute]);
}

static CUresult set_attribute(struct sim_function *function, CUfunction_attribute attribute,
                              int value)
{
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute < CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    function->attributes[attribute] = value;
    return CUDA_SUCCESS;
}

CUresult sim_cuFuncGetAttribute(int *out, CUfunction_attribute attribute, CUfunction handle)
{
    return get_attribute(out, attribute, sim_object_find(SIM_FUNCTION, handle));
}

CUresult sim_cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    return set_attribute(sim_object_find(SIM_FUNCTION, handle), attribute, value);
}

CUresult sim_cuKernelGetAttribute(int *out, CUfunction_attribute attribute, CUkernel handle,
                                  CUdevice device)
{
    return sim_device(device) ? get_attribute(out, attribute, sim_object_find(SIM_KERNEL, handle))
                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                                  CUdevice device)
{
    return sim_device(device) ? set_attribute(sim_object_find(SIM_KERNEL, handle), attribute, value)
                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config)
{
    if (!sim_object_find(SIM_FUNCTION, handle))
        return CUDA_ERROR_INVALID_HANDLE;
    return (unsigned)config <= CU_FUNC_CACHE_PREFER_EQUAL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static int device_limit(CUdevice_attribute attribute)
{
    int value = 0;
    sim_cuDeviceGetAttribute(&value, attribute, sim_current()->device->ordinal);
    return value;
}

CUresult sim_cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *out, CUfunction handle,
                                                                  int threads, size_t shared_bytes,
                                                                  unsigned flags)
{
    if (!function_for(handle, sim_current()))
        return CUDA_ERROR_INVALID_HANDLE;
    if (threads < 1 || flags > CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)
        return CUDA_ERROR_INVALID_VALUE;
    int by_threads = device_limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / threads;
    int by_memory =
        (int)((size_t)device_limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) /
              SIM_MAX(shared_bytes, 1));
    int most = device_limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
    return SIM_ANSWER(out, SIM_MIN(most, SIM_MIN(by_threads, by_memory)));
}

CUresult sim_cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction handle, int threads,
                                                         size_t shared_bytes)
{
    return sim_cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out, handle, threads,
                                                                    shared_bytes, 0);
}
