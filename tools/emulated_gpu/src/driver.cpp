// A stand-in for libcuda.so.1 with two GPUs of one model.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <mutex>
#include <sstream>
#include <utility>

#include "streams.h"

struct Graph : std::vector<std::function<void()>> {};

namespace {
using std::string;

string setting(const char* name, const char* otherwise = "") {
  return getenv(name) ? getenv(name) : otherwise;
}

struct Card {
  const char *key, *name;
  int major, minor, multiprocessors, threads, shared_optin, shared;
  u64 gib;
};

const Card CARDS[] = {
    {"h100", "Emulated H100", 9, 0, 132, 2048, 232448, 233472, 80},
    {"a100", "Emulated A100", 8, 0, 108, 2048, 166912, 167936, 40},
    {"4090", "Emulated RTX 4090", 8, 9, 128, 1536, 101376, 102400, 24},
    {"t4", "Emulated T4", 7, 5, 40, 1024, 65536, 65536, 15},
};
const Card* card;
constexpr u32 DEFAULT_SHARED = 48 * 1024;

struct Event {
  Pending work;
  std::shared_ptr<double> milliseconds;
};

struct State {
  std::recursive_mutex lock;
  std::map<Module*, std::shared_ptr<Module>> modules;
  std::set<void*> functions, events, graphs;
  std::set<u64> allocations;
  u64 used = 0, capacity = 0;
  bool is_logging = false;
  string log;
}& state = *new State;  // never destroyed, since finalisers may call at any time

pid_t owner;
constexpr int GPUS = 2;
// A context's or a pool's handle is its place here. A context holds whether it is active.
int primary_contexts[GPUS], pools[GPUS];
thread_local std::vector<int*> contexts;
constexpr int RELAXED = 2;
thread_local int capture_mode;

int current_gpu() { return contexts.back() - primary_contexts; }

void note(const char* event, Stream* stream, u64 bytes = 0) {
  if (state.is_logging)
    state.log += event + (" " + std::to_string(u64(stream)) + " " + std::to_string(bytes) + "\n");
}

enum Needs { NOTHING, INIT, CONTEXT };

int guarded_call(Needs needs, void (*body)(void*), void* closure) {
  if (needs && owner != getpid()) return NOT_INITIALIZED;  // also in a forked child
  if (needs == CONTEXT && contexts.empty()) return INVALID_CONTEXT;
  std::lock_guard hold(state.lock);
  try {
    body(closure);
    return OK;
  } catch (Fault& fault) {
    if (fault.text != "") fprintf(stderr, "emulated GPU: %s\n", fault.text.c_str());
    return fault.status;
  } catch (std::bad_alloc&) {
    return OUT_OF_MEMORY;
  }
}

template <class Body>
int guarded(Needs needs, Body body) {
  return guarded_call(needs, [](void* closure) { (*(Body*)closure)(); }, &body);
}

template <class T>
T* live(std::set<void*>& all, T* handle) {
  if (!all.count(handle))
    fail(INVALID_HANDLE, "a handle that was never made, or has been destroyed");
  return handle;
}

template <class T>
T* made(std::set<void*>& all, T* handle) {
  return all.insert(handle), handle;
}

template <class T>
void destroy(std::set<void*>& all, T* handle) {
  all.erase(live(all, handle)), delete handle;
}

// While a stream is captured, the driver refuses calls that could synchronise with it.
void forbid_in_capture(const char* what) {
  if (capture_mode != RELAXED) forbid_capture(what, false);
}

void synchronize_context() {
  forbid_capture("a wait for the whole device", true);
  finish_everything();
}

void check_device(int device) {
  if (device < 0 || device >= GPUS) throw Fault{INVALID_DEVICE};
}

u8* device_bytes(u64 address, u64 size) {
  Allocation* memory = allocation_at(address);
  if (!memory || address < memory->address || address + size > memory->address + memory->size)
    fail(INVALID_VALUE, "%lu bytes at %#lx are not in one live allocation", size, address);
  return memory->data.get() + (address - memory->address);
}

Allocation* holder(u64 address) {
  Allocation* memory = allocation_at(address);
  if (!memory || address - memory->address >= memory->size) throw Fault{INVALID_VALUE};
  return memory;
}

u64 new_memory(u64 size) {
  if (!size) throw Fault{INVALID_VALUE};
  if (state.used + size > state.capacity) finish_everything();
  if (state.used + size > state.capacity) throw Fault{OUT_OF_MEMORY};
  u64 address = allocate(size)->address;
  allocation_at(address)->gpu = current_gpu();
  return state.used += size, state.allocations.insert(address), address;
}

void free_memory(u64 address) {
  if (!state.allocations.erase(address))
    fail(INVALID_VALUE, "freeing %#lx, which is not allocated", address);
  state.used -= allocation_at(address)->size, release(allocation_at(address));
}

// As for pageable memory, the host's bytes are taken at once.
void upload(u64 to, const u8* from, size_t size, Stream* stream) {
  if (!size) return;
  device_bytes(to, size);
  note("upload", stream, size);
  enqueue(stream_of(stream), [=, staged = std::vector<u8>(from, from + size)] {
    memcpy(device_bytes(to, size), staged.data(), size);
  });
}

void download(void* to, u64 from, size_t size, Stream* stream) {
  note("download", stream, size);
  finish(stream_of(stream));
  if (size) memcpy(to, device_bytes(from, size), size);
}

void record(Event* event, Stream* stream) {
  note("record", stream);
  auto time = live(state.events, event)->milliseconds = std::make_shared<double>();
  event->work = enqueue(stream_of(stream), [time] {
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    *time = std::chrono::duration<double, std::milli>(now).count();
  });
}

double time_of(Event* event) {
  if (!live(state.events, event)->work) fail(INVALID_HANDLE, "an event that was never recorded");
  finish(event->work);
  return *event->milliseconds;
}

// An image is PTX, or a cubin whose PTX the hook has kept under the cubin's size and CRC-32.
string name_of(const u8* data, size_t size) {
  u32 crc = ~0u;
  for (size_t n = 0; n < size; n++) {
    crc ^= data[n];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  char name[32];
  return snprintf(name, sizeof name, "%zx-%08x", size, ~crc), name;
}

Module* load_image(const void* image, int gpu) {
  string id = "text", text;
  if (memcmp(image, ELFMAG, SELFMAG))
    text = (const char*)image;
  else {
    auto& elf = *(const Elf64_Ehdr*)image;
    id = name_of((const u8*)image, std::max(elf.e_shoff + elf.e_shnum * elf.e_shentsize,
                                            elf.e_phoff + elf.e_phnum * elf.e_phentsize));
    std::ifstream file(setting("EMULATED_GPU_STORE") + "/" + id + ".ptx");
    if (!file)
      fail(NO_BINARY_FOR_GPU, "no PTX was kept for the cubin %s; clear the kernel cache",
           id.c_str());
    text = (std::stringstream() << file.rdbuf()).str();
  }
  std::shared_ptr<Module> module;
  try {
    module = parse(text);
  } catch (Fault& fault) {
    fail(fault.status, "%s.ptx: %s", id.c_str(), fault.text.c_str());
  }
  if (module->target > 10 * card->major + card->minor ||
      (id != "text" && module->target / 10 != card->major))
    fail(NO_BINARY_FOR_GPU, "code for sm_%d on the %s", module->target, card->name);
  module->id = id, module->gpu = gpu;
  for (auto& [_, f] : module->functions) {
    if (f.static_shared() > DEFAULT_SHARED) fail(INVALID_PTX, "too much static shared memory");
    f.most_dynamic = DEFAULT_SHARED - f.static_shared();
  }
  for (auto& [_, f] : module->functions) state.functions.insert(&f);
  return (state.modules[module.get()] = module).get();
}

void unload(Module* module) {
  if (!state.modules.count(module)) fail(INVALID_HANDLE, "a module that is not loaded");
  for (auto& [_, f] : module->functions) state.functions.erase(&f);
  state.modules.erase(module);
}

Function* entry(Module* module, const char* name) {
  if (!state.modules.count(module)) fail(INVALID_HANDLE, "a module that is not loaded");
  if (!module->functions.count(name) || !module->functions[name].entry) throw Fault{NOT_FOUND};
  return &module->functions[name];
}

// `which` is a CUfunction_attribute.
int function_attribute(Function* f, int which) {
  switch (which) {
    case 0:
      return f->most_threads;
    case 1:
      return f->static_shared();
    case 3:
      return f->module->local_bytes;
    case 5:
    case 6:
      return f->module->target;
    case 8:
      return f->most_dynamic;
  }
  return 0;
}

void set_function_attribute(Function* f, int which, int value) {
  if (which != 8) return;
  if (value < 0 || value + f->static_shared() > u32(card->shared_optin))
    fail(INVALID_VALUE, "%d bytes of dynamic shared memory are too many for the %s", value,
         card->name);
  f->most_dynamic = value;
}

// `which` is a CUdevice_attribute.
int device_attribute(int which) {
  switch (which) {
    case 1:
    case 2:
    case 3:
      return 1024;  // threads in a block, and along x and y
    case 4:
      return 64;
    case 5:
      return 0x7FFFFFFF;  // blocks along x, y and z
    case 6:
    case 7:
      return 65535;
    case 8:
      return DEFAULT_SHARED;
    case 9:
    case 12:
    case 82:
      return 65536;  // constant bytes and registers
    case 10:
      return 32;
    case 16:
      return card->multiprocessors;
    case 39:
      return card->threads;
    case 41:
    case 115:
      return 1;  // unified addresses and memory pools
    case 75:
      return card->major;
    case 76:
      return card->minor;
    case 81:
      return card->shared;
    case 97:
      return card->shared_optin;
  }
  return 0;
}

void enqueue_or_capture(Stream* handle, const std::function<void()>& action) {
  Stream& stream = stream_of(handle);
  if (stream.capture) return stream.capture->push_back(action);
  enqueue(stream, action);
}

void launch(Launch l, Stream* stream, void** params, void** extra) {
  Function& f = *live(state.functions, l.function);
  l.gpu = current_gpu();
  if (f.module->gpu != ANY_GPU && f.module->gpu != l.gpu)
    fail(INVALID_HANDLE, "a launch on GPU %d of code loaded on GPU %d", l.gpu, f.module->gpu);
  for (int axis = 0; axis < 3; axis++)
    if (l.grid[axis] - 1 >= u32(device_attribute(5 + axis)) ||
        l.block[axis] - 1 >= u32(device_attribute(2 + axis)))
      fail(INVALID_VALUE, "a launch of %u blocks and %u threads along axis %d", l.grid[axis],
           l.block[axis], axis);
  if (l.block[0] * l.block[1] * l.block[2] > f.most_threads)
    fail(INVALID_VALUE, "a block of over %u threads", f.most_threads);
  if (l.dynamic > f.most_dynamic)
    fail(INVALID_VALUE, "over %u bytes of dynamic shared memory", f.most_dynamic);
  if (extra) fail(NOT_SUPPORTED, "a launch with `extra`");
  for (Range param : f.params)
    l.params.insert(l.params.end(), (u8*)*params, (u8*)*params + param.size), params++;
  if (l.params.size() > 32764) fail(INVALID_VALUE, "too many parameters");
  if (!stream_of(stream).capture) note("launch", stream);
  enqueue_or_capture(stream, [l, module = std::weak_ptr(state.modules[f.module])] {
    if (module.expired()) fail(INVALID_HANDLE, "a launch whose module has been unloaded");
    execute(l);
  });
}

const char* error_name(int status) {
  static const std::map<int, const char*> NAMES = {
      {OK, "CUDA_SUCCESS"},
#define NAME(x) {x, "CUDA_ERROR_" #x}
      NAME(INVALID_VALUE),   NAME(OUT_OF_MEMORY),      NAME(NOT_INITIALIZED),
      NAME(INVALID_DEVICE),  NAME(INVALID_CONTEXT),    NAME(NO_BINARY_FOR_GPU),
      NAME(INVALID_PTX),     NAME(INVALID_HANDLE),     NAME(NOT_FOUND),
      NAME(ILLEGAL_ADDRESS), NAME(MISALIGNED_ADDRESS), NAME(LAUNCH_FAILED),
      NAME(NOT_SUPPORTED),   NAME(CAPTURE_UNSUPPORTED), NAME(CAPTURE_INVALIDATED)};
  return NAMES.count(status) ? NAMES.at(status) : "CUDA_ERROR_UNKNOWN";
}

// Every other function of the driver exists, and says that it is missing when it is called.
std::vector<string>& missing = *new std::vector<string>;

__attribute__((noinline)) int report_absent(size_t n) {
  return guarded(NOTHING, [n] {
    fail(NOT_SUPPORTED, "the driver call %s is not implemented", missing[n].c_str());
  });
}

template <size_t N>
int absent() {
  return report_absent(N);
}

template <size_t... N>
auto absent_table(std::index_sequence<N...>) {
  return std::array<int (*)(), sizeof...(N)>{absent<N>...};
}

void* procedure(string name, int version) {
  static const auto ABSENT = absent_table(std::make_index_sequence<1024>());
  static void* self = [] {
    Dl_info info;
    dladdr((void*)&device_attribute, &info);
    return dlopen(info.dli_fname, RTLD_NOW);
  }();
  if (version >= 13000 && (name == "cuCtxGetDevice" || name == "cuCtxSynchronize")) name += "_v2";
  if (void* found = dlsym(self, name.c_str())) return found;
  size_t n = 0;
  while (n < missing.size() && missing[n] != name) n++;
  if (n == missing.size()) missing.push_back(name);
  return n < ABSENT.size() ? (void*)ABSENT[n] : nullptr;
}

struct LaunchConfig {
  u32 grid[3], block[3], dynamic;
  Stream* stream;
  void* attributes;
  u32 count;
};
}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT int cuInit(unsigned) {
  if (owner && owner != getpid()) return NOT_INITIALIZED;
  return guarded(NOTHING, [] {
    for (const Card& known : CARDS)
      if (setting("EMULATED_GPU", "h100") == known.key) card = &known;
    if (!card) fail(INVALID_DEVICE, "EMULATED_GPU must be h100, a100, 4090 or t4");
    if (!owner) state.capacity = card->gib << 30;
    owner = getpid();
  });
}

EXPORT int cuGetProcAddress_v2(const char* name, void** to, int version, u64, int* status) {
  return guarded(NOTHING, [&] {
    *to = procedure(name, version);
    if (status) *status = 0;
  });
}

EXPORT int cuDriverGetVersion(int* to) {
  return guarded(NOTHING, [&] { *to = 13000; });
}

EXPORT int cuGetErrorName(int status, const char** to) {
  return guarded(NOTHING, [&] { *to = error_name(status); });
}

EXPORT int cuGetErrorString(int status, const char** to) {
  return guarded(NOTHING, [&] { *to = error_name(status); });
}

EXPORT int cuDeviceGetCount(int* to) {
  return guarded(INIT, [&] { *to = GPUS; });
}

EXPORT int cuDeviceGet(int* to, int number) {
  return guarded(INIT, [&] {
    check_device(number);
    *to = number;
  });
}

EXPORT int cuDeviceGetName(char* to, int size, int device) {
  return guarded(INIT, [&] {
    check_device(device);
    snprintf(to, size, "%s", card->name);
  });
}

EXPORT int cuDeviceGetUuid(char* to, int device) {
  return guarded(INIT, [&] {
    check_device(device);
    memset(to, 7 + device, 16);
  });
}

EXPORT int cuDeviceTotalMem(size_t* to, int device) {
  return guarded(INIT, [&] {
    check_device(device);
    *to = card->gib << 30;
  });
}

EXPORT int cuDeviceGetAttribute(int* to, int which, int device) {
  return guarded(INIT, [&] {
    check_device(device);
    *to = device_attribute(which);
  });
}

EXPORT int cuDevicePrimaryCtxRetain(void** to, int device) {
  return guarded(INIT, [&] {
    check_device(device);
    primary_contexts[device] = 1;
    *to = &primary_contexts[device];
  });
}

EXPORT int cuDevicePrimaryCtxRelease(int device) {
  return guarded(INIT, [&] { check_device(device); });
}

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return guarded(INIT, [&] {
    check_device(device);
    *flags = 0;
    *active = primary_contexts[device];
  });
}

