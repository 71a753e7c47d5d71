// A stand-in for libcuda with two GPUs: device memory is host memory, and kernels do nothing.
// It runs numba-cuda's real host path, so that launches, copies and their CPU time can be measured without a GPU.
// It computes nothing, and says nothing about kernel speed. An entry point that is not defined here just succeeds.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 2, FIRST_CONTEXT = 0x1000 };
enum { MULTIPROCESSORS = 16, UNIFIED_ADDRESSING = 41, MAJOR = 75 };
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201 };

long launches[GPUS], reads[GPUS], writes[GPUS], allocations[GPUS];  // by the GPU that was current
static __thread int stack[64], depth;                               // the GPUs of this thread's contexts

static int succeed() { return 0; }
static int new_handle(void **handle) { *handle = malloc(8); return 0; }
static void *current() { return depth ? (void *)(intptr_t)(FIRST_CONTEXT + stack[depth - 1]) : NULL; }
static int count(long *counter) { if (!depth) return INVALID_CONTEXT; counter[stack[depth - 1]]++; return 0; }

int cuInit() { return 0; }
int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
int cuGetErrorName(int error, const char **text) { *text = "STAND_IN"; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "STAND_IN"; return 0; }

int cuDeviceGetCount(int *number) { *number = GPUS; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 1 + device, 16); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == MAJOR ? 9 : attribute == MULTIPROCESSORS ? 132 : attribute == UNIFIED_ADDRESSING;
    return 0;
}

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) { *context = FIRST_CONTEXT + device; return 0; }
int cuCtxGetCurrent(void **context) { *context = current(); return 0; }
int cuCtxPushCurrent(intptr_t context) { stack[depth++] = context - FIRST_CONTEXT; return 0; }
int cuCtxPopCurrent(void **context) { if (context) *context = current(); return depth ? (depth--, 0) : INVALID_CONTEXT; }
int cuCtxSetCurrent(intptr_t context) { if (depth) depth--; return context ? cuCtxPushCurrent(context) : 0; }
int cuCtxGetDevice(int *device) { return depth ? (*device = stack[depth - 1], 0) : INVALID_CONTEXT; }
int cuStreamGetCtx(void *stream, void **context) { *context = current(); return 0; }

int cuMemGetInfo(size_t *unused, size_t *total) { *unused = *total = 80ul << 30; return 0; }
int cuMemAlloc(void **pointer, size_t size) { return (*pointer = calloc(1, size)) ? count(allocations) : OUT_OF_MEMORY; }
int cuMemFree(void *pointer) { free(pointer); return 0; }
int cuMemcpyHtoD(void *to, void *from, size_t size) { memcpy(to, from, size); return count(writes); }
int cuMemcpyDtoH(void *to, void *from, size_t size) { memcpy(to, from, size); return count(reads); }
int cuMemcpyDtoD(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyHtoDAsync(void *to, void *from, size_t size) { return cuMemcpyHtoD(to, from, size); }
int cuMemcpyDtoHAsync(void *to, void *from, size_t size) { return cuMemcpyDtoH(to, from, size); }

int cuLibraryLoadData(void **handle) { return new_handle(handle); }
int cuLibraryGetKernel(void **handle) { return new_handle(handle); }
int cuLibraryGetModule(void **handle) { return new_handle(handle); }
int cuKernelGetFunction(void **handle) { return new_handle(handle); }
int cuModuleLoadDataEx(void **handle) { return new_handle(handle); }
int cuModuleGetFunction(void **handle) { return new_handle(handle); }
int cuEventCreate(void **handle) { return new_handle(handle); }
int cuEventElapsedTime(float *milliseconds) { *milliseconds = 1; return 0; }
int cuKernelGetAttribute(int *value) { *value = 0; return 0; }
int cuFuncGetAttribute(int *value) { *value = 0; return 0; }

int cuLaunchKernel() { return count(launches); }
int cuLaunchKernelEx(unsigned *config) {  // three grid sizes, three block sizes, then the shared bytes
    return !config[0] || config[6] > 48 * 1024 ? INVALID_VALUE : count(launches);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    Dl_info here;
    dladdr((void *)cuInit, &here);
    void *self = dlopen(here.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    *function = strcmp(name, "cuGetProcAddress") ? dlsym(self, name) : (void *)cuGetProcAddress_v2;
    if (!*function) *function = (void *)succeed;
    if (status) *status = 0;
    return 0;
}
