// A stand-in for libcuda, under which webccl and cudarc run as they are.
//
// It is as unhelpful as the driver's rules allow. Queued work runs only while someone waits, late, and in a
// random order among streams. Device addresses mean nothing on the host, new memory holds junk, and
// allocations lie end to end. Breaking a rule ends the process, where the driver might let it pass.

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <sstream>
#include <vector>

#define REQUIRE(rule) \
    if (!(rule)) std::fprintf(stderr, "the CUDA double: %s requires %s\n", __func__, #rule), std::abort()
#define API extern "C" int
#define LOCKED std::lock_guard<std::mutex> guard(state.lock)

namespace {

using Address = uint64_t;
using Flag = std::shared_ptr<bool>;

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_READY = 600, LAUNCH_FAILED = 719 };

struct Context;

struct Work {
    std::function<void()> run;
    Flag after = nullptr;
    // Polls of the device that must pass first, as for a long kernel.
    uint64_t delay = 0;
};

struct Stream {
    Context *context;
    std::deque<Work> queue = {};
    bool is_capturing = false;
};

struct Context {
    int ordinal;
    // The first is the default stream.
    std::vector<Stream *> streams;
    int error = SUCCESS;
    std::minstd_rand random;
};

struct Event {
    Context *context;
    Flag last_record;
};

struct Allocation {
    Context *context;
    size_t size;
    char *bytes;
    bool is_pinned;
};

struct Kernel {
    Context *context;
    void *library;
    std::vector<double> overrides;
};

struct State {
    std::mutex lock;
    std::vector<Context *> devices;
    std::map<Address, Allocation> memory;
    // Not an address that a process can have.
    Address next = Address(1) << 62;
} &state = *new State;

thread_local Context *contexts[16];
thread_local int depth = 0;

Context *current() {
    REQUIRE(depth > 0);
    return contexts[depth - 1];
}

Stream *resolve(Stream *stream) {
    if (!stream) return current()->streams[0];
    REQUIRE(stream->context == current());
    return stream;
}

// The allocation that holds all of a range, with the range's offset in it.
std::pair<Allocation *, size_t> find(Address address, size_t size) {
    auto entry = state.memory.upper_bound(address);
    if (entry == state.memory.begin()) return {};
    --entry;
    if (address + size > entry->first + entry->second.size) return {};
    return {&entry->second, address - entry->first};
}

char *bytes(Context *context, Address address, size_t size) {
    auto [allocation, offset] = find(address, size);
    REQUIRE(allocation && allocation->context == context);
    return allocation->bytes + offset;
}

// Runs a few pieces of work from one stream, and says whether any could run.
bool advance(Context *context) {
    auto can_run = [](Stream *stream) {
        if (stream->queue.empty()) return false;
        const Work &work = stream->queue.front();
        return work.delay == 0 && (!work.after || *work.after);
    };
    std::vector<Stream *> ready;
    std::copy_if(context->streams.begin(), context->streams.end(), std::back_inserter(ready), can_run);
    if (ready.empty()) return false;
    Stream *stream = ready[context->random() % ready.size()];
    for (size_t left = 1 + context->random() % stream->queue.size(); left > 0 && can_run(stream); left--) {
        if (stream->queue.front().run) stream->queue.front().run();
        stream->queue.pop_front();
    }
    return true;
}

void pass_time(Context *context, uint64_t polls) {
    for (Stream *stream : context->streams) {
        if (!stream->queue.empty()) stream->queue.front().delay -= std::min(stream->queue.front().delay, polls);
    }
}

int drain(Stream *stream) {
    while (!stream->queue.empty()) {
        if (!advance(stream->context)) pass_time(stream->context, UINT32_MAX);
    }
    return stream->context->error;
}

int enqueue(Stream *stream, Work work) {
    REQUIRE(!stream->is_capturing);
    stream->queue.push_back(std::move(work));
    return stream->context->error;
}

int allocate(Address *address, size_t size, bool is_pinned) {
    if (size == 0) return INVALID_VALUE;
    if (size > size_t(1) << 30) return OUT_OF_MEMORY;
    char *bytes = static_cast<char *>(std::memset(std::malloc(size), 0xdb, size));
    *address = is_pinned ? Address(bytes) : state.next;
    state.next += (size + 255) / 256 * 256 * !is_pinned;
    state.memory[*address] = {current(), size, bytes, is_pinned};
    return SUCCESS;
}

int release(Address address, bool is_pinned) {
    auto entry = state.memory.find(address);
    REQUIRE(entry != state.memory.end() && entry->second.is_pinned == is_pinned);
    std::free(entry->second.bytes);
    state.memory.erase(entry);
    return SUCCESS;
}

template <class T> int give(T *result, T value) {
    *result = value;
    return SUCCESS;
}

} // namespace