EXPORT int cuCtxGetCurrent(void** to) {
  return guarded(INIT, [&] { *to = contexts.empty() ? nullptr : contexts.back(); });
}

EXPORT int cuCtxSetCurrent(int* context) {
  return guarded(INIT, [&] {
    if (!contexts.empty()) contexts.pop_back();
    if (context) contexts.push_back(context);
  });
}

EXPORT int cuCtxPushCurrent(int* context) {
  return guarded(INIT, [&] {
    if (u64(context - primary_contexts) >= GPUS) throw Fault{INVALID_CONTEXT};
    contexts.push_back(context);
  });
}

EXPORT int cuCtxPopCurrent(void** to) {
  return guarded(CONTEXT, [&] {
    if (to) *to = contexts.back();
    contexts.pop_back();
  });
}

EXPORT int cuCtxGetDevice(int* to) {
  return guarded(CONTEXT, [&] { *to = current_gpu(); });
}

EXPORT int cuCtxGetDevice_v2(int* to, int* context) {
  return guarded(INIT, [&] {
    if (!context && contexts.empty()) throw Fault{INVALID_CONTEXT};
    *to = context ? context - primary_contexts : current_gpu();
  });
}

EXPORT int cuCtxSynchronize() {
  return guarded(CONTEXT, [&] { synchronize_context(); });
}

