// The helper's messages go to standard error at first, and to syslog once the helper is a daemon.
// Each message is one line, with users' text made printable. None of these functions throws.
#pragma once

#include <string_view>

namespace stfs {

void log_to_syslog();

// libfuse's own messages follow ours from now on. Its debugging output stays on standard error.
void adopt_libfuse_log();

void log_error(std::string_view message) noexcept;
void log_warning(std::string_view message) noexcept;

// For failed requests, which repeat: a message that was logged already is dropped.
void log_error_once(std::string_view message) noexcept;

}  // namespace stfs
