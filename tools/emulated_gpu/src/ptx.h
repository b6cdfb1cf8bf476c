// What the parser, the instructions, the scheduler and the stand-in driver share.
#pragma once
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

enum Status {  // CUresult
  OK = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  INVALID_PTX = 218,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  ILLEGAL_ADDRESS = 700,
  MISALIGNED_ADDRESS = 716,
  LAUNCH_FAILED = 719,
  NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

struct Fault {
  Status status;
  std::string text;
};

[[noreturn]] void fail(Status, const char* format, ...) __attribute__((format(printf, 2, 3)));

// ---- Device memory. Its addresses mean nothing to the host, and are never used twice.
constexpr int ANY_GPU = -1;

struct Allocation {
  u64 address, size;
  std::unique_ptr<u8[]> data, marks;  // marks: what the launch `stamp` did to each byte
  u64 stamp = 0;
  int gpu = ANY_GPU;
};

Allocation* allocate(u64 size, u64 alignment = 256);
Allocation* allocation_at(u64 address);
void release(Allocation*);

// ---- Code
enum Space { GENERIC, GLOBAL, SHARED, LOCAL, PARAM };

constexpr u64 SHARED_WINDOW = 0x0A0000000000, LOCAL_WINDOW = 0x0B0000000000, WINDOW = 1 << 20;
constexpr u32 DYNAMIC_SHARED = WINDOW / 2;

// Registers, special registers and literals all have a slot in a thread's file.
enum {
  SINK,
  TID,
  NTID = TID + 3,
  CTAID = NTID + 3,
  NCTAID = CTAID + 3,
  LANEID = NCTAID + 3,
  ALWAYS,
  DYNAMIC_BASE,
  DYNAMIC_SIZE,
  FIRST_FREE_SLOT
};

struct Thread;

struct Instruction {
  void (*run)(Thread&, const Instruction&) = nullptr;
  u32 guard = ALWAYS;
  u32 op[6] = {};
  s32 extra = 0;  // an address's offset, a branch's target or a call's number
  // `unless` negates the guard. Each opcode has its own use for `mode`, `count` and `flag`.
  u8 unless = 0, mode = 0, rounding = 0, count = 1;
  bool ftz = false, sat = false, narrow = false, flag = false;
};

struct Operand {
  enum { SLOT, VECTOR, ADDRESS } kind = SLOT;

  std::vector<u32> slots;  // `a|b` is a SLOT with two
  s64 offset = 0;
  int bits = 0;      // of a register
  char literal = 0;  // 'i', 'f' or 'd'
  bool negated = false;
};

void decode(Instruction&, const std::string& opcode, const std::vector<Operand>&);

struct Range {
  u32 start, size;
};
struct Module;

struct Function {
  Module* module;
  std::string name;
  bool entry = false;
  u32 first = 0, most_threads = 1024, most_dynamic = 0;
  std::vector<Range> params, results;
  std::map<u32, u32> shared;  // the static arrays that it names: start, size

  u32 static_shared() const {
    u32 n = 0;
    for (auto [_, size] : shared) n += size;
    return n;
  }
};

struct Call {
  std::string name;
  Function* callee;
  std::vector<Range> params, results;
};

struct Module {
  std::string id;
  int target = 0, gpu = ANY_GPU;
  std::vector<Instruction> code;
  std::vector<std::pair<int, std::string>> source;  // each instruction's line and opcode
  std::map<std::string, Function> functions;
  std::vector<Call> calls;
  std::map<u32, u64> literals;  // by slot
  std::vector<Range> locals;
  std::vector<Allocation*> globals;
  u32 slots = FIRST_FREE_SLOT, param_bytes = 0, local_bytes = 0, dynamic_alignment = 1;

  ~Module() {
    for (auto* global : globals) release(global);
  }
};

std::shared_ptr<Module> parse(const std::string& text);

// ---- Execution
struct Copy {
  u32 target, size, filled;
  const u8* source;
};

struct Thread {
  u64* r;
  u8 *param, *local;
  const Module* module;
  u32 pc, id;

  enum { RUNNING, AT_BARRIER, AT_SHUFFLE, EXITED } state;

  bool carry;
  std::vector<u32> returns;
  std::vector<Copy> open;
  std::deque<std::vector<Copy>> groups;
};

void load(Thread&, Space, u64 address, u32 size, u8* to, bool read_only_cache);
void store(Thread&, Space, u64 address, u32 size, const u8* from);
void start_copy(Thread&, u64 target, u64 source, u32 size, u32 filled);
void finish_copies(Thread&, size_t groups_left);

struct Launch {
  Function* function;
  u32 grid[3], block[3], dynamic;
  std::vector<u8> params;
  int gpu;
};

void execute(const Launch&);
