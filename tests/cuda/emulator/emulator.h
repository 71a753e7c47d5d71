// What the three parts of the emulator share. driver.c includes the others, so that they compile as one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef uint64_t u64;
typedef int64_t i64;
typedef uint32_t u32;

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, INVALID_PTX = 218, LAUNCH_FAILED = 719 };

// ptx.py reads the names of these operations from this file, and mirrors the two structures.
enum Operation {
    MOV,
    SELP,
    ADD,
    SUB,
    MUL,
    MAD,
    MULHI,
    DIV,
    REM,
    NEG,
    ABS,
    MIN,
    MAX,
    AND,
    OR,
    XOR,
    NOT,
    SHL,
    SHR,
    BFI,
    BFE,
    SETP,
    CVT,
    ITOF,
    FTOI,
    FTOF,
    FADD,
    FSUB,
    FMUL,
    FFMA,
    FDIV,
    FNEG,
    FABS,
    FMIN,
    FMAX,
    FCOPYSIGN,
    FSQRT,
    FRCP,
    FRSQRT,
    FEX2,
    FLG2,
    FSETP,
    LD,
    ST,
    BRA,
    BAR,
    RET
};

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };  // the `mode` of a comparison is the set that makes it true

enum { NEAREST, DOWN, UP, TO_ZERO, WHOLE = 4, SATURATE = 8 };  // that of arithmetic says how it rounds

enum { TID, TID_Y, NTID, NTID_Y, CTAID, NCTAID, SHARED_SIZE, PARAMETERS };  // the first registers; constants follow the parameters

typedef struct {
    uint8_t operation, bits, is_signed, to_bits, to_signed, mode, skip_if, reported;
    int32_t guard, d, a, b, c, e, line, flops;
    i64 executions;
} Instruction;

typedef struct {
    const char* name;
    Instruction* code;
    u64* preset;
    int32_t* parameter_bytes;
    int32_t presets, registers, parameters, most_threads;
} Kernel;

// Python reads and sets these.
enum { GPUS = 2 };

Kernel* (*decode)(i64 module);  // gives the instructions of the module that was loaded as this number
i64 modules;                    // how many have been loaded
i64 idle;                       // if set, kernels do nothing and memory starts as zeros
i64 reverse;                    // if set, blocks and threads take their turns in the opposite order
i64 findings, flops, exponentials;  // so far. An exp or a tanh takes one exponential
i64 launches[GPUS], reads[GPUS], writes[GPUS], allocations[GPUS];  // by the GPU that was current

// The kernel that is running, and whose turn it is.
static Kernel* running;
static u32 block, thread;

// Print a finding, once for each instruction. Without an instruction, it is about a call of the driver.
static int report(Instruction* at, const char* what) {
    if (!at) {
        findings++;
        fprintf(stderr, "emulator: %s\n", what);
        return INVALID_VALUE;
    }
    if (!at->reported) {
        findings++;
        at->reported = 1;
        fprintf(stderr, "emulator: %s, in block %u, thread %u, at %s:%d\n", what, block, thread, running->name,
                at->line);
    }
    return LAUNCH_FAILED;
}
