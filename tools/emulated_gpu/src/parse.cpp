// PTX text to a Module. Anything that it does not know is an error.
#include <cctype>
#include <cstdio>
#include <unordered_map>

#include "ptx.h"

namespace {
using std::string;

struct Token {
  string text;
  int line;
};

std::vector<Token> tokenise(const string& s) {
  std::vector<Token> tokens;
  auto word = [](char c) { return isalnum(c) || c == '_' || c == '$' || c == '%'; };
  int line = 1;
  for (size_t at = 0, end; at < s.size(); at = end) {
    end = at + 1;
    if (isspace(s[at])) {
      line += s[at] == '\n';
      continue;
    }
    if (!s.compare(at, 2, "//")) {
      end = s.find('\n', at);
      continue;
    }
    if (!s.compare(at, 2, "/*")) {
      for (end = at + 2; end < s.size() && s.compare(end - 2, 2, "*/"); end++)
        line += s[end] == '\n';
      continue;
    }
    if (s[at] == '"')
      end = s.find('"', end) + 1;
    else if (s[at] == '.')
      while (word(s[end])) end++;
    else if (word(s[at]))
      while (word(s[end]) || s[end] == '.' || !s.compare(end, 2, "::"))
        end += s[end] == ':' ? 2 : 1;
    if (end <= at) fail(INVALID_PTX, "line %d: a string has no end", line);
    tokens.push_back({s.substr(at, end - at), line});
  }
  return tokens;
}

int bits_of(const string& type) {
  if (type == ".pred") return 1;
  if (type == ".f16x2") return 32;
  return type.size() > 2 && type[0] == '.' && strchr("busf", type[1]) && isdigit(type[2])
             ? atoi(type.c_str() + 2)
             : 0;
}

struct Symbol {
  Space space;
  u64 address;
  u32 size;
  bool dynamic;
};

struct Scope {
  std::unordered_map<string, std::pair<u32, int>> registers;  // slot (0 until used), bits
  std::unordered_map<string, std::pair<u32, int>> families;   // count, bits
  std::map<string, Symbol> symbols;
  std::map<string, u32> labels;
  std::vector<std::pair<u32, string>> branches;
};

struct Parser {
  std::vector<Token> tokens;
  Module& m;
  size_t at = 0;
  std::deque<Scope> scopes{1};
  std::map<u64, u32> literal_slots;
  Function* function = nullptr;
  u32 shared_end = 1024, used_bytes = 0;

  const string& peek(size_t ahead = 0) {
    static const string end;
    return at + ahead < tokens.size() ? tokens[at + ahead].text : end;
  }

  const string& next() {
    if (at == tokens.size()) fail(INVALID_PTX, "the text ends too soon");
    return tokens[at++].text;
  }

  bool take(const char* text) { return peek() == text && ++at; }

  void expect(const char* text) {
    if (!take(text)) fail(INVALID_PTX, "expected '%s' and found '%s'", text, peek().c_str());
  }

  void skip_line() {
    for (int line = tokens[at - 1].line; at < tokens.size() && tokens[at].line == line;) at++;
  }

  u64 number(char* kind = nullptr) {
    bool minus = take("-");
    const string& text = next();
    char form =
        text.size() > 2 && text[0] == '0' && strchr("fFdD", text[1]) ? tolower(text[1]) : 'i';
    char* end;
    u64 value =
        form == 'i' ? strtoull(text.c_str(), &end, 0) : strtoull(text.c_str() + 2, &end, 16);
    if ((*end && strcmp(end, "U")) || (minus && form != 'i'))
      fail(INVALID_PTX, "unknown literal '%s'", text.c_str());
    if (kind) *kind = form;
    return minus ? -value : value;
  }

  u32 literal(u64 value) {
    u32& slot = literal_slots[value];
    if (!slot) m.literals[slot = m.slots++] = value;
    return slot;
  }

  Symbol* symbol(const string& name) {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
      if (auto found = scope->symbols.find(name); found != scope->symbols.end())
        return &found->second;
    return nullptr;
  }

  // Arrays lie apart, and are no better aligned than they ask to be.
  static u32 place(u32& end, u32 size, u32 alignment) {
    u32 start = (end + 64 + 2 * alignment - 1) / (2 * alignment) * 2 * alignment + alignment;
    if ((end = start + size) > DYNAMIC_SHARED) fail(INVALID_PTX, "too much shared or local memory");
    return start;
  }