EXPORT int cuCtxSynchronize_v2(void* context) {
  return guarded(INIT, [&] {
    if (!context && contexts.empty()) throw Fault{INVALID_CONTEXT};
    synchronize_context();
  });
}

EXPORT int cuMemGetInfo(size_t* left, size_t* all) {
  return guarded(CONTEXT, [&] { *all = card->gib << 30, *left = *all - state.used; });
}

EXPORT int cuMemAlloc(u64* to, size_t size) {
  return guarded(CONTEXT, [&] {
    forbid_in_capture("cuMemAlloc");
    *to = new_memory(size);
  });
}

EXPORT int cuMemFree(u64 address) {
  return guarded(CONTEXT, [&] {
    forbid_in_capture("cuMemFree");
    finish_everything();
    free_memory(address);
  });
}

EXPORT int cuMemPoolCreate(void** to, const int* properties) {
  return guarded(INIT, [&] {
    if (properties[0] != 1 || properties[2] != 1)
      fail(INVALID_VALUE, "a pool must be pinned, on a device");
    check_device(properties[3]);
    *to = &pools[properties[3]];
  });
}

EXPORT int cuMemPoolSetAttribute(int* pool, int, void*) {
  return guarded(INIT, [&] { check_device(pool - pools); });
}

EXPORT int cuMemAllocFromPoolAsync(u64* to, size_t size, void* pool, Stream* s) {
  return guarded(CONTEXT, [&] {
    if (pool != &pools[current_gpu()]) throw Fault{INVALID_VALUE};
    forbid_in_capture("an allocation");
    note("allocate", s, size);
    enqueue(stream_of(s), nullptr);
    *to = new_memory(size);
  });
}

