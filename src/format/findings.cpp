#include "format/findings.h"

#include <algorithm>

#include "base/redaction.h"

namespace stfs {

std::string Finding::as_warning() const {
  return severity == Severity::damage ? text + " (skipped by -o partial)" : text;
}

bool has_finding(std::span<const Finding> findings, Severity severity) {
  return std::ranges::find(findings, severity, &Finding::severity) != findings.end();
}

std::vector<const Finding*> shareable_findings(std::span<const Finding> findings) {
  static const Finding stand_in{
      Severity::unused_file,
      "files are left out in folders that not every reader of this mount could list; "
      "'safetensors-fs ls' on the source names them"};
  std::vector<const Finding*> shareable;
  for (const Finding& finding : findings) {
    if (!finding.is_private) shareable.push_back(&finding);
  }
  if (shareable.size() < findings.size()) shareable.push_back(&stand_in);
  return shareable;
}

Finding& Findings::add(Severity severity, fmt::string_view format, fmt::format_args args) {
  if (severity == Severity::damage && !partial_) {
    fail_damaged("{} (-o partial shows what is intact)", fmt::vformat(format, args));
  }
  constexpr size_t most_listed = 1000;
  constexpr size_t most_kept = 100'000;
  Kind& kind = kinds_[format.data()];
  if (++kind.count <= most_listed) {
    kind.last_listed = list_.size();
    return list_.emplace_back(Finding{severity, without_secrets(fmt::vformat(format, args))});
  }
  Finding& last = list_[kind.last_listed];
  if (severity == Severity::warning && kind.count > most_listed + 1) return last;
  if (kind.count == most_listed + 1) last.text += " (further warnings like this are not listed)";
  if (kind.count <= most_kept) last.details.push_back(fmt::vformat(format, args));
  if (kind.count == most_kept + 1) last.details.emplace_back("(and more like these)");
  return last;
}

}  // namespace stfs