// Devices. CUDA_DOUBLE_DEVICES says how many. The first is an sm_90; the others are newer than the compiler.

API cuDriverGetVersion(int *version) { return give(version, 13000); }

API cuInit(unsigned) {
    LOCKED;
    const char *count = std::getenv("CUDA_DOUBLE_DEVICES");
    for (int ordinal = state.devices.size(); ordinal < (count ? std::atoi(count) : 8); ordinal++) {
        state.devices.push_back(new Context{ordinal, {}, SUCCESS, std::minstd_rand(ordinal + 1)});
        state.devices.back()->streams.push_back(new Stream{state.devices.back()});
    }
    return state.devices.empty() ? NO_DEVICE : SUCCESS;
}

API cuGetErrorString(int error, const char **text) {
    return give(text, error == NO_DEVICE ? "no device" : error == OUT_OF_MEMORY ? "out of memory" : "a failure");
}

API cuDeviceGetCount(int *count) { return give(count, int(state.devices.size())); }
API cuDeviceGet(int *device, int ordinal) { return give(device, state.devices.at(ordinal)->ordinal); }

API cuDeviceGetName(char *name, int size, int device) {
    std::snprintf(name, size, "Test double %d", device);
    return SUCCESS;
}

API cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MAJOR = 75, MINOR = 76, HAS_MEMORY_POOLS = 115 };
    REQUIRE(attribute == MAJOR || attribute == MINOR || attribute == HAS_MEMORY_POOLS);
    return give(value, attribute == MAJOR ? (device == 0 ? 9 : 12) : int(attribute == HAS_MEMORY_POOLS));
}

// Contexts.

API cuDevicePrimaryCtxRetain(Context **context, int device) { return give(context, state.devices.at(device)); }
API cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
API cuCtxGetCurrent(Context **context) { return give(context, depth ? current() : nullptr); }
API cuCtxPushCurrent_v2(Context *context) { return give(&contexts[depth++], context); }
API cuCtxSetCurrent(Context *context) { return give(&contexts[(depth = std::max(depth, 1)) - 1], context); }

API cuCtxPopCurrent_v2(Context **context) {
    *context = current();
    depth--;
    return SUCCESS;
}

API cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -5;
    return current()->error;
}

API cuCtxSynchronize() {
    LOCKED;
    for (Stream *stream : current()->streams) drain(stream);
    return current()->error;
}

// Streams and events.

API cuStreamCreate(Stream **stream, unsigned flags) {
    LOCKED;
    enum { NON_BLOCKING = 1 };
    REQUIRE(flags == NON_BLOCKING);
    return give(stream, current()->streams.emplace_back(new Stream{current()}));
}

API cuStreamCreateWithPriority(Stream **stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }

API cuStreamSynchronize(Stream *stream) {
    LOCKED;
    return drain(resolve(stream));
}

// Work that is queued still runs.
API cuStreamDestroy_v2(Stream *stream) {
    LOCKED;
    auto &streams = resolve(stream)->context->streams;
    if (stream->queue.empty()) streams.erase(std::find(streams.begin(), streams.end(), stream));
    return SUCCESS;
}

API cuStreamBeginCapture_v2(Stream *stream, int) { return give(&resolve(stream)->is_capturing, true); }

API cuStreamIsCapturing(Stream *stream, int *status) {
    LOCKED;
    return give(status, int(resolve(stream)->is_capturing));
}

API cuEventCreate(Event **event, unsigned) { return give(event, new Event{current(), nullptr}); }

API cuEventDestroy_v2(Event *event) {
    delete event;
    return SUCCESS;
}

API cuEventRecord(Event *event, Stream *stream) {
    LOCKED;
    REQUIRE(event->context == current());
    Flag flag = event->last_record = std::make_shared<bool>(false);
    return enqueue(resolve(stream), {[flag] { *flag = true; }});
}

API cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    LOCKED;
    return enqueue(resolve(stream), {nullptr, event->last_record});
}

API cuEventQuery(Event *event) {
    LOCKED;
    Context *context = current();
    REQUIRE(event->context == context);
    pass_time(context, 1);
    while (context->random() % 3 > 0 && advance(context)) {}
    return context->error ? context->error : !event->last_record || *event->last_record ? SUCCESS : NOT_READY;
}

// Memory.

API cuMemAlloc_v2(Address *address, size_t size) {
    LOCKED;
    return allocate(address, size, false);
}

API cuMemAllocAsync(Address *address, size_t size, Stream *) {
    return size ? cuMemAlloc_v2(address, size) : give(address, Address(0));
}

API cuMemHostAlloc(Address *address, size_t size, unsigned) {
    LOCKED;
    return allocate(address, size, true);
}

