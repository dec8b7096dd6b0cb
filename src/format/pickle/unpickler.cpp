#include "format/pickle/unpickler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/pickle/opcode.h"

namespace stfs::pickle {
namespace {

constexpr uint8_t highest_protocol = 5;

// Values by number. Picklers count up from 0 or 1, but any number is valid.
class Memo {
 public:
  uint64_t count() const { return count_; }

  Value get(uint64_t number) const {
    if (number < dense_.size()) return dense_[number];
    const auto found = sparse_.find(number);
    return found == sparse_.end() ? Value() : found->second;
  }

  void put(uint64_t number, Value value) {
    if (sparse_.empty() && number == dense_.size() + 1) dense_.emplace_back();
    if (sparse_.empty() && number == dense_.size()) {
      dense_.push_back(value);
      ++count_;
      return;
    }
    Value& slot = number < dense_.size() ? dense_[number] : sparse_[number];
    if (slot.is(Kind::missing)) ++count_;
    slot = value;
  }

 private:
  std::deque<Value> dense_;
  std::map<uint64_t, Value> sparse_;
  uint64_t count_ = 0;
};

// Runs the instructions of one pickle.
class Machine {
 public:
  Machine(Cursor& input, Heap& heap, Budget& budget, std::vector<Value>& persistent_ids,
          uint64_t max_size, std::span<const CompactClass> compact)
      : input_(input),
        heap_(heap),
        budget_(budget),
        persistent_ids_(persistent_ids),
        max_size_(max_size),
        compact_(compact) {}

  Value run() {
    while (true) {
      check_size(1);
      instruction_ = input_.position();
      const auto opcode = input_.take<Opcode>();
      if (opcode == Opcode::stop) return take();
      step(opcode);
    }
  }

 private:
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: return check_protocol(input_.take<uint8_t>());
      case frame: return ignore(sizeof(uint64_t));
      case readonly_buffer:
      case stop: return ignore(0);

      case mark: return push_mark();
      case pop_mark: return drop(marked());
      case pop: return drop(depth() == 0 ? marked() : last(1));
      case dup: return push_again(top());
      case binput: return remember(input_.take<uint8_t>());
      case long_binput: return remember(input_.take<uint32_t>());
      case memoize: return remember(memo_.count());
      case binget: return recall(input_.take<uint8_t>());
      case long_binget: return recall(input_.take<uint32_t>());

      case none: return push({Kind::none, 0});
      case newfalse: return push({Kind::boolean, 0});
      case newtrue: return push({Kind::boolean, 1});
      case binint1: return push({Kind::integer, input_.take<uint8_t>()});
      case binint2: return push({Kind::integer, input_.take<uint16_t>()});
      case binint: return push({Kind::integer, input_.take<int32_t>()});
      case long1: return push(binary_integer(input_.take<uint8_t>()));
      case long4: return push(binary_integer(input_.take<uint32_t>()));
      case text_int:
      case text_long: return push(decimal_integer(line()));
      case binfloat:
        return push(Value(std::bit_cast<double>(__builtin_bswap64(input_.take<uint64_t>()))));

      case short_binunicode: return push(string(Kind::text, input_.take<uint8_t>()));
      case binunicode: return push(string(Kind::text, input_.take<uint32_t>()));
      case binunicode8: return push(string(Kind::text, input_.take<uint64_t>()));
      case short_binstring:
      case short_binbytes: return push(string(Kind::bytes, input_.take<uint8_t>()));
      case binstring:
      case binbytes: return push(string(Kind::bytes, input_.take<uint32_t>()));
      case binbytes8:
      case bytearray8: return push(string(Kind::bytes, input_.take<uint64_t>()));

      case empty_tuple: return make_tuple(last(0));
      case tuple1: return make_tuple(last(1));
      case tuple2: return make_tuple(last(2));
      case tuple3: return make_tuple(last(3));
      case tuple: return make_tuple(marked());
      case empty_list:
      case empty_dict:
      case empty_set: return push(Value(heap_.object()));
      case list:
      case frozenset: return make_object(marked(), &Machine::add_items);
      case dict: return make_object(marked(), &Machine::add_entries);
      case append: return fill(last(1), &Machine::add_items);
      case appends:
      case additems: return fill(marked(), &Machine::add_items);
      case setitem: return fill(last(2), &Machine::add_entries);
      case setitems: return fill(marked(), &Machine::add_entries);
      case build: return try_to_compact() ? void() : fill(last(1), &Machine::set_state);

