// What each PTX instruction does. An unknown instruction, type or modifier is an error.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "ptx.h"

namespace {
using std::string;
using f16 = _Float16;
template <class T>
constexpr bool is_float = std::is_floating_point_v<T> || std::is_same_v<T, f16>;
template <class T>
constexpr u32 BITS = 8 * sizeof(T);
template <class T>
using Unsigned = std::make_unsigned_t<T>;
template <class T>
using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;

// Writers extend a value to the slot's 64 bits, and readers take the bits of their own type.
template <class T>
T get(const Thread& t, u32 slot) {
  if constexpr (std::is_same_v<T, bool>)
    return t.r[slot] & 1;
  else {
    T value;
    memcpy(&value, &t.r[slot], sizeof value);
    return value;
  }
}

template <class T>
void put(Thread& t, u32 slot, T value) {
  if constexpr (is_float<T>) {
    u64 bits = 0;
    memcpy(&bits, &value, sizeof value);
    t.r[slot] = bits;
  } else
    t.r[slot] = u64(value);
}

// Arithmetic in 16 and 32 bits gives one NaN. Only 64-bit arithmetic keeps a payload.
template <class T>
void put_result(Thread& t, u32 slot, T value) {
  if (sizeof(T) < 8 && value != value)
    t.r[slot] = sizeof(T) == 4 ? 0x7FFFFFFF : 0x7FFF;
  else
    put<T>(t, slot, value);
}

template <class T>
T flush(T x) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x;
  else
    return x;
}

template <class T>
T saturate(T x) {
  return x > 0 ? (x < 1 ? x : T(1)) : T(0);
}

template <class T>
T source(const Thread& t, const Instruction& i, int n) {
  return i.ftz ? flush(get<T>(t, i.op[n])) : get<T>(t, i.op[n]);
}

