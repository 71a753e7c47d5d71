// The GPUs' memory, which checks every access.
//
// An address is a region's number, which is never used again, and an offset. Region 1 is shared memory.
// A phase is one block's time between two barriers. Each word remembers the phase and the thread of its last accesses.

enum { OFFSET_BITS = 36, SHARED = 1, REGIONS = 1 << 24, SHARED_LIMIT = 48 * 1024 };

typedef struct {
    u32 written, read;        // phases; 0 for never
    uint16_t writer, reader;  // threads
} History;

typedef struct {
    char* data;
    u64 size;
    History* history;  // of each word, and then of each byte. Memory that was allocated while idle has none
} Region;

static Region regions[REGIONS];
static u32 last_region;
static u32 phase = 1, block_began, launch_began;

static u64 offset_of(u64 address) { return address & ((1ul << OFFSET_BITS) - 1); }

// The region that holds all of these bytes, or NULL.
static Region* region_of(u64 address, u64 size) {
    Region* region = &regions[(address >> OFFSET_BITS) % REGIONS];
    return address >> OFFSET_BITS < REGIONS && offset_of(address) + size <= region->size ? region : NULL;
}

static History* history_of(Region* region, u64 offset, u64 size) {
    return region->history + (size < 4 ? region->size / 4 + 1 + offset : offset / 4);
}

static int allocate(u64* address, u64 size) {
    Region region = {calloc(1, size), size, idle ? NULL : calloc(size / 4 + 2 + size, sizeof(History))};
    if (!region.data || !(idle || region.history) || last_region + 1 == REGIONS) return OUT_OF_MEMORY;
    if (!idle) memset(region.data, 0xFF, size);  // NaN, or -1
    regions[++last_region] = region;
    *address = (u64)last_region << OFFSET_BITS;
    return OK;
}

// Whether nothing orders an earlier access before the present one: it was by another thread since the last barrier,
// or by another block of this launch.
static int unordered(u32 when, u32 who, int is_shared) {
    return when == phase ? who != thread : !is_shared && when >= launch_began && when < block_began;
}

// Check an instruction's access, and return the place of its bytes. After a fault that ends the launch, it is NULL.
static inline char* touch(Instruction* at, u64 address, int is_write) {
    u64 size = at->bits / 8, offset = offset_of(address);
    Region* region = region_of(address, size);
    if (!region || !region->history) {
        report(at, is_write ? "write out of bounds" : "read out of bounds");
        return NULL;
    }
    if (offset & (size - 1)) {
        report(at, "misaligned address");
        return NULL;
    }
    int is_shared = region == regions + SHARED;
    History* first = history_of(region, offset, size);
    for (History* word = first; word <= first + size / 8; word++) {
        if (unordered(word->written, word->writer, is_shared)) report(at, "race with another thread's write");
        int another_has_read = unordered(word->read, word->reader, is_shared);
        if (is_write) {
            if (another_has_read) report(at, "race with another thread's read");
            word->written = phase;
            word->writer = thread;
        } else if (!another_has_read) {
            word->read = phase;
            word->reader = thread;
        }
        int is_written =
            is_shared ? word->written >= block_began : word->written || region->history[offset / 4].written;
        if (!is_written) report(at, "read of memory that was never written");
    }
    return region->data + offset;
}

static int copy(u64 to, u64 from, u64 size, int to_device, int from_device) {
    Region *target = region_of(to, size), *source = region_of(from, size);
    if (!size) return OK;
    if ((to_device && !target) || (from_device && !source)) return report(NULL, "copy out of bounds");
    char* place = to_device ? target->data + offset_of(to) : (char*)to;
    memmove(place, from_device ? source->data + offset_of(from) : (char*)from, size);
    if (to_device && target->history)
        for (u64 k = offset_of(to) / 4; 4 * k < offset_of(to) + size; k++) target->history[k] = (History){.written = 1};
    return OK;
}
