#include "base/error.h"

#include <new>
#include <system_error>

#include "base/redaction.h"

namespace stfs {
namespace {

// A name may hold a zero byte, at which what() would end.
std::string without_zero_bytes(const std::string& message) {
  std::string result;
  for (const char c : message) {
    if (c == '\0') {
      result += "\\x00";
    } else {
      result += c;
    }
  }
  return result;
}

bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

}  // namespace

Error::Error(int code, const std::string& message)
    : std::runtime_error(without_zero_bytes(without_secrets(message))), code_(code) {}

void throw_damage(fmt::string_view format, fmt::format_args args) {
  throw Damage(fmt::vformat(format, args));
}

void throw_error(int code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void throw_system_error(int code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args) + ": " + std::generic_category().message(code));
}

int code_of(const std::exception& error) {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->code();
  return is_out_of_memory(error) ? ENOMEM : EIO;
}

const char* message_of(const std::exception& error) {
  return is_out_of_memory(error) ? "out of memory" : error.what();
}

}  // namespace stfs