  Range variable(Space space) {
    u32 alignment = take(".align") ? number() : 0, width = bits_of(next()) / 8, size = width;
    if (!width) fail(INVALID_PTX, "unknown type '%s'", tokens[at - 1].text.c_str());
    if (take(".ptr")) {
      take(".global");
      if (take(".align")) number();
    }
    if (!alignment) alignment = width;
    string name = next();
    while (take("[")) {
      size *= peek() == "]" ? 0 : number();
      expect("]");
    }
    Symbol s{space, 0, size, space == SHARED && !size};
    if (s.dynamic)
      m.dynamic_alignment = std::max(m.dynamic_alignment, alignment);
    else if (space == SHARED)
      s.address = place(shared_end, size, alignment);
    else if (space == LOCAL)
      m.locals.push_back({u32(s.address = place(m.local_bytes, size, alignment)), size});
    else if (space == PARAM)
      m.param_bytes = (s.address = (m.param_bytes + 15) / 16 * 16) + size;
    else {
      Allocation* memory = m.globals.emplace_back(allocate(size, alignment));
      s.address = memory->address;
      memset(memory->data.get(), 0, size);
      if (take("=")) {
        bool braces = take("{");
        u32 filled = 0;
        do {
          u64 value = number();
          if (filled + width > size) fail(INVALID_PTX, "too many initial values");
          memcpy(&memory->data[filled], &value, width);
          filled += width;
        } while (take(","));
        if (braces) expect("}");
      }
    }
    scopes.back().symbols[name] = s;
    return {u32(s.address), size};
  }

  void value(Operand& o) {
    if (peek() == "-" || isdigit(peek()[0])) return o.slots.push_back(literal(number(&o.literal)));
    const string& name = next();
    if (name == "_") return o.slots.push_back(SINK);
    size_t digits = name.find_last_not_of("0123456789") + 1;
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      auto found = scope->registers.find(name);
      if (found == scope->registers.end() && digits < name.size()) {
        auto family = scope->families.find(name.substr(0, digits));
        if (family != scope->families.end() &&
            std::stoul(name.substr(digits)) < family->second.first)
          found = scope->registers.insert({name, {0, family->second.second}}).first;
      }
      if (found == scope->registers.end()) continue;
      auto& [slot, bits] = found->second;
      o.bits = bits;
      return o.slots.push_back(slot ? slot : slot = m.slots++);
    }
    if (Symbol* s = symbol(name)) {
      if (s->space == SHARED && !s->dynamic) function->shared[s->address] = s->size;
      return o.slots.push_back(s->dynamic ? u32(DYNAMIC_BASE) : literal(s->address));
    }
    if (name == "%laneid") return o.slots.push_back(LANEID);
    if (name == "%dynamic_smem_size") return o.slots.push_back(DYNAMIC_SIZE);
    if (name == "WARP_SZ") return o.slots.push_back(literal(32));
    for (auto [prefix, slot] :
         {std::pair{"%tid.", TID}, {"%ntid.", NTID}, {"%ctaid.", CTAID}, {"%nctaid.", NCTAID}})
      for (int axis = 0; axis < 3; axis++)
        if (name == string(prefix) + "xyz"[axis]) return o.slots.push_back(slot + axis);
    fail(INVALID_PTX, "unknown name '%s'", name.c_str());
  }

  Operand operand() {
    Operand o;
    if (take("{")) {
      o.kind = Operand::VECTOR;
      do value(o);
      while (take(","));
      expect("}");
    } else if (take("[")) {
      o.kind = Operand::ADDRESS;
      value(o);
      if (take("+") || peek() == "-") o.offset = number();
      expect("]");
    } else {
      o.negated = take("!");
      do value(o);
      while (take("|"));
    }
    return o;
  }

  std::vector<Range> call_list() {
    std::vector<Range> list;
    for (expect("("); !take(")"); take(",")) {
      Symbol* s = symbol(next());
      if (!s || s->space != PARAM) fail(INVALID_PTX, "a call's operand is not a parameter");
      list.push_back({u32(s->address), s->size});
    }
    return list;
  }

  void instruction() {
    Instruction ins;
    if (take("@")) {
      Operand guard = operand();
      ins.guard = guard.slots[0], ins.unless = guard.negated;
    }
    int line = tokens[at].line;
    string opcode = next(), name = opcode.substr(0, opcode.find('.'));
    std::vector<Operand> operands;
    if (name == "ld") ins.op[5] = used_bytes;  // see `load`
    used_bytes = 0;
    if (name == "bra")
      scopes.back().branches.push_back({m.code.size(), next()});
    else if (name == "call") {
      Call call;
      if (peek() == "(") call.results = call_list(), expect(",");
      call.name = next();
      if (take(",")) call.params = call_list();
      ins.extra = m.calls.size();
      m.calls.push_back(call);
    } else if (peek() != ";")
      do operands.push_back(operand());
      while (take(","));
    expect(";");
    add(ins, opcode, operands, line);
  }