EXPORT int cuMemFreeAsync(u64 address, Stream* s) {
  return guarded(CONTEXT, [&] {
    forbid_in_capture("freeing");
    note("free", s);
    enqueue(stream_of(s), [=] { free_memory(address); });
  });
}

EXPORT int cuMemGetAddressRange(u64* start, size_t* size, u64 address) {
  return guarded(CONTEXT, [&] {
    if (start) *start = holder(address)->address;
    if (size) *size = holder(address)->size;
  });
}

EXPORT int cuPointerGetAttribute(void* to, int which, u64 address) {
  return guarded(INIT, [&] {
    int gpu = std::max(holder(address)->gpu, 0);
    if (which == 1)
      *(void**)to = &primary_contexts[gpu];
    else if (which == 2)
      *(int*)to = 2;  // device memory
    else if (which == 3)
      *(u64*)to = address;
    else if (which == 8)
      *(int*)to = 0;  // not managed
    else if (which == 9)
      *(int*)to = gpu;
    else
      fail(NOT_SUPPORTED, "pointer attribute %d", which);
  });
}

EXPORT int cuMemcpyHtoDAsync(u64 to, void* from, size_t n, Stream* s) {
  return guarded(CONTEXT, [&] { upload(to, (u8*)from, n, s); });
}