      case global: return push(global_from_lines());
      case stack_global: return push(global_from_stack());
      case ext1: return push(extension(input_.take<uint8_t>()));
      case ext2: return push(extension(input_.take<uint16_t>()));
      case ext4: return push(extension(input_.take<uint32_t>()));
      case binpersid: return push(persistent(take()));
      case reduce:
      case newobj: return push(call_from_stack());
      case newobj_ex: return push(call_with_keywords());
      case inst: return call_with_marked(global_from_lines());
      case obj: return call_first_marked();
    }
    refuse(fmt::format("the byte 0x{:02X}, where an instruction of protocols 1 to {} was expected",
                       static_cast<unsigned>(opcode), highest_protocol));
  }

  // An ignored instruction takes time too, so it is paid for.
  void ignore(uint64_t argument_size) {
    budget_.spend(sizeof(Value));
    input_.skip(argument_size);
  }

  // The stack. Operands are a span of its top, which `drop` removes once they have been used.

  using Operands = std::span<const Value>;

  size_t depth() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  void push(Value value) {
    budget_.spend(sizeof value);
    stack_.push_back(value);
  }

  void push_again(Value value) {
    if (Object* object = value.object()) object->is_shared = true;
    push(value);
  }

  void push_mark() {
    budget_.spend(sizeof(size_t));
    marks_.push_back(stack_.size());
  }

  Operands last(size_t count) const {
    if (count > depth()) refuse("an instruction with too few values on the stack");
    return Operands(stack_).last(count);
  }

  Operands marked() {
    if (marks_.empty()) refuse("an instruction that needs a mark, but there is none");
    const Operands operands = last(depth());
    marks_.pop_back();
    return operands;
  }

  void drop(Operands operands) { stack_.resize(stack_.size() - operands.size()); }
  Value top() const { return last(1)[0]; }

  Value take() {
    const Value value = top();
    stack_.pop_back();
    return value;
  }

  void remember(uint64_t number) {
    budget_.spend(sizeof(Value));
    if (Object* object = top().object()) {
      object->is_shared |= object->memo != Object::not_in_memo || number >= Object::not_in_memo;
      object->memo = static_cast<uint32_t>(number);
    }
    memo_.put(number, top());
  }

  void recall(uint64_t number) {
    const Value value = memo_.get(number);
    if (value.is(Kind::missing)) refuse(fmt::format("a reference to the unknown memo {}", number));
    push_again(value);
  }

  // Plain values

  Value string(Kind kind, uint64_t length) {
    constexpr uint64_t longest_short = 4 * KiB;
    if (length <= input_.remaining()) {
      check_size(length);
      budget_.spend_on_string(length);
    }
    if (length <= longest_short) return heap_.string(kind, input_.take(length));
    return heap_.long_string(kind, input_.take_copy(length));
  }

  std::string line() {
    constexpr size_t longest = 16 * KiB;
    std::string text;
    for (char c = input_.take<char>(); c != '\n'; c = input_.take<char>()) {
      if (text.size() == longest) refuse("a name or number that does not end");
      text += c;
    }
    budget_.spend(text.size());
    return text;
  }

  Value decimal_integer(std::string_view digits) {
    if (digits == "00" || digits == "01") return {Kind::boolean, digits == "01" ? 1 : 0};
    if (digits.ends_with('L')) digits.remove_suffix(1);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    if (end != digits.end() || digits.empty()) refuse(quote(digits) + " as an integer");
    if (error != std::errc()) return heap_.string(Kind::long_integer, digits);
    return {Kind::integer, number};
  }