API cuMemFree_v2(Address address) {
    LOCKED;
    return release(address, false);
}

API cuMemFreeHost(Address address) {
    LOCKED;
    return release(address, true);
}

API cuMemFreeAsync(Address address, Stream *stream) {
    LOCKED;
    return address ? enqueue(resolve(stream), {[=] { release(address, false); }}) : SUCCESS;
}

API cuPointerGetAttribute(int *value, int attribute, Address address) {
    LOCKED;
    enum { DEVICE_ORDINAL = 9 };
    REQUIRE(attribute == DEVICE_ORDINAL);
    Allocation *allocation = find(address, 1).first;
    return allocation ? give(value, allocation->context->ordinal) : INVALID_VALUE;
}

// Pageable memory is refused here, since a real copy of it would block.
API cuMemcpyAsync(Address to, Address from, size_t size, Stream *stream) {
    LOCKED;
    Context *context = current();
    REQUIRE(size > 0 && (to + size <= from || from + size <= to));
    return enqueue(resolve(stream), {[=] { std::memcpy(bytes(context, to, size), bytes(context, from, size), size); }});
}

API cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, Stream *stream) {
    return cuMemcpyAsync(to, from, size, stream);
}

API cuMemsetD8Async(Address to, unsigned char value, size_t size, Stream *stream) {
    LOCKED;
    Context *context = current();
    return enqueue(resolve(stream), {[=] { std::memset(bytes(context, to, size), value, size); }});
}

// These two take pageable memory: one reads it at once, and the other blocks.
API cuMemcpyHtoDAsync_v2(Address to, const char *from, size_t size, Stream *stream) {
    LOCKED;
    Context *context = current();
    std::vector<char> copy(from, from + size);
    return size ? enqueue(resolve(stream), {[=] { std::memcpy(bytes(context, to, size), copy.data(), size); }}) : SUCCESS;
}

API cuMemcpyDtoHAsync_v2(char *to, Address from, size_t size, Stream *stream) {
    LOCKED;
    int error = drain(resolve(stream));
    if (size) std::memcpy(to, bytes(current(), from, size), size);
    return error;
}

// Kernels. An image is what nvrtc.cpp makes.

API cuModuleLoadData(Kernel **module, const char *image) {
    std::istringstream text(image);
    std::string path, target;
    std::getline(text, path) >> target;
    REQUIRE(target == (current()->ordinal == 0 ? "sm_90" : "compute_90"));
    *module = new Kernel{current(), dlopen(path.c_str(), RTLD_NOW), {}};
    REQUIRE((*module)->library);
    for (double value; text >> value;) (*module)->overrides.push_back(value);
    return SUCCESS;
}

API cuModuleGetFunction(Kernel **function, Kernel *module, const char *name) {
    REQUIRE(dlsym(module->library, name));
    return give(function, module);
}

API cuLaunchKernel(Kernel *kernel, unsigned blocks, unsigned rows, unsigned layers, unsigned threads, unsigned height,
                   unsigned deep, unsigned shared, Stream *stream, void **arguments, void **extra) {
    LOCKED;
    REQUIRE(kernel->context == current() && blocks > 0 && rows * layers * height * deep == 1 && !shared && !extra);
    Address work = *static_cast<Address *>(arguments[0]);
    uint32_t words = *static_cast<uint32_t *>(arguments[1]);
    using Launch = void(const double *, unsigned, unsigned, unsigned, char *, uint32_t);
    auto launch = reinterpret_cast<Launch *>(dlsym(kernel->library, "launch"));
    if (std::getenv("CUDA_DOUBLE_SKIPS_KERNELS")) return SUCCESS;
    // A batch's last block copies its serial number, so this makes results wrong with no sign of it.
    unsigned first = std::getenv("CUDA_DOUBLE_RUNS_LAST_BLOCK") ? blocks - 1 : 0;
    return enqueue(resolve(stream), {[=] {
        launch(kernel->overrides.data(), first, blocks, threads, bytes(kernel->context, work, size_t(4) * words), words);
    }});
}

// For tests only.

// Queues work that takes this many polls of the device, or until the host blocks on it.
API double_delay(Stream *stream, uint64_t polls) {
    LOCKED;
    return enqueue(resolve(stream), {nullptr, nullptr, polls});
}

// Queues a kernel that crashes, which breaks the context for good.
API double_crash(Stream *stream) {
    LOCKED;
    return enqueue(resolve(stream), {[context = current()] { context->error = LAUNCH_FAILED; }});
}

API double_allocations(int device) {
    LOCKED;
    auto is_on_device = [=](auto &entry) { return entry.second.context->ordinal == device; };
    return std::count_if(state.memory.begin(), state.memory.end(), is_on_device);
}