EXPORT int cuMemcpyDtoHAsync(void* to, u64 from, size_t n, Stream* s) {
  return guarded(CONTEXT, [&] { download(to, from, n, s); });
}

EXPORT int cuMemcpyDtoDAsync(u64 to, u64 from, size_t n, Stream* s) {
  return guarded(CONTEXT, [&] {
    if (n) enqueue_or_capture(s, [=] { memmove(device_bytes(to, n), device_bytes(from, n), n); });
  });
}

EXPORT int cuMemsetD8Async(u64 to, u8 value, size_t n, Stream* s) {
  return guarded(CONTEXT, [&] {
    if (n) enqueue(stream_of(s), [=] { memset(device_bytes(to, n), value, n); });
  });
}

EXPORT int cuMemcpyHtoD(u64 to, void* from, size_t n) {
  int status = cuMemcpyHtoDAsync(to, from, n, nullptr);
  return status ? status : guarded(CONTEXT, [] { finish(stream_of(nullptr)); });
}

EXPORT int cuMemcpyDtoH(void* to, u64 from, size_t n) {
  return cuMemcpyDtoHAsync(to, from, n, nullptr);
}

EXPORT int cuMemcpyDtoD(u64 to, u64 from, size_t n) {
  return cuMemcpyDtoDAsync(to, from, n, nullptr);
}