  // Little-endian two's complement.
  Value binary_integer(uint64_t length) {
    const std::string_view bytes = string(Kind::bytes, length).string();
    if (bytes.size() > sizeof(__int128_t)) {
      // As in Python, which refuses the quadratic work of making a huge number decimal.
      budget_.spend(2 * bytes.size());
      return heap_.string(Kind::long_integer,
                          "0x" + to_hex(std::string(bytes.rbegin(), bytes.rend())));
    }
    __int128_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&number));
    if (number == static_cast<int64_t>(number))
      return {Kind::integer, static_cast<int64_t>(number)};
    return heap_.string(Kind::long_integer, fmt::format("{}", number));
  }

  // Containers

  using Filler = void (Machine::*)(Object&, Operands) const;

  void make_tuple(Operands items) {
    const Value tuple = heap_.tuple(items);
    drop(items);
    push(tuple);
  }

  void make_object(Operands contents, Filler filler) {
    Object& object = heap_.object();
    (this->*filler)(object, contents);
    drop(contents);
    push(Value(object));
  }

  // The target lies just below the operands. A target that the pickle only names is left unfilled.
  void fill(Operands contents, Filler filler) {
    const Value target = last(contents.size() + 1)[0];
    if (target.is(Kind::object)) {
      (this->*filler)(*target.object(), contents);
    } else if (!target.is(Kind::global) && !target.is(Kind::persistent)) {
      refuse("an instruction that adds to something that cannot change");
    }
    drop(contents);
  }

  void add_items(Object& object, Operands items) const {
    object.items.insert(object.items.end(), items.begin(), items.end());
  }

  void add_entries(Object& object, Operands pairs) const {
    if (pairs.size() % 2 != 0) refuse("a key without a value");
    for (size_t i = 0; i < pairs.size(); i += 2) object.entries.push_back({pairs[i], pairs[i + 1]});
  }

  void set_state(Object& object, Operands state) const { object.state = state[0]; }

  // Replaces the instance and the state on top of the stack, if the class is a CompactClass.
  bool try_to_compact() {
    if (compact_.empty()) return false;
    Object* const instance = last(2)[0].object();
    Object* const state = top().object();
    if (!instance || !state || instance->is_shared || state->is_shared) return false;
    const auto type = std::ranges::find(compact_, instance->callable.global(), &CompactClass::name);
    if (type == compact_.end()) return false;
    std::array<Value, CompactClass::most_attributes> attributes;
    for (const auto& [name, value] : state->entries) {
      const auto known = std::ranges::find(type->attributes, name.string());
      if (known == type->attributes.end()) return false;
      attributes[known - type->attributes.begin()] = value;
    }
    const Value tuple = heap_.tuple(std::span(attributes).first(type->attributes.size()));
    for (auto [object, successor] : {std::pair{instance, tuple}, {state, {Kind::none, 0}}}) {
      if (memo_.get(object->memo).object() == object) memo_.put(object->memo, successor);
      heap_.recycle(*object);
    }
    drop(last(2));
    push(tuple);
    return true;
  }

  // Names and calls

  Value named(std::string_view module, std::string_view name) {
    budget_.spend(module.size() + name.size());
    return heap_.string(Kind::global, fmt::format("{}.{}", module, name));
  }

  Value global_from_lines() {
    const std::string module = line();
    return named(module, line());
  }

  Value global_from_stack() {
    const Value name = take();
    const Value module = take();
    if (!module.is_string() || !name.is_string()) refuse("a class whose name is not text");
    return named(module.string(), name.string());
  }

  Value extension(uint32_t code) { return named("copyreg", fmt::format("extension{}", code)); }

  Value persistent(Value id) {
    persistent_ids_.push_back(id);
    return {Kind::persistent, static_cast<int64_t>(persistent_ids_.size() - 1)};
  }

  Value call_from_stack() {
    const Value arguments = take();
    return heap_.call(take(), arguments);
  }

  Value call_with_keywords() {
    const Value keywords = take();
    const Value result = call_from_stack();
    if (result.is(Kind::object)) result.object()->state = keywords;
    return result;
  }

  void call_with_marked(Value callable) {
    make_tuple(marked());
    push(heap_.call(callable, take()));
  }

  void call_first_marked() {
    const Operands operands = marked();
    if (operands.empty()) refuse("an instance without a class");
    make_tuple(operands.subspan(1));
    push(call_from_stack());
  }

  // Refusals

  void check_protocol(uint8_t protocol) {
    ignore(0);
    if (protocol > highest_protocol) refuse(fmt::format("the unknown protocol {}", protocol));
  }

  void check_size(uint64_t bytes_to_come) const {
    const uint64_t size = input_.position() - start_ + bytes_to_come;
    if (size > max_size_) check_header_size(path(), "pickle", size);
  }

  [[noreturn]] void refuse(std::string_view found) const {
    fail_damaged("{}: its pickle is damaged: at byte {} it has {}; download or save the file again",
                 path(), instruction_ - start_, found);
  }

  const std::string& path() const { return input_.storage().source().path(); }

  Cursor& input_;
  Heap& heap_;
  Budget& budget_;
  std::vector<Value>& persistent_ids_;
  const uint64_t max_size_;
  const std::span<const CompactClass> compact_;
  const uint64_t start_ = input_.position();
  uint64_t instruction_ = 0;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  Memo memo_;
};

}  // namespace

Value Unpickler::load(Cursor& input) {
  const uint64_t start = input.position();
  const Value value = Machine(input, heap_, budget_, persistent_ids_, max_size_, compact_).run();
  bytes_read_ += input.position() - start;
  return value;
}

}  // namespace stfs::pickle
