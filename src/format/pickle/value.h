// What a pickle describes, as inert data. A call is only a record of who would have been called
// with what. Values are small handles, and what they point to belongs to their Unpickler.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stfs::pickle {

enum class Kind : uint8_t {
  missing,  // What asking for something that is not there gives.
  none,
  boolean,
  integer,
  real,
  long_integer,  // Past 64 bits; its text is the digits.
  text,
  bytes,       // Also a string of Python 2.
  global,      // A class or function; its text is "module.name".
  persistent,  // Its number is its position among the Unpickler's persistent ids.
  tuple,
  object,
};

struct Entry;
struct Object;

// Each accessor may be used on any kind, and gives something empty on the wrong one.
class Value {
 public:
  Value() = default;
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
  Value(Kind kind, std::string_view text) : kind_(kind), size_(text.size()), text_(text.data()) {}
  explicit Value(double real) : kind_(Kind::real), real_(real) {}
  explicit Value(std::span<const Value> tuple)
      : kind_(Kind::tuple), size_(tuple.size()), tuple_(tuple.data()) {}
  explicit Value(Object& object) : kind_(Kind::object), object_(&object) {}

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_string() const { return is(Kind::text) || is(Kind::bytes); }
  bool is_container() const { return is(Kind::tuple) || is(Kind::object); }
  bool is_plain() const { return kind_ >= Kind::none && kind_ <= Kind::global; }

  int64_t number() const;                   // Of a boolean, an integer or a persistent id.
  std::optional<uint64_t> natural() const;  // Of an integer that is not negative.
  double real() const { return is(Kind::real) ? real_ : 0; }
  std::string_view string() const { return is_string() ? text() : ""; }
  std::string_view global() const { return is(Kind::global) ? text() : ""; }
  Object* object() const { return is(Kind::object) ? object_ : nullptr; }

  std::span<const Value> items() const;  // Of a tuple, a list or a set.
  Value operator[](size_t position) const;
  Value find(std::string_view key) const;        // In a dict, by looking through all of it.
  std::span<const Entry> entries() const;        // Of a dict.
  Value attribute(std::string_view name) const;  // Of an instance, in its dict or its slots.
  std::string_view type() const;                 // An instance's class, as "module.name".

  // Equal for two references to one container, and null for what has no contents to share.
  const void* identity() const;

  // A plain value, as Python's str() gives it.
  std::string to_string() const;

 private:
  std::string_view text() const { return {text_, size_}; }

  Kind kind_ = Kind::missing;
  uint32_t size_ = 0;
  union {
    int64_t number_ = 0;
    double real_;
    const char* text_;
    const Value* tuple_;
    Object* object_;
  };
};

struct Entry {
  Value key;
  Value value;
};

// A list, a set, a dict, or the result of a call, which may have been filled like any of them.
struct Object {
  Value callable;  // Missing for Python's own containers.
  Value arguments;
  Value state;
  std::vector<Value> items;
  std::vector<Entry> entries;
  bool is_accounted_for = false;  // For whoever reads the graph: it is shown, or was reported.
  // For the Unpickler: whether the pickle has taken a second reference, and its number in the memo.
  bool is_shared = false;
  uint32_t memo = not_in_memo;

  static constexpr uint32_t not_in_memo = UINT32_MAX;
};

// As Python's repr() gives it.
std::string real_to_string(double real);

}  // namespace stfs::pickle