EXPORT int cuMemsetD8(u64 to, u8 value, size_t n) { return cuMemsetD8Async(to, value, n, nullptr); }

EXPORT int cuStreamCreate(Stream** to, unsigned flags) {
  return guarded(CONTEXT, [&] { *to = new_stream(!(flags & 1)); });
}

EXPORT int cuStreamDestroy(Stream* s) {
  return guarded(INIT, [&] { destroy_stream(s); });
}

EXPORT int cuStreamSynchronize(Stream* s) {
  return guarded(CONTEXT, [&] {
    forbid_in_capture("a wait");
    note("wait", s);
    finish(stream_of(s));
  });
}

EXPORT int cuStreamQuery(Stream* s) {
  return guarded(CONTEXT, [&] { finish(stream_of(s)); });
}

EXPORT int cuStreamWaitEvent(Stream* s, Event* e, unsigned) {
  return guarded(CONTEXT, [&] {
    note("follow", s);
    enqueue(stream_of(s), nullptr, live(state.events, e)->work);
  });
}

EXPORT int cuEventCreate(Event** to, unsigned) {
  return guarded(CONTEXT, [&] { *to = made(state.events, new Event); });
}

EXPORT int cuEventDestroy(Event* e) {
  return guarded(INIT, [&] { destroy(state.events, e); });
}

EXPORT int cuEventRecord(Event* e, Stream* s) {
  return guarded(CONTEXT, [&] { record(e, s); });
}

EXPORT int cuEventSynchronize(Event* e) {
  return guarded(INIT, [&] { finish(live(state.events, e)->work); });
}

EXPORT int cuEventQuery(Event* e) {
  return guarded(INIT, [&] { finish(live(state.events, e)->work); });
}

EXPORT int cuEventElapsedTime(float* to, Event* a, Event* b) {
  return guarded(INIT, [&] {
    double start = time_of(a);
    *to = time_of(b) - start;
  });
}

EXPORT int cuStreamBeginCapture(Stream* s, int mode) {
  return guarded(CONTEXT, [&] {
    if (u64(s) <= 2 || stream_of(s).capture)
      fail(CAPTURE_UNSUPPORTED, "this stream cannot be captured");
    s->capture = new Graph;
    s->is_relaxed = mode == RELAXED, s->is_invalidated = false;
  });
}

EXPORT int cuStreamEndCapture(Stream* s, Graph** to) {
  return guarded(CONTEXT, [&] {
    if (!stream_of(s).capture) fail(INVALID_VALUE, "the stream is not capturing");
    *to = made(state.graphs, s->capture);
    s->capture = nullptr;
    if (s->is_invalidated) throw Fault{CAPTURE_INVALIDATED};
  });
}

EXPORT int cuStreamIsCapturing(Stream* s, int* to) {
  return guarded(CONTEXT, [&] { *to = stream_of(s).capture != nullptr; });
}

