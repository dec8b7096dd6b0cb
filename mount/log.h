// Where the helper's messages go: standard error at first, syslog once it is a daemon.
// Each is one line, with users' text made printable. None of these throws.
#pragma once

#include <string_view>

namespace stfs {

void log_to_syslog();

void log_error(std::string_view message) noexcept;
void log_warning(std::string_view message) noexcept;

// For failed requests, which repeat: a message that was logged already is dropped.
void log_error_once(std::string_view message) noexcept;

}  // namespace stfs
