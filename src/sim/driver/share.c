/* Memory that other processes can see: exported handles and legacy IPC. At its first export its
 * bytes move to a file, and on a shared machine the charge for it moves there too. */
#include "sim/driver/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x65726168736d6973)
#define HEADER_BYTES (64 * VP_KIB) /* a whole number of pages on any host */

/* The start of the file. */
struct sim_share {
    uint64_t magic;
    struct sim_share_name name;
    CUmemAllocationProp properties;
    atomic_bool revoked; /* its maker has freed it */
};

/* What a CUipcMemHandle holds. */
struct ticket {
    uint64_t magic;
    struct sim_share_name name;
    uint64_t size;
    int64_t pid;
    uint64_t on_machine;
};
_Static_assert(sizeof(struct ticket) <= sizeof(CUipcMemHandle), "a ticket fits in a handle");

static struct sim_share *map_file(int file, uint64_t bytes)
{
    void *start = mmap(NULL, HEADER_BYTES + bytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_NORESERVE, file, 0);
    return start == MAP_FAILED ? NULL : start;
}

static CUresult system_error(void)
{
    sim_say("%s cannot make or open a file for shared memory: %s", sim_thread.function,
            strerror(errno));
    return CUDA_ERROR_OPERATING_SYSTEM;
}

static CUresult publish(struct sim_memory *memory)
{
    if (memory->share)
        return CUDA_SUCCESS;
    sim_machine_lock(&sim_machine);
    struct sim_share_name name = {++sim_machine.cards->last_share, memory->footprint,
                                  memory->device ? memory->device->card : -1};
    int file = sim_machine.folder ? sim_machine_open_share(&sim_machine, name, O_CREAT | O_EXCL)
                                  : memfd_create("vpsim-memory", MFD_CLOEXEC);
    if (file >= 0 && sim_file_resize(file, HEADER_BYTES + name.bytes))
        memory->share = map_file(file, name.bytes);
    CUresult result = memory->share ? CUDA_SUCCESS : system_error();
    if (memory->share && memory->owned && sim_machine.folder) {
        sim_process->used_bytes[name.card] -= name.bytes;
        sim_machine.cards->shared_bytes[name.card] += name.bytes;
    }
    memory->share_file = memory->share && !sim_machine.folder ? file : -1;
    if (file != memory->share_file)
        close(file);
    sim_machine_unlock(&sim_machine);
    if (memory->share) {
        *memory->share = (struct sim_share){MAGIC, name, memory->properties, false};
        sim_store_move(&memory->store, (unsigned char *)memory->share + HEADER_BYTES);
    }
    return result;
}

void sim_share_close(struct sim_memory *memory)
{
    if (!memory->imported)
        memory->share->revoked = true;
    munmap(memory->share, HEADER_BYTES + memory->footprint);
    if (memory->share_file >= 0)
        close(memory->share_file);
    if (memory->owned && sim_machine.folder)
        memory->device->count.owned_bytes -= memory->footprint;
    else if (memory->owned)
        sim_device_give(memory->device, memory->footprint, true);
    sim_machine_lock(&sim_machine);
    sim_machine_sweep(&sim_machine);
    sim_machine_unlock(&sim_machine);
}

bool sim_share_revoked(const struct sim_memory *memory)
{
    return memory->share->revoked;
}

static int reopen(struct sim_share_name name)
{
    sim_machine_lock(&sim_machine);
    int file = sim_machine_open_share(&sim_machine, name, 0);
    sim_machine_unlock(&sim_machine);
    return file;
}

