// Errors: an errno for programs and a sentence for people.
// Messages hold users' text as it is; whoever shows one passes it through `printable`.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <utility>

namespace stfs {

class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message);
  int code() const { return code_; }

 private:
  int code_;
};

// A model's file is itself wrong: cut, contradictory or not a model, so trying again cannot help.
// Only this is excused by `partial`, and reported by `check` as damage.
class Damage : public Error {
 public:
  explicit Damage(const std::string& message, int code = EINVAL) : Error(code, message) {}
};

// A server did not give what was asked for, which says nothing about the model.
class Unavailable : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_damage(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_error(int code, fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_system_error(int code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(int code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail_damaged(fmt::format_string<Args...> format, Args&&... args) {
  throw_damage(format, fmt::make_format_args(args...));
}

// Fails with the current errno, whose description ends the message.
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  throw_system_error(errno, format, fmt::make_format_args(args...));
}

// For the outermost handlers: what any exception amounts to. Neither allocates.
int code_of(const std::exception& error);
const char* message_of(const std::exception& error);

}  // namespace stfs
