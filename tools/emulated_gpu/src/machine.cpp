// Memory with its checks, and the scheduling of a launch's threads.
#include <algorithm>
#include <cfenv>
#include <cstdarg>
#include <cstdio>
#include <numeric>
#include <random>

#include "ptx.h"

void fail(Status status, const char* format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  throw Fault{status, text};
}

namespace {
constexpr u64 DEVICE_BASE = 0x100000000000, PAGE_BITS = 22;
std::vector<Allocation*>& pages = *new std::vector<Allocation*>;
std::mt19937 chance(getenv("EMULATED_GPU_SEED") ? atoi(getenv("EMULATED_GPU_SEED")) : 0);

// Junk is huge as a float or a signed integer, and of either sign, so minima and maxima show it.
u8 junk() { return chance() & 1 ? 0x7B : 0xFA; }

// A phase lasts from one barrier to the next.
struct SharedByte {
  u32 written_in, read_in;
  u16 writer, reader;
  bool exists, in_flight;
};

constexpr u16 SEVERAL = 0xFFFF;
u8 shared[WINDOW];
SharedByte shadow[WINDOW];
u32 phase;
u64 launch_stamp;
int launch_gpu;

enum Mark : u8 { WRITTEN = 1, CACHED = 2 };

void check_alignment(u64 address, u32 size) {
  if (address & (size - 1))
    fail(MISALIGNED_ADDRESS, "a misaligned access of %u bytes at %#lx", size, address);
}

u8* global_bytes(u64 address, u32 size, u8 mark) {
  Allocation* memory = allocation_at(address);
  u64 offset = memory ? address - memory->address : 0;
  if (!memory)
    fail(ILLEGAL_ADDRESS, "a global access at %#lx, which is in no live allocation", address);
  if (offset >= memory->size || offset + size > memory->size)
    fail(ILLEGAL_ADDRESS, "a global access of %u bytes at offset %ld of an allocation of %lu", size,
         offset, memory->size);
  if (memory->gpu != ANY_GPU && memory->gpu != launch_gpu)
    fail(ILLEGAL_ADDRESS, "GPU %d touches the memory of GPU %d", launch_gpu, memory->gpu);
  if (mark) {
    if (memory->stamp != launch_stamp) {
      if (!memory->marks) memory->marks.reset(new u8[memory->size]);
      memset(memory->marks.get(), 0, memory->size), memory->stamp = launch_stamp;
    }
    u8 *marks = &memory->marks[offset], seen = 0;
    for (u32 n = 0; n < size; n++) seen |= marks[n] |= mark;
    if (seen == (WRITTEN | CACHED))
      fail(LAUNCH_FAILED, "one launch both writes %#lx and reads it through the read-only cache",
           address);
  }
  return &memory->data[offset];
}

// `written` is null for a read.
u8* shared_bytes(Thread& t, u64 address, u32 size, bool writes, const u8* written) {
  for (u32 n = 0; n < size; n++) {
    if (address >= WINDOW || !shadow[address + n].exists)
      fail(ILLEGAL_ADDRESS, "a shared access of %u bytes at %#lx, outside every declared array",
           size, address);
    SharedByte& byte = shadow[address + n];
    if (byte.in_flight)
      fail(LAUNCH_FAILED, "a use of shared %#lx before the wait for its copy", address);
    bool same_again = written && written[n] == shared[address + n];
    if (byte.written_in == phase && byte.writer != t.id && !same_again)
      fail(LAUNCH_FAILED, "a race: thread %u wrote shared %#lx, with no barrier since", byte.writer,
           address);
    if (writes && byte.read_in == phase && byte.reader != t.id)
      fail(LAUNCH_FAILED, "a race: another thread read shared %#lx, with no barrier since",
           address);
    if (writes)
      byte.written_in = phase, byte.writer = t.id;
    else
      byte.reader = byte.read_in == phase && byte.reader != t.id ? SEVERAL : t.id,
      byte.read_in = phase;
  }
  return shared + address;
}

u8* bytes(Thread& t, Space space, u64 address, u32 size, const u8* written, bool cached) {
  check_alignment(address, size);
  if (space == GENERIC) {
    if (address - SHARED_WINDOW < WINDOW)
      space = SHARED, address -= SHARED_WINDOW;
    else if (address - LOCAL_WINDOW < WINDOW)
      space = LOCAL, address -= LOCAL_WINDOW;
    else
      space = GLOBAL;
  }
  if (space == GLOBAL) return global_bytes(address, size, written ? WRITTEN : cached ? CACHED : 0);
  if (space == SHARED) return shared_bytes(t, address, size, written, written);
  if (space == PARAM && address < WINDOW && address + size <= t.module->param_bytes)
    return t.param + address;
  if (space == LOCAL)
    for (Range array : t.module->locals)
      if (address - array.start < array.size && address + size <= array.start + array.size)
        return t.local + address;
  fail(ILLEGAL_ADDRESS, "a local access of %u bytes at %#lx, outside every declared array", size,
       address);
}

void run(Thread& t) {
  const Instruction* code = t.module->code.data();
  while (t.state == Thread::RUNNING) {
    const Instruction& i = code[t.pc++];
    if ((t.r[i.guard] & 1) != i.unless) i.run(t, i);
  }
}

// Completes the shuffle at which `t` waits, if all the lanes that it names have come.
bool shuffle(Thread* warp, u32 lanes, Thread& t) {
  const Instruction& i = t.module->code[t.pc - 1];
  u32 mask = t.r[i.op[4]], present = 0, values[32], valid[32];
  if (!(mask >> t.id % 32 & 1)) fail(LAUNCH_FAILED, "a shuffle whose mask leaves out its own lane");
  for (u32 lane = 0; lane < lanes; lane++)
    if (mask >> lane & 1 && warp[lane].state != Thread::EXITED) {
      if (warp[lane].state != Thread::AT_SHUFFLE || warp[lane].pc != t.pc) return false;
      present |= 1u << lane;
    }
  for (int lane = 0; lane < 32; lane++) {
    if (!(present >> lane & 1)) continue;
    const u64* r = warp[lane].r;
    int b = r[i.op[2]] & 31, clamp = r[i.op[3]] & 31, segment = r[i.op[3]] >> 8 & 31;
    int least = lane & segment, most = least | (clamp & ~segment);
    int from = i.mode == 0   ? lane - b
               : i.mode == 1 ? lane + b
               : i.mode == 2 ? lane ^ b
                             : least | (b & ~segment);
    if (!(valid[lane] = i.mode == 0 ? from >= most : from <= most)) from = lane;
    if (!(present >> from & 1))
      fail(LAUNCH_FAILED, "a shuffle reads lane %d, which takes no part", from);
    values[lane] = warp[from].r[i.op[1]];
  }
  for (u32 lane = 0; lane < lanes; lane++)
    if (present >> lane & 1)
      warp[lane].r[i.op[5]] = valid[lane], warp[lane].r[i.op[0]] = values[lane],
      warp[lane].state = Thread::RUNNING;
  return true;
}

// Each thread runs alone as far as it can. Warps and lanes take their turns in a random order.
void run_block(std::vector<Thread>& threads, Thread*& current) {
  std::vector<u32> warps((threads.size() + 31) / 32);
  std::iota(warps.begin(), warps.end(), 0);
  for (bool waiting = true; waiting;) {
    phase++, waiting = false;
    std::shuffle(warps.begin(), warps.end(), chance);
    for (u32 number : warps) {
      Thread* warp = &threads[32 * number];
      u32 lanes = std::min<size_t>(32, threads.size() - 32 * number), order = chance() % 32;
      for (bool moved = true; moved;) {
        moved = false;
        for (u32 n = 0; n < 32; n++)
          if ((n ^ order) < lanes) run(*(current = &warp[n ^ order]));
        for (u32 n = 0; n < lanes; n++)
          if (warp[n].state == Thread::AT_SHUFFLE)
            moved |= shuffle(warp, lanes, *(current = &warp[n]));
      }
      u32 barrier = 0;
      for (u32 n = 0; n < lanes; n++) {
        Thread& t = *(current = &warp[n]);
        if (t.state == Thread::AT_SHUFFLE)
          fail(LAUNCH_FAILED, "a shuffle that not all of its lanes reach");
        if (t.state != Thread::AT_BARRIER) continue;
        const Instruction& i = t.module->code[t.pc - 1];
        if (u32(t.r[i.op[0]])) fail(NOT_SUPPORTED, "a barrier other than 0");
        if (barrier && barrier != t.pc && i.flag)
          fail(LAUNCH_FAILED, "the lanes of a warp wait at different barriers");
        barrier = t.pc, waiting = true;
      }
    }
    for (Thread& t : threads)
      if (t.state == Thread::AT_BARRIER) t.state = Thread::RUNNING;
  }
}
}  // namespace