static CUresult import(int file, struct sim_memory **out)
{
    struct sim_share header;
    struct stat status;
    if (fstat(file, &status) || pread(file, &header, sizeof header, 0) != sizeof header ||
        header.magic != MAGIC || header.name.bytes > SIM_MOST_BYTES ||
        (uint64_t)status.st_size != HEADER_BYTES + header.name.bytes)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_device *device = sim_device_of_card(header.name.card);
    if (!device && header.name.card >= 0)
        return CUDA_ERROR_INVALID_DEVICE;
    struct sim_share *share = map_file(file, header.name.bytes);
    if (!share)
        return system_error();
    struct sim_memory *memory = *out = sim_memory_new(device, header.name.bytes, false);
    memory->imported = true;
    memory->share = share;
    memory->share_file = -1;
    memory->store.file = (unsigned char *)share + HEADER_BYTES;
    memory->properties = header.properties;
    /* The exporter may know the card by another number. A domain's device is the id's low byte. */
    int domain = sim_domain_at(header.properties.location);
    if (device)
        memory->properties.location.id = device->ordinal | SIM_MAX(domain, 0) << CHAR_BIT;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle,
                                          CUmemAllocationHandleType type, unsigned long long flags)
{
    struct sim_memory *memory = sim_memory_find(handle);
    if (!out || !memory || flags || memory->imported ||
        type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        !(memory->properties.requestedHandleTypes & type))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = publish(memory);
    if (result)
        return result;
    int file = sim_machine.folder ? reopen(memory->share->name)
                                  : fcntl(memory->share_file, F_DUPFD_CLOEXEC, 0);
    return file < 0 ? system_error() : SIM_ANSWER((int *)out, file);
}

CUresult sim_cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *out, void *descriptor,
                                            CUmemAllocationHandleType type)
{
    if (!out || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return out ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
    struct sim_memory *memory = NULL;
    CUresult result = import((int)(intptr_t)descriptor, &memory);
    return result ? result : SIM_ANSWER(out, sim_memory_refer(memory));
}

CUresult sim_cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address)
{
    struct sim_region *region = sim_region_in(address, 1);
    if (!out || !region || region->kind != SIM_BLOCK || region->freed)
        return CUDA_ERROR_INVALID_VALUE;
    struct ticket ticket = {.magic = MAGIC,
                            .name.number = region->buffer_id,
                            .size = region->range.size,
                            .pid = getpid()};
    if (sim_machine.folder) {
        CUresult result = publish(region->memory);
        if (result)
            return result;
        ticket.name = region->memory->share->name;
        ticket.on_machine = true;
    }
    memset(out, 0, sizeof *out);
    memcpy(out, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

static struct sim_region *opened_already(const struct ticket *ticket)
{
    struct sim_region *region;
    for (uint64_t from = 0; (region = sim_region_in(from, UINT64_MAX - from));) {
        if (region->kind == SIM_OPENED && region->context == sim_current()->home &&
            !region->freed && region->memory->share->name.number == ticket->name.number)
            break;
        from = sim_region_end(region);
    }
    return region;
}

static CUresult open_ticket(const struct ticket *ticket, unsigned flags, struct sim_region **out)
{
    struct sim_memory *memory = NULL;
    int file = reopen(ticket->name);
    if (file < 0)
        return errno == ENOENT ? CUDA_ERROR_INVALID_HANDLE : system_error();
    CUresult result = import(file, &memory);
    close(file);
    if (result)
        return result;
    struct sim_context *context = sim_current()->home;
    if (!memory->device || sim_share_revoked(memory) ||
        sim_footprint(ticket->size) != memory->footprint)
        result = CUDA_ERROR_INVALID_HANDLE;
    else if (memory->device != context->device && !context->peers[memory->device->ordinal] &&
             !flags)
        result = CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    if (result) {
        sim_memory_settle(memory);
        return result;
    }
    struct sim_device *device = memory->device;
    *out = sim_region_new(SIM_OPENED, 0, ticket->size, memory);
    if (*out && device != context->device && !context->peers[device->ordinal])
        context->peers[device->ordinal] = device->primary;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult sim_cuIpcOpenMemHandle_v2(CUdeviceptr *out, CUipcMemHandle handle, unsigned flags)
{
    struct ticket ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    if (!out || flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || ticket.magic != MAGIC)
        return CUDA_ERROR_INVALID_VALUE;
    if (ticket.pid == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!ticket.on_machine || !sim_machine.folder)
        return sim_refuse("unless both processes name one folder in VPSIM_MACHINE");
    struct sim_region *region = opened_already(&ticket);
    CUresult result = region ? CUDA_SUCCESS : open_ticket(&ticket, flags, &region);
    if (!result) {
        region->opens++;
        *out = region->range.base;
    }
    return result;
}

CUresult sim_cuIpcCloseMemHandle(CUdeviceptr base)
{
    struct sim_region *region = sim_region_based(base);
    if (!region || region->kind != SIM_OPENED)
        return CUDA_ERROR_INVALID_VALUE;
    if (region->opens == 1)
        return sim_region_free(region);
    region->opens--;
    return CUDA_SUCCESS;
}
