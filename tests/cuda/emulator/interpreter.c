// The interpreter of the PTX that ptx.py has decoded. The threads of a block take turns, each up to its next barrier.
//
// A register has 64 bits, of which an instruction looks at as many as its type has.

static inline i64 extend(u64 value, int bits, int is_signed) {
    return is_signed ? (i64)(value << (64 - bits)) >> (64 - bits) : (i64)(value << (64 - bits) >> (64 - bits));
}

typedef union {
    u64 bits;
    double wide;
    float narrow;
} Number;

static inline double real(u64 value, int bits) {
    Number n = {value};
    return bits == 32 ? n.narrow : n.wide;
}

static inline u64 raw(double value, int bits) {
    Number n = {0};
    if (bits == 32)
        n.narrow = value;
    else
        n.wide = value;
    return n.bits;
}

static u64 low_bits(u64 count) { return count > 63 ? ~0ul : (1ul << count) - 1; }

static u64 whole(double value, int bits, int is_signed) {
    long double most = low_bits(bits - is_signed), clipped = fminl(fmaxl(value, is_signed ? -most - 1 : 0), most);
    return isnan(value) ? 0 : is_signed ? (u64)(i64)clipped : (u64)clipped;
}

static const int ROUNDINGS[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
#define INT(operand) extend(r[i->operand], i->bits, i->is_signed)
#define WIDE(operand) (i->is_signed ? (__int128)INT(operand) : (__int128)(u64)INT(operand))
#define REAL(operand) real(r[i->operand], i->bits)
#define ORDER(x, y) ((x) < (y) ? LESS : (x) == (y) ? EQUAL : (x) > (y) ? GREATER : UNORDERED)
#define SET(value)     \
    r[i->d] = (value); \
    break
#define SET_REAL(value)                                                                             \
    if (i->mode & 3) fesetround(ROUNDINGS[i->mode & 3]);                                            \
    r[i->d] = raw(value, i->to_bits);                                                               \
    if (i->mode & 3) fesetround(FE_TONEAREST);                                                      \
    if (i->mode & SATURATE) r[i->d] = raw(fmin(fmax(real(r[i->d], i->to_bits), 0), 1), i->to_bits); \
    flops += i->flops;                                                                              \
    break
#define ADDRESS (i->mode ? (u64)SHARED << OFFSET_BITS | (u32)(r[i->a] + r[i->c]) : r[i->a] + r[i->c])

static double rounded(double x, int mode) {
    if (!(mode & WHOLE)) return x;
    return (mode & 3) == DOWN ? floor(x) : (mode & 3) == UP ? ceil(x) : mode & 3 ? trunc(x) : rint(x);
}

// Run a thread from `i`. Returns the barrier or the end at which it stopped, or NULL after a fault.
static Instruction* run(Instruction* i, u64* r) {
    for (char* place;; i++) {
        if (i->guard && (r[i->guard] & 1) == i->skip_if) continue;
        i->executions++;
        switch (i->operation) {
        case MOV: SET(r[i->a]);
        case SELP: SET(r[i->c] & 1 ? r[i->a] : r[i->b]);
        case ADD: SET(r[i->a] + r[i->b]);
        case SUB: SET(r[i->a] - r[i->b]);
        case MUL: SET((u64)INT(a) * INT(b));
        case MAD: SET((u64)INT(a) * INT(b) + r[i->c]);
        case MULHI: SET((unsigned __int128)WIDE(a) * WIDE(b) >> i->bits);
        case DIV:
        case REM:
            if (!INT(b)) return report(i, "integer division by zero"), NULL;
            SET(i->operation == DIV ? WIDE(a) / WIDE(b) : WIDE(a) % WIDE(b));
        case NEG: SET(-r[i->a]);
        case ABS: SET(INT(a) < 0 ? -r[i->a] : r[i->a]);
        case MIN: SET(WIDE(a) < WIDE(b) ? r[i->a] : r[i->b]);
        case MAX: SET(WIDE(a) > WIDE(b) ? r[i->a] : r[i->b]);
        case AND: SET(r[i->a] & r[i->b]);
        case OR: SET(r[i->a] | r[i->b]);
        case XOR: SET(r[i->a] ^ r[i->b]);
        case NOT: SET(~r[i->a]);
        case SHL: SET((u32)r[i->b] > 63 ? 0 : r[i->a] << (u32)r[i->b]);
        case SHR: SET(WIDE(a) >> ((u32)r[i->b] > 64 ? 64 : (u32)r[i->b]));
        case BFI: SET(r[i->b] ^ ((r[i->b] ^ r[i->a] << (r[i->c] & 63)) & low_bits(r[i->e] & 255) << (r[i->c] & 63)));
        case BFE: SET(r[i->c] & 255 ? extend(WIDE(a) >> (r[i->b] & 63), r[i->c] & 255, i->is_signed) : 0);
        case SETP: SET(!!(i->mode & (i->is_signed ? ORDER(INT(a), INT(b)) : ORDER((u64)INT(a), (u64)INT(b)))));
        case FSETP: SET(!!(i->mode & ORDER(REAL(a), REAL(b))));
        case CVT: SET(extend(INT(a), i->to_bits, i->to_signed));
        case FTOI: SET(whole(rounded(REAL(a), i->mode), i->to_bits, i->to_signed));
        case ITOF: SET_REAL(i->to_bits == 32 ? (float)WIDE(a) : (double)WIDE(a));
        case FTOF: SET_REAL(rounded(REAL(a), i->mode));
        case FADD: SET_REAL(REAL(a) + REAL(b));  // for + - * / and sqrt, rounding to double first changes nothing
        case FSUB: SET_REAL(REAL(a) - REAL(b));
        case FMUL: SET_REAL(REAL(a) * REAL(b));
        case FDIV: SET_REAL(REAL(a) / REAL(b));
        case FFMA: SET_REAL(i->bits == 32 ? fmaf(REAL(a), REAL(b), REAL(c)) : fma(REAL(a), REAL(b), REAL(c)));
        case FNEG: SET_REAL(-REAL(a));
        case FABS: SET_REAL(fabs(REAL(a)));
        case FMIN: SET_REAL(fmin(REAL(a), REAL(b)));
        case FMAX: SET_REAL(fmax(REAL(a), REAL(b)));
        case FCOPYSIGN: SET_REAL(copysign(REAL(b), REAL(a)));
        case FSQRT: SET_REAL(sqrt(REAL(a)));
        case FRCP: SET_REAL(1 / REAL(a));
        case FRSQRT: SET_REAL(1 / sqrt(REAL(a)));
        case FEX2: exponentials++; SET_REAL(exp2(REAL(a)));
        case FLG2: SET_REAL(log2(REAL(a)));
        case LD:
            if (!(place = touch(i, ADDRESS, 0))) return NULL;
            SET(i->bits == 64 ? *(i64*)place
                              : extend(i->bits == 32   ? *(u32*)place
                                       : i->bits == 16 ? *(uint16_t*)place
                                                       : *(uint8_t*)place,
                                       i->bits, i->is_signed));
        case ST:
            if (!(place = touch(i, ADDRESS, 1))) return NULL;
            memcpy(place, r + i->b, i->bits / 8);
            break;
        case BRA: i = running->code + i->a - 1; break;
        default: return i;
        }
    }
}

// Run all threads of the current block, from barrier to barrier.
static int run_block(u32 threads, u64* registers) {
    Instruction *next = running->code, *stop = NULL;
    memset(regions[SHARED].data, 0xFF, regions[SHARED].size);
    for (block_began = ++phase;; next = stop + 1, phase++) {
        for (u32 turn = 0; turn < threads; turn++) {
            thread = reverse ? threads - 1 - turn : turn;
            u64* own = registers + (u64)thread * running->registers;
            if (next == running->code) {
                memcpy(own, running->preset, 8 * running->presets);
                own[TID] = thread % own[NTID];
                own[TID_Y] = thread / own[NTID];
            }
            Instruction* reached = run(next, own);
            if (!reached) return LAUNCH_FAILED;
            if (turn && reached != stop && (reached->operation == BAR || stop->operation == BAR))
                return report(reached, "the threads of a block do not meet at one barrier");
            stop = reached;
        }
        if (stop->operation == RET) return OK;
    }
}