const int ROUNDINGS[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

template <class R, class T, class F>
void arithmetic(Thread& t, const Instruction& i, F f) {
  if (!(i.rounding | i.ftz | i.sat))
    return put_result<R>(t, i.op[0], f(get<T>(t, i.op[1]), get<T>(t, i.op[2]), get<T>(t, i.op[3])));
  volatile T a = source<T>(t, i, 1), b = source<T>(t, i, 2), c = source<T>(t, i, 3);
  if (i.rounding) fesetround(ROUNDINGS[i.rounding]);
  volatile R rounded = f(a, b, c);
  if (i.rounding) fesetround(FE_TONEAREST);
  R result = i.ftz ? flush<R>(rounded) : rounded;
  put_result<R>(t, i.op[0], i.sat ? saturate(result) : result);
}

// The hardware's approximations are tables that are not published. These are rounded to nearest,
// or with EMULATED_GPU_APPROX=rough are the other neighbour of the true value.
float approximate(double exact) {
  static const bool rough =
      getenv("EMULATED_GPU_APPROX") && !strcmp(getenv("EMULATED_GPU_APPROX"), "rough");
  float near = exact;
  if (!rough || !std::isnormal(near) || near == exact) return near;
  return std::nextafter(near, exact > near ? INFINITY : -INFINITY);
}

double upper_word(double x) {
  u64 bits;
  memcpy(&bits, &x, 8);
  bits = x != x ? 0x7FFFFFFF00000000 : bits & 0xFFFFFFFF00000000;
  memcpy(&x, &bits, 8);
  return x;
}

double to_whole(double x, int rounding) {
  return rounding == 0   ? std::nearbyint(x)
         : rounding == 1 ? std::trunc(x)
         : rounding == 2 ? std::floor(x)
                         : std::ceil(x);
}

template <class T>
T extreme(T a, T b, bool most, bool keep_nan) {
  if (a != a || b != b) return keep_nan ? a + b : a != a ? b : a;
  if (a == b) return std::signbit(a) != most ? a : b;
  return (a > b) == most ? a : b;
}

// The mask has a bit each for less, equal, greater and unordered.
template <class T>
bool compare(T a, T b, u8 mask) {
  return mask & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

bool combine(const Thread& t, const Instruction& i, bool x) {
  bool c = get<bool>(t, i.op[3]) != i.flag;
  return i.count == 0 ? x : i.count == 1 ? x && c : i.count == 2 ? x || c : x != c;
}

u64 address(const Thread& t, const Instruction& i, int n) {
  return i.narrow ? u32(t.r[i.op[n]] + i.extra) : t.r[i.op[n]] + s64(i.extra);
}

template <class T>
void with_carry(Thread& t, const Instruction& i, T a, T b, bool subtract) {
  unsigned __int128 in = i.flag && t.carry, x = Unsigned<T>(a), y = Unsigned<T>(b);
  x = subtract ? x - y - in : x + y + in;
  if (i.mode) t.carry = (x >> BITS<T>) != 0;
  put<T>(t, i.op[0], T(x));
}

#define RUN(...) ins.run = [](Thread& t, const Instruction& i) { __VA_ARGS__; }
#define A get<T>(t, i.op[1])
#define B get<T>(t, i.op[2])
#define C get<T>(t, i.op[3])
#define U32(n) get<u32>(t, i.op[n])
#define FOR(types, ...)        \
  types(type, [&](auto zero) { \
    using T = decltype(zero);  \
    __VA_ARGS__;               \
  })
#define SET(...) RUN(put<T>(t, i.op[0], T(__VA_ARGS__)))
#define INTEGER(...) FOR(integers, SET(__VA_ARGS__))
#define ROUNDED(...) RUN(arithmetic<T, T>(t, i, [](T a, T b, T c) -> T { return __VA_ARGS__; }))
#define FLOAT(...) FOR(floats, ROUNDED(__VA_ARGS__))

template <class F>
void integers(const string& type, F f) {
  if (type == "s16")
    f(s16());
  else if (type == "u16" || type == "b16")
    f(u16());
  else if (type == "s32")
    f(s32());
  else if (type == "u32" || type == "b32")
    f(u32());
  else if (type == "s64")
    f(s64());
  else if (type == "u64" || type == "b64")
    f(u64());
}

template <class F>
void floats(const string& type, F f) {
  if (type == "f32")
    f(float());
  else if (type == "f64")
    f(double());
}

template <class F>
void numbers(const string& type, F f) {
  integers(type, f), floats(type, f);
}

template <class F>
void any_type(const string& type, F f) {
  if (type == "s8")
    f(s8());
  else if (type == "u8" || type == "b8")
    f(u8());
  else if (type == "f16")
    f(f16());
  else
    numbers(type, f);
}

struct Decoder {
  Instruction& ins;
  const std::vector<Operand>& operands;
  string name, type;
  std::vector<string> parts;

  bool has(const char* part) {
    auto found = std::find(parts.begin(), parts.end(), part);
    return found != parts.end() && (parts.erase(found), true);
  }

  int which(std::initializer_list<const char*> choices) {
    int n = 0;
    for (auto choice : choices)
      if (n++, has(choice)) return n - 1;
    return -1;
  }

  string last() {
    if (parts.empty()) return "";
    string part = parts.back();
    parts.pop_back();
    return part;
  }

  bool rounding() {
    int n = which({"rn", "rz", "rm", "rp"});
    ins.rounding = std::max(n, 0);
    return n >= 0;
  }

  Space space() {
    int n = which({"global", "const", "shared", "shared::cta", "local", "param"});
    return n < 0 ? GENERIC : n < 2 ? GLOBAL : n < 4 ? SHARED : n == 4 ? LOCAL : PARAM;
  }

  void take_address(int n, const Operand& o) {
    if (o.kind != Operand::ADDRESS || o.offset != s32(o.offset))
      fail(INVALID_PTX, "unknown form of address");
    ins.op[n] = o.slots[0], ins.extra = o.offset, ins.narrow = o.bits == 32;
  }

  void plain_operands() {
    for (size_t n = 0; n < operands.size(); n++) {
      const Operand& o = operands[n];
      bool pair = n == 0 && (name == "setp" || name == "shfl"),
           negated = n == 3 && (name == "setp" || name == "set");
      if (n > 4 || o.kind != Operand::SLOT || o.slots.size() > 1u + pair || (o.negated && !negated))
        fail(INVALID_PTX, "unknown form of operand");
      if (o.literal && type[0] == 'f' && o.literal != (type == "f32" ? 'f' : 'd') &&
          !(name == "selp" && n == 3))
        fail(INVALID_PTX, "a literal of another type");
      ins.op[n] = o.slots[0];
      if (o.slots.size() == 2) ins.op[5] = o.slots[1];
      if (o.negated) ins.flag = true;
    }
  }

  void memory() {
    bool loads = name != "st";
    ins.mode = space();
    ins.flag = has("nc") || name == "ldu";
    has("volatile"), which({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    ins.count = 1 << (1 + which({"v2", "v4"}));
    const Operand& data = operands.at(!loads);
    if (data.slots.size() != ins.count) return;
    take_address(4, operands.at(loads));
    std::copy(data.slots.begin(), data.slots.end(), ins.op);
    if (loads)
      FOR(any_type, RUN(T lanes[4]; load(t, Space(i.mode), address(t, i, 4), i.count * sizeof(T),
                                         (u8*)lanes, i.flag);
                        for (int n = 0; n < i.count; n++) put<T>(t, i.op[n], lanes[n])));
    else
      FOR(any_type,
          RUN(T lanes[4]; for (int n = 0; n < i.count; n++) lanes[n] = get<T>(t, i.op[n]);
              store(t, Space(i.mode), address(t, i, 4), i.count * sizeof(T), (u8*)lanes)));
  }

  void asynchronous_copy() {
    if (!has("async")) return;
    if (has("commit_group"))
      RUN(t.groups.push_back(std::move(t.open)); t.open.clear());
    else if (has("wait_all"))
      RUN(t.groups.push_back(std::move(t.open)); t.open.clear(); finish_copies(t, 0));
    else if (has("wait_group")) {
      plain_operands();
      RUN(finish_copies(t, U32(0)));
    } else if (int cache = which({"ca", "cg"});
               cache >= 0 && which({"shared", "shared::cta"}) >= 0 && has("global")) {
      if (operands.at(1).offset != s32(operands[1].offset) || operands.back().bits == 1) return;
      take_address(0, operands[0]);
      ins.op[1] = operands[1].slots[0], ins.op[4] = operands[1].offset, ins.flag = cache;
      ins.op[2] = operands.at(2).slots[0], ins.op[3] = operands.back().slots[0];
      RUN(u32 size = U32(2); if (size != 16 && (i.flag || (size != 4 && size != 8)))
              fail(LAUNCH_FAILED, "a copy of %u bytes", size);
          start_copy(t, address(t, i, 0), t.r[i.op[1]] + s32(i.op[4]), size, U32(3)));
    }
  }

  void packing_move() {
    bool packs = operands[1].kind == Operand::VECTOR;
    const auto& lanes = operands[packs].slots;
    if (type[0] != 'b' || (lanes.size() != 2 && lanes.size() != 4)) return;
    std::copy(lanes.begin(), lanes.end(), ins.op);
    ins.op[4] = operands[!packs].slots[0], ins.count = lanes.size(),
    ins.mode = atoi(&type[1]) / ins.count;
    if (packs)
      RUN(u64 x = 0; for (int n = 0; n < i.count; n++) x |= (t.r[i.op[n]] & ((1ull << i.mode) - 1))
                                                            << n * i.mode;
          t.r[i.op[4]] = x);
    else
      RUN(u64 x = t.r[i.op[4]]; for (int n = 0; n < i.count; n++) t.r[i.op[n]] =
                                    x >> n * i.mode & ((1ull << i.mode) - 1));
  }

  void conversion() {
    string result = last();
    ins.ftz = has("ftz"), ins.sat = has("sat");
    int whole = which({"rni", "rzi", "rmi", "rpi"});
    if (whole >= 0)
      ins.mode = whole;
    else
      rounding();
    any_type(result, [&](auto r) {
      using R = decltype(r);
      FOR(
          any_type,
          if constexpr (is_float<R>) {
            if (whole < 0)
              RUN(arithmetic<R, T>(t, i, [](T a, T, T) { return R(a); }));
            else if constexpr (std::is_same_v<R, T>)
              RUN(put_result<R>(t, i.op[0], R(to_whole(source<T>(t, i, 1), i.mode))));
          } else if constexpr (is_float<T>) {
            if (whole >= 0)
              RUN(using Limits = std::numeric_limits<R>;
                  double x = to_whole(source<T>(t, i, 1), i.mode);
                  R nan = sizeof(T) == 8 || sizeof(R) == 8 ? R(1ull << (BITS<R> - 1)) : R(0);
                  put<R>(t, i.op[0],
                         x != x                       ? nan
                         : x <= double(Limits::min()) ? Limits::min()
                         : x >= double(Limits::max()) ? Limits::max()
                                                      : R(x)));
          } else if (ins.sat)
              RUN(using Limits = std::numeric_limits<R>;
                  put<R>(t, i.op[0], R(std::clamp<__int128>(A, Limits::min(), Limits::max()))));
          else RUN(put<R>(t, i.op[0], R(A))););
    });
  }

  void comparison() {
    string result = name == "set" ? last() : "";
    static const u8 MASKS[] = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6, 10, 13, 9, 11, 12, 14, 7, 8};
    int test = which({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu",
                      "ltu", "leu", "gtu", "geu", "num", "nan"});
    if (test < 0) return;
    ins.mode = MASKS[test], ins.count = 1 + which({"and", "or", "xor"}), ins.ftz = has("ftz");
    ins.extra = result == "f32" ? 0x3F800000 : -1;
    if (name == "setp")
      FOR(numbers, RUN(bool x = compare(source<T>(t, i, 1), source<T>(t, i, 2), i.mode),
                       p = combine(t, i, x), q = combine(t, i, !x);
                       t.r[i.op[5]] = q, t.r[i.op[0]] = p));
    else if (result == "f32" || result == "u32" || result == "s32")
      FOR(numbers,
          RUN(t.r[i.op[0]] = combine(t, i, compare(source<T>(t, i, 1), source<T>(t, i, 2), i.mode))
                                 ? u32(i.extra)
                                 : 0));
  }

  void floating() {
    ins.ftz = has("ftz"), ins.sat = has("sat");
    if (has("approx")) {
      if (type == "f32") {
        using T = float;
        if (name == "ex2") ROUNDED(approximate(std::exp2(double(a))));
        if (name == "lg2") ROUNDED(approximate(std::log2(double(a))));
        if (name == "sin") ROUNDED(approximate(std::sin(double(a))));
        if (name == "cos") ROUNDED(approximate(std::cos(double(a))));
        if (name == "tanh") ROUNDED(approximate(std::tanh(double(a))));
        if (name == "rcp") ROUNDED(approximate(1 / double(a)));
        if (name == "sqrt") ROUNDED(approximate(std::sqrt(double(a))));
        if (name == "rsqrt") ROUNDED(approximate(1 / std::sqrt(double(a))));
        if (name == "div")
          ROUNDED(std::fabs(b) > 0x1p126f ? a * std::copysign(0.f, b) : approximate(double(a) / b));
      } else if (type == "f64") {
        using T = double;
        if (name == "rcp" && ins.ftz) ROUNDED(upper_word(1 / upper_word(a)));
        if (name == "rsqrt" && ins.ftz) ROUNDED(upper_word(1 / std::sqrt(upper_word(a))));
        if (name == "rsqrt" && !ins.ftz) ROUNDED(1 / std::sqrt(a));
      }
      return;
    }
    if (name == "div" && type == "f32" && has("full")) {
      using T = float;
      ROUNDED(approximate(double(a) / b));
      return;
    }
    rounding();
    if (name == "add") FLOAT(a + b);
    if (name == "sub") FLOAT(a - b);
    if (name == "mul") FLOAT(a * b);
    if (name == "div") FLOAT(a / b);
    if (name == "fma" || name == "mad") FLOAT(std::fma(a, b, c));
    if (name == "rcp") FLOAT(1 / a);
    if (name == "sqrt") FLOAT(std::sqrt(a));
    if (name == "abs") FLOAT(a != a ? a : std::fabs(a));  // of a NaN, both are unspecified
    if (name == "neg") FLOAT(a != a ? a : -a);
    if (name == "copysign") FOR(floats, SET(std::copysign(B, A)));
    if ((name == "min" || name == "max") && operands.size() == 3) {
      ins.flag = name == "max", ins.mode = has("NaN");
      FOR(floats, RUN(put_result(t, i.op[0],
                                 extreme(source<T>(t, i, 1), source<T>(t, i, 2), i.flag, i.mode))));
    }
    if (int test;
        name == "testp" && (test = which({"finite", "infinite", "number", "notanumber"})) >= 0) {
      ins.mode = test;
      FOR(floats, RUN(t.r[i.op[0]] = i.mode == 0   ? std::isfinite(A)
                                     : i.mode == 1 ? std::isinf(A)
                                                   : std::isnan(A) == (i.mode == 3)));
    }
  }

  void integer() {
    ins.mode = has("cc"), ins.flag = name == "addc" || name == "subc" || name == "madc";
    if (ins.mode || ins.flag) {
      if (name == "add" || name == "addc")
        FOR(integers, RUN(with_carry<T>(t, i, A, B, false)));
      else if (name == "sub" || name == "subc")
        FOR(integers, RUN(with_carry<T>(t, i, A, B, true)));
      else if (name != "mad" && name != "madc")
        return;
      else if (has("lo"))
        FOR(integers, RUN(with_carry<T>(t, i, T(u64(A) * u64(B)), C, false)));
      else if (has("hi"))
        FOR(integers, RUN(with_carry<T>(t, i, T(Wide<T>(A) * B >> BITS<T>), C, false)));
      return;
    }
    if (name == "add") INTEGER(u64(A) + u64(B));
    if (name == "sub") INTEGER(u64(A) - u64(B));
    if (name == "mul" && has("lo")) INTEGER(u64(A) * u64(B));
    if (name == "mul" && has("hi")) INTEGER(Wide<T>(A) * B >> BITS<T>);
    if (name == "mul" && has("wide")) FOR(integers, RUN(t.r[i.op[0]] = u64(A) * u64(B)));
    if (name == "mad" && has("lo")) INTEGER(u64(A) * u64(B) + u64(C));
    if (name == "mad" && has("hi")) INTEGER((Wide<T>(A) * B >> BITS<T>)+C);
    if (name == "mad" && has("wide"))
      FOR(integers, RUN(t.r[i.op[0]] = u64(A) * u64(B) + t.r[i.op[3]]));
    // Division by zero is unspecified, so it gives junk.
    if (name == "div")
      INTEGER(!B                                  ? T(0x7B7B7B7B7B7B7B7B)
              : std::is_signed_v<T> && B == T(-1) ? T(-u64(A))
                                                  : T(A / B));
    if (name == "rem")
      INTEGER(!B ? T(0x7B7B7B7B7B7B7B7B) : std::is_signed_v<T> && B == T(-1) ? T(0) : T(A % B));
    if (name == "abs") INTEGER(A < 0 ? -u64(A) : u64(A));
    if (name == "neg") INTEGER(-u64(A));
    if (name == "min") INTEGER(std::min(A, B));
    if (name == "max") INTEGER(std::max(A, B));
    if (name == "and") INTEGER(A & B);
    if (name == "or") INTEGER(A | B);
    if (name == "xor") INTEGER(A ^ B);
    if (name == "not") INTEGER(~A);
    if (name == "cnot") INTEGER(!A);
    if (name == "shl") INTEGER(U32(2) >= BITS<T> ? 0 : u64(A) << U32(2));
    if (name == "shr") INTEGER(Wide<T>(A) >> std::min(U32(2), BITS<T>));
    if (name == "popc") FOR(integers, RUN(t.r[i.op[0]] = __builtin_popcountll(Unsigned<T>(A))));
    if (name == "clz")
      FOR(integers,
          RUN(t.r[i.op[0]] = A ? __builtin_clzll(Unsigned<T>(A)) - (64 - BITS<T>) : BITS<T>));
    if (name == "brev")
      FOR(integers, RUN(u64 x = 0; for (u32 n = 0; n < BITS<T>; n++) x = x << 1 | (A >> n & 1);
                        t.r[i.op[0]] = x));
    if (name == "bfind") {
      ins.flag = has("shiftamt");
      FOR(integers,
          RUN(u64 x = Unsigned<T>(A < 0 ? ~A : A); u32 top = x ? 63 - __builtin_clzll(x) : 0;
              t.r[i.op[0]] = !x       ? 0xFFFFFFFF
                             : i.flag ? BITS<T> - 1 - top
                                      : top));
    }
    if (name == "bfe")
      FOR(integers,
          RUN(u32 start = U32(2) & 255, length = U32(3) & 255, top = BITS<T> - 1;
              u64 sign =
                  std::is_signed_v<T> && length ? A >> std::min(start + length - 1, top) & 1 : 0,
              x = 0;
              u32 kept = start > top ? 0 : std::min(length, BITS<T> - start);
              u64 mask = kept == 64 ? ~0ull : (1ull << kept) - 1;
              if (kept) x = u64(A) >> start & mask; put<T>(t, i.op[0], T(sign ? x | ~mask : x))));
    if (name == "bfi")
      FOR(integers, RUN(u32 start = U32(3) & 255, length = U32(4) & 255; u64 x = B;
                        for (u32 n = 0; n < length && start + n < BITS<T>; n++) x =
                            (x & ~(1ull << (start + n))) | (u64(A) >> n & 1) << (start + n);
                        put<T>(t, i.op[0], T(x))));
    if (type != "b32") return;
    if (name == "prmt")
      RUN(u64 bytes = u64(U32(2)) << 32 | U32(1); u32 x = 0; for (int n = 0; n < 4; n++) {
        u32 choice = U32(3) >> 4 * n & 15;
        u8 byte = bytes >> 8 * (choice & 7);
        x |= u32(choice & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * n;
      } t.r[i.op[0]] = x);
    if (name == "shf") {
      int right = which({"l", "r"}), clamp = which({"wrap", "clamp"});
      ins.flag = right, ins.mode = clamp;
      if (right >= 0 && clamp >= 0)
        RUN(u64 x = u64(U32(2)) << 32 | U32(1);
            u32 n = i.mode ? std::min(U32(3), 32u) : U32(3) & 31;
            t.r[i.op[0]] = u32(i.flag ? x >> n : x << n >> 32));
    }
  }

  void control() {
    has("uni");
    if (name == "bra") RUN(t.pc = i.extra);
    if (name == "exit") RUN(t.state = Thread::EXITED);
    if (name == "trap") RUN(fail(LAUNCH_FAILED, "a trap"));
    if (name == "call")
      RUN(const Call& call = t.module->calls[i.extra];
          for (u32 back : t.returns) if (t.module->calls[t.module->code[back - 1].extra].callee ==
                                         call.callee) fail(NOT_SUPPORTED, "recursion");
          for (size_t n = 0; n < call.params.size(); n++)
              memcpy(t.param + call.callee->params[n].start, t.param + call.params[n].start,
                     call.callee->params[n].size);
          t.returns.push_back(t.pc), t.pc = call.callee->first);
    if (name == "ret")
      RUN(
          if (t.returns.empty()) {
            t.state = Thread::EXITED;
            return;
          } t.pc = t.returns.back(),
          t.returns.pop_back();
          const Call& call = t.module->calls[t.module->code[t.pc - 1].extra];
          for (size_t n = 0; n < call.results.size(); n++)
              memcpy(t.param + call.results[n].start, t.param + call.callee->results[n].start,
                     call.results[n].size));
  }

  void all() {
    if (name == "bra" || name == "exit" || name == "trap" || name == "call" || name == "ret")
      return control();
    if (name == "cp") return asynchronous_copy();
    if (name == "bar" || name == "barrier") {
      plain_operands(), has("cta");
      ins.flag = has("aligned") || name == "bar";
      if (has("sync") && operands.size() == 1) RUN(t.state = Thread::AT_BARRIER);
      return;
    }
    type = last();
    if (name == "ld" || name == "ldu" || name == "st") return memory();
    if (name == "mov" &&
        (operands.at(0).kind == Operand::VECTOR || operands.at(1).kind == Operand::VECTOR))
      return packing_move();
    plain_operands();
    if (type == "pred") {
      using T = bool;
      if (name == "mov") SET(A);
      if (name == "not") SET(!A);
      if (name == "and") SET(A && B);
      if (name == "or") SET(A || B);
      if (name == "xor") SET(A != B);
    } else if (name == "mov")
      FOR(numbers, SET(A));
    else if (name == "selp")
      FOR(numbers, SET(get<bool>(t, i.op[3]) ? A : B));
    else if (name == "cvt")
      conversion();
    else if (name == "setp" || name == "set")
      comparison();
    else if (name == "cvta") {
      ins.flag = has("to"), ins.mode = space();
      if (type == "u64" && ins.mode != PARAM)
        RUN(u64 window = i.mode == SHARED  ? SHARED_WINDOW
                         : i.mode == LOCAL ? LOCAL_WINDOW
                                           : 0;
            t.r[i.op[0]] = t.r[i.op[1]] + (i.flag ? -window : window));
    } else if (name == "shfl") {
      int mode = which({"up", "down", "bfly", "idx"});
      ins.mode = mode;
      if (has("sync") && mode >= 0 && type == "b32") RUN(t.state = Thread::AT_SHUFFLE);
    } else if (type[0] == 'f')
      floating();
    else
      integer();
  }
};
}  // namespace

void decode(Instruction& ins, const string& opcode, const std::vector<Operand>& operands) {
  Decoder decoder{ins, operands};
  for (size_t at = 0, end; at <= opcode.size(); at = end + 1) {
    end = std::min(opcode.find('.', at), opcode.size());
    (at ? decoder.parts.emplace_back() : decoder.name) = opcode.substr(at, end - at);
  }
  decoder.all();
  if (!ins.run || !decoder.parts.empty())
    fail(INVALID_PTX, "unknown instruction '%s'", opcode.c_str());
}