Allocation* allocate(u64 size, u64 alignment) {
  u64 lead = 4096 + alignment;  // so it is no better aligned than it must be
  auto* memory = new Allocation{DEVICE_BASE + (pages.size() << PAGE_BITS) + lead, size};
  memory->data.reset(new u8[size]);
  memset(memory->data.get(), junk(), size);
  pages.insert(pages.end(), ((2 * lead + size) >> PAGE_BITS) + 1, memory);
  return memory;
}

Allocation* allocation_at(u64 address) {
  u64 page = (address - DEVICE_BASE) >> PAGE_BITS;
  return page < pages.size() ? pages[page] : nullptr;
}

void release(Allocation* memory) {
  for (u64 page = (memory->address - DEVICE_BASE) >> PAGE_BITS;
       page < pages.size() && pages[page] == memory; page++)
    pages[page] = nullptr;
  delete memory;
}

void load(Thread& t, Space space, u64 address, u32 size, u8* to, bool cached) {
  // NVVM widens some loads past an array's end, and names the bytes that count in a pragma.
  if (u32 used = t.module->code[t.pc - 1].op[5]) {
    check_alignment(address, size);
    for (u32 n = 0; n < size; n++)
      to[n] = used >> n & 1 ? *bytes(t, space, address + n, 1, nullptr, cached) : 0x7B;
  } else
    memcpy(to, bytes(t, space, address, size, nullptr, cached), size);
}