  void add(Instruction ins, const string& opcode, const std::vector<Operand>& operands, int line) {
    decode(ins, opcode, operands);
    m.code.push_back(ins);
    m.source.push_back({line, opcode});
  }

  void block() {
    scopes.emplace_back();
    for (expect("{"); !take("}");) {
      if (peek() == "{")
        block();
      else if (take(".reg")) {
        int bits = bits_of(next());
        if (!bits || bits > 64) fail(INVALID_PTX, "unknown register type");
        do {
          string name = next();
          if (take("<"))
            scopes.back().families[name] = {number(), bits}, expect(">");
          else
            scopes.back().registers[name] = {0, bits};
        } while (take(","));
        expect(";");
      } else if (take(".local"))
        variable(LOCAL), expect(";");
      else if (take(".shared"))
        variable(SHARED), expect(";");
      else if (take(".param"))
        variable(PARAM), expect(";");
      else if (take(".pragma"))
        sscanf(next().c_str(), "\"used_bytes_mask %i", &used_bytes), expect(";");
      else if (take(".loc"))
        skip_line();
      else if (peek(1) == ":")
        scopes.back().labels[next()] = m.code.size(), at++;
      else if (!take(";"))
        instruction();
    }
    Scope scope = std::move(scopes.back());
    scopes.pop_back();
    for (auto& [from, label] : scope.branches)
      if (scope.labels.count(label))
        m.code[from].extra = scope.labels[label];
      else
        scopes.back().branches.push_back({from, label});
  }

  std::vector<Range> parameters() {
    std::vector<Range> list;
    if (take("("))
      for (; !take(")"); take(",")) expect(".param"), list.push_back(variable(PARAM));
    return list;
  }

  void definition(bool entry) {
    scopes.emplace_back();
    Function f{&m};
    f.entry = entry, f.results = parameters(), f.name = next(), f.params = parameters();
    while (peek()[0] == '.') {
      if (take(".maxntid")) {
        f.most_threads = number();
        while (take(",")) f.most_threads *= number();
      } else if (take(".minnctapersm") || take(".maxnreg"))
        number();
      else
        expect(".noreturn");
    }
    if (!take(";")) {
      f.first = m.code.size();
      function = &(m.functions[f.name] = f);
      block();
      add({}, "ret", {}, tokens[at - 1].line);
      for (auto& [_, label] : scopes.back().branches)
        fail(INVALID_PTX, "unknown label '%s'", label.c_str());
    }
    scopes.pop_back();
  }

  void all() {
    while (at < tokens.size()) {
      if (take(".version") || take(".file"))
        skip_line();
      else if (take(".target"))
        m.target = atoi(next().c_str() + 3), skip_line();
      else if (take(".address_size"))
        expect("64");
      else if (take(".visible") || take(".weak") || take(".extern") || take(".common"))
        continue;
      else if (take(".global") || take(".const"))
        variable(GLOBAL), expect(";");
      else if (take(".shared"))
        variable(SHARED), expect(";");
      else if (take(".entry"))
        definition(true);
      else if (take(".func"))
        definition(false);
      else
        fail(INVALID_PTX, "unknown directive '%s'", next().c_str());
    }
    for (Call& call : m.calls) {
      if (!m.functions.count(call.name))
        fail(INVALID_PTX, "'%s' is not defined", call.name.c_str());
      call.callee = &m.functions[call.name];
      if (call.callee->params.size() != call.params.size() ||
          call.callee->results.size() != call.results.size())
        fail(INVALID_PTX, "a call does not fit '%s'", call.name.c_str());
    }
    m.literals[ALWAYS] = 1;
    m.literals[DYNAMIC_BASE] = DYNAMIC_SHARED + m.dynamic_alignment;
  }
};
}  // namespace

std::shared_ptr<Module> parse(const std::string& text) {
  auto module = std::make_shared<Module>();
  Parser parser{tokenise(text), *module};
  try {
    parser.all();
  } catch (Fault& fault) {
    fail(fault.status, "PTX line %d: %s", parser.tokens[parser.at - 1].line, fault.text.c_str());
  }
  return module;
}
