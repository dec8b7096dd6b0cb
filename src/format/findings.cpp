#include "format/findings.h"

#include <algorithm>

namespace stfs {

std::string Finding::as_warning() const {
  return severity == Severity::damage ? text + " (skipped by -o partial)" : text;
}

bool has_finding(std::span<const Finding> findings, Severity severity) {
  return std::ranges::find(findings, severity, &Finding::severity) != findings.end();
}

void Findings::add(Severity severity, fmt::string_view format, fmt::format_args args) {
  if (severity == Severity::damage && !partial_) {
    fail_damaged("{} (-o partial shows what is intact)", fmt::vformat(format, args));
  }
  constexpr size_t most_of_a_kind = 1000;
  const size_t uses = severity == Severity::damage ? 0 : ++uses_of_format_[format.data()];
  if (uses > most_of_a_kind) return;
  list_.push_back({severity, fmt::vformat(format, args)});
  if (uses == most_of_a_kind) list_.back().text += " (further warnings like this are not listed)";
}

}  // namespace stfs