EXPORT int cuThreadExchangeStreamCaptureMode(int* mode) {
  return guarded(INIT, [&] { std::swap(*mode, capture_mode); });
}

EXPORT int cuGraphInstantiateWithFlags(Graph** to, Graph* g, u64) {
  return guarded(CONTEXT, [&] { *to = made(state.graphs, new Graph(*live(state.graphs, g))); });
}

EXPORT int cuGraphDestroy(Graph* g) {
  return guarded(INIT, [&] { destroy(state.graphs, g); });
}

EXPORT int cuGraphExecDestroy(Graph* g) {
  return guarded(INIT, [&] { destroy(state.graphs, g); });
}

EXPORT int cuGraphLaunch(Graph* g, Stream* s) {
  return guarded(CONTEXT, [&] {
    if (stream_of(s).capture) fail(CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
    note("graph", s);
    for (auto& node : *live(state.graphs, g)) enqueue(stream_of(s), node);
  });
}

EXPORT int cuModuleLoadData(Module** to, const void* image) {
  return guarded(CONTEXT, [&] { *to = load_image(image, current_gpu()); });
}

EXPORT int cuLibraryLoadData(Module** to, const void* image) {
  return guarded(INIT, [&] { *to = load_image(image, ANY_GPU); });
}

EXPORT int cuModuleUnload(Module* module) {
  return guarded(CONTEXT, [&] { unload(module); });
}

EXPORT int cuLibraryUnload(Module* module) {
  return guarded(INIT, [&] {
    finish_everything();
    unload(module);
  });
}

EXPORT int cuModuleGetFunction(Function** to, Module* module, const char* name) {
  return guarded(CONTEXT, [&] { *to = entry(module, name); });
}

EXPORT int cuLibraryGetKernel(Function** to, Module* module, const char* name) {
  return guarded(INIT, [&] { *to = entry(module, name); });
}

EXPORT int cuLibraryGetModule(Module** to, Module* module) {
  return guarded(CONTEXT, [&] { *to = module; });
}

EXPORT int cuKernelGetFunction(Function** to, Function* f) {
  return guarded(CONTEXT, [&] { *to = live(state.functions, f); });
}

EXPORT int cuFuncGetAttribute(int* to, int which, Function* f) {
  return guarded(INIT, [&] { *to = function_attribute(live(state.functions, f), which); });
}

EXPORT int cuKernelGetAttribute(int* to, int which, Function* f, int) {
  return guarded(INIT, [&] { *to = function_attribute(live(state.functions, f), which); });
}

EXPORT int cuFuncSetAttribute(Function* f, int which, int value) {
  return guarded(INIT, [&] { set_function_attribute(live(state.functions, f), which, value); });
}

EXPORT int cuKernelSetAttribute(int which, int value, Function* f, int) {
  return guarded(INIT, [&] { set_function_attribute(live(state.functions, f), which, value); });
}

EXPORT int cuLaunchKernel(Function* f, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz, u32 dynamic,
                          Stream* s, void** params, void** extra) {
  return guarded(CONTEXT,
                 [&] { launch({f, {gx, gy, gz}, {bx, by, bz}, dynamic}, s, params, extra); });
}

EXPORT int cuLaunchKernelEx(const LaunchConfig* c, Function* f, void** params, void** extra) {
  return guarded(CONTEXT, [&] {
    if (c->count) fail(NOT_SUPPORTED, "a launch with attributes");
    launch({f,
            {c->grid[0], c->grid[1], c->grid[2]},
            {c->block[0], c->block[1], c->block[2]},
            c->dynamic},
           c->stream, params, extra);
  });
}

// ---- For tests. No real driver has these.

// The events since the last call, a line each: the name, the stream and a count of bytes.
EXPORT const char* emulated_gpu_take_log() {
  static string& taken = *new string;
  std::lock_guard hold(state.lock);
  state.is_logging = true;
  return (taken = std::exchange(state.log, "")).c_str();
}

EXPORT u64 emulated_gpu_bytes_in_use() {
  guarded(INIT, [] { finish_everything(); });
  return state.used;
}

// Returns the capacity that it replaces.
EXPORT u64 emulated_gpu_set_capacity(u64 bytes) { return std::exchange(state.capacity, bytes); }
