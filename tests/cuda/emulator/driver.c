// A libcuda with two GPUs, whose kernels run on the CPU. An entry point that is not here just succeeds.

#include "emulator.h"

#include "memory.c"

#include "interpreter.c"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Contexts. Each thread has a stack of them, and a context is its GPU's number plus FIRST_CONTEXT.

enum { FIRST_CONTEXT = 0x1000 };

static __thread int stack[64], depth;

static u64 current_context(void) { return depth ? FIRST_CONTEXT + stack[depth - 1] : 0; }

// Add one for the current GPU. Without one, the call is a mistake.
static int count(i64* counter) {
    if (!depth) return INVALID_CONTEXT;
    counter[stack[depth - 1]]++;
    return OK;
}

int cuCtxPushCurrent(u64 context) {
    stack[depth++] = context - FIRST_CONTEXT;
    return OK;
}

int cuCtxPopCurrent(u64* context) {
    if (!depth) return INVALID_CONTEXT;
    if (context) *context = current_context();
    depth--;
    return OK;
}

int cuCtxSetCurrent(u64 context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent(context) : OK;
}

int cuCtxGetDevice(int* device) {
    if (!depth) return INVALID_CONTEXT;
    *device = stack[depth - 1];
    return OK;
}

// Launches. The handle of a kernel is the number of its module.

typedef struct {
    u32 grid[3], block[3], shared;
} Config;

enum { MOST_PARAMETER_BYTES = 4096 };

static u32 bytes_of_parameters(Kernel* kernel) {
    u32 bytes = 0;
    for (int k = 0; k < kernel->parameters; k++) {
        u32 size = kernel->parameter_bytes[k];
        bytes = (bytes + size - 1) / size * size + size;
    }
    return bytes;
}

static int run_grid(Config* config, Kernel* kernel, void** parameters) {
    u32 blocks = config->grid[0], threads = config->block[0] * config->block[1];
    if (threads > (u32)kernel->most_threads || bytes_of_parameters(kernel) > MOST_PARAMETER_BYTES)
        return report(NULL, "a launch exceeds the limit on threads or on parameters");
    pthread_mutex_lock(&lock);
    u64 *preset = kernel->preset, *registers = malloc(8ul * threads * kernel->registers);
    for (int k = 0; k < kernel->parameters; k++)
        memcpy(preset + PARAMETERS + k, parameters[k], kernel->parameter_bytes[k]);
    preset[NTID] = config->block[0];
    preset[NTID_Y] = config->block[1];
    preset[NCTAID] = blocks;
    preset[SHARED_SIZE] = regions[SHARED].size = config->shared;
    running = kernel;
    launch_began = ++phase;
    int error = OK;
    for (u32 turn = 0; turn < blocks && !error; turn++) {
        preset[CTAID] = block = reverse ? blocks - 1 - turn : turn;
        error = run_block(threads, registers);
    }
    free(registers);
    pthread_mutex_unlock(&lock);
    return error;
}

int cuLaunchKernelEx(Config* config, i64 module, void** parameters, void** extra) {
    if (count(launches)) return INVALID_CONTEXT;
    if (config->grid[1] * config->grid[2] * config->block[2] != 1 || !parameters)
        return report(NULL, "only launches with one axis of blocks, two of threads and a list of parameters are emulated");
    if (!config->grid[0] || config->grid[0] >> 31 || !config->block[0] || config->shared > SHARED_LIMIT)
        return report(NULL, "a launch has no threads, or exceeds the limit on blocks or on shared memory");
    if (idle) return OK;
    Kernel* kernel = decode(module);
    return kernel ? run_grid(config, kernel, parameters) : INVALID_PTX;
}

// Memory

__attribute__((constructor)) static void allocate_shared_memory(void) { allocate(&(u64){0}, SHARED_LIMIT); }

int cuMemAlloc(u64* address, u64 size) {
    if (count(allocations)) return INVALID_CONTEXT;
    pthread_mutex_lock(&lock);
    int error = size ? allocate(address, size) : INVALID_VALUE;
    pthread_mutex_unlock(&lock);
    return error;
}

int cuMemFree(u64 address) {
    Region* region = region_of(address, 1);
    if (!region || offset_of(address)) return report(NULL, "free of what is not allocated");
    free(region->data);
    free(region->history);
    *region = (Region){0};
    return OK;
}

int cuMemcpyHtoD(u64 to, u64 from, u64 size) { return count(writes) ?: copy(to, from, size, 1, 0); }

int cuMemcpyDtoH(u64 to, u64 from, u64 size) { return count(reads) ?: copy(to, from, size, 0, 1); }

int cuMemcpyDtoD(u64 to, u64 from, u64 size) { return depth ? copy(to, from, size, 1, 1) : INVALID_CONTEXT; }

// Entry points that only give a value. The GPUs are like an H100.

enum { MULTIPROCESSORS = 16, UNIFIED_ADDRESSING = 41, MAJOR_VERSION = 75 };

static int attribute(int which) {
    return which == MAJOR_VERSION ? 9 : which == MULTIPROCESSORS ? 132 : which == UNIFIED_ADDRESSING;
}

#define GIVES(name, type, value, ...) int name(type *out, ##__VA_ARGS__) { if (out) *out = (value); return OK; }
GIVES(cuDriverGetVersion, int, CUDA_VERSION)
GIVES(cuDeviceGetCount, int, GPUS)
GIVES(cuDeviceGet, int, number, int number)
GIVES(cuDeviceGetAttribute, int, attribute(which), int which)
GIVES(cuDevicePrimaryCtxRetain, u64, FIRST_CONTEXT + device, int device)
GIVES(cuCtxGetCurrent, u64, current_context())
GIVES(cuLibraryLoadData, i64, ++modules)
GIVES(cuLibraryGetKernel, i64, module, i64 module)
GIVES(cuKernelGetFunction, i64, module, i64 module)
GIVES(cuKernelGetAttribute, int, 0)
GIVES(cuFuncGetAttribute, int, 0)
GIVES(cuEventCreate, void *, calloc(1, sizeof(clock_t)))
GIVES(cuEventRecord, clock_t, clock())
GIVES(cuEventElapsedTime, float, 1e3 * (*end - *begin) / CLOCKS_PER_SEC, clock_t *begin, clock_t *end)

int cuInit(void) { return OK; }
int cuDeviceGetName(char *name, int size) { snprintf(name, size, "Emulator"); return OK; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 1 + device, 16); return OK; }
int cuGetErrorName(int error, const char **text) { *text = "see the emulator's message"; return OK; }
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }
int cuMemGetInfo(u64 *unused, u64 *total) { *unused = *total = 80ul << 30; return OK; }
int cuStreamGetCtx(void *stream, u64 *context) { return cuCtxGetCurrent(context); }

static int unsupported(void) { return report(NULL, "this kind of copy or launch is not emulated"); }

int cuGetProcAddress_v2(const char* name, void** out, int version, u64 flags, int* status) {
    void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    void* found = dlsym(self, strcmp(name, "cuGetProcAddress") ? name : __func__);
    int has_effect = strstr(name, "cuMemcpy") || strstr(name, "cuMemset") || strstr(name, "cuLaunch");
    *out = found ? found : has_effect ? (void*)unsupported : (void*)cuInit;
    if (status) *status = 0;
    return OK;
}