void store(Thread& t, Space space, u64 address, u32 size, const u8* from) {
  memcpy(bytes(t, space, address, size, from, false), from, size);
}

// A copy may write at any time from its start to its wait, so both count as writes.
void start_copy(Thread& t, u64 target, u64 source, u32 size, u32 filled) {
  check_alignment(target, size), check_alignment(source, size);
  if (filled > size) fail(LAUNCH_FAILED, "a copy's source is larger than its target");
  memset(shared_bytes(t, target, size, true, nullptr), 0x7B, size);
  for (u32 n = 0; n < size; n++) shadow[target + n].in_flight = true;
  t.open.push_back({u32(target), size, filled, filled ? global_bytes(source, filled, 0) : shared});
}

void finish_copies(Thread& t, size_t groups_left) {
  for (; t.groups.size() > groups_left; t.groups.pop_front())
    for (Copy copy : t.groups.front()) {
      for (u32 n = 0; n < copy.size; n++) shadow[copy.target + n].in_flight = false;
      u8* target = shared_bytes(t, copy.target, copy.size, true, nullptr);
      memset(target, 0, copy.size), memcpy(target, copy.source, copy.filled);
    }
}

void execute(const Launch& launch) {
  const Function& f = *launch.function;
  const Module& m = *f.module;
  const u32 *grid = launch.grid, *block = launch.block;
  std::vector<Thread> threads(block[0] * block[1] * block[2]);
  std::vector<u64> registers(threads.size() * m.slots, 0x0101010101010101 * junk());
  std::vector<u8> params(threads.size() * m.param_bytes, junk()),
      locals(threads.size() * m.local_bytes);
  auto set_axes = [](u64* to, u64 n, const u32* extents) {
    for (int axis = 0; axis < 3; n /= extents[axis++]) to[axis] = n % extents[axis];
  };
  for (u32 id = 0; id < threads.size(); id++) {
    Thread& t = threads[id];
    t.id = id, t.module = &m, t.r = &registers[size_t(id) * m.slots];
    t.param = params.data() + id * m.param_bytes, t.local = locals.data() + id * m.local_bytes;
    for (auto [slot, value] : m.literals) t.r[slot] = value;
    set_axes(t.r + TID, id, block), t.r[LANEID] = id % 32, t.r[DYNAMIC_SIZE] = launch.dynamic;
    std::copy(block, block + 3, t.r + NTID), std::copy(grid, grid + 3, t.r + NCTAID);
    const u8* from = launch.params.data();
    for (Range param : f.params)
      memcpy(t.param + param.start, from, param.size), from += param.size;
  }
  auto arrays = f.shared;
  for (auto& [_, other] : m.functions)
    if (!other.entry) arrays.insert(other.shared.begin(), other.shared.end());
  arrays[m.literals.at(DYNAMIC_BASE)] = launch.dynamic;
  std::vector<u64> blocks(u64(grid[0]) * grid[1] * grid[2]);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), chance);

  struct Tidy {
    std::map<u32, u32>& arrays;
    fenv_t host;

    ~Tidy() {
      fesetenv(&host);
      for (auto [start, size] : arrays) std::fill_n(shadow + start, size, SharedByte{});
    }
  } tidy{arrays};

  fegetenv(&tidy.host), fesetenv(FE_DFL_ENV);
  launch_stamp++, launch_gpu = launch.gpu;
  Thread* current = nullptr;
  try {
    for (u64 number : blocks) {
      phase = 0;
      std::fill(locals.begin(), locals.end(), junk());
      for (auto [start, size] : arrays)
        memset(shared + start, junk(), size),
            std::fill_n(shadow + start, size, SharedByte{.exists = true});
      u64 place[3];
      set_axes(place, number, grid);
      for (Thread& t : threads) {
        std::copy(place, place + 3, t.r + CTAID);
        t.pc = f.first, t.state = Thread::RUNNING, t.returns.clear(), t.open.clear(),
        t.groups.clear();
      }
      run_block(threads, current);
    }
  } catch (Fault& fault) {
    const u64* r = current->r;
    auto& [line, opcode] = m.source[current->pc - 1];
    fail(fault.status, "%s.ptx:%d: %s in thread (%lu, %lu, %lu) of block (%lu, %lu, %lu): %s",
         m.id.c_str(), line, opcode.c_str(), r[TID], r[TID + 1], r[TID + 2], r[CTAID], r[CTAID + 1],
         r[CTAID + 2], fault.text.c_str());
  }
}
