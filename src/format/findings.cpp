#include "format/findings.h"

#include "base/error.h"

namespace stfs {

void Findings::add_warning(fmt::string_view format, fmt::format_args args) {
  constexpr size_t most_of_a_kind = 1000;
  const size_t uses = ++uses_of_format_[format.data()];
  if (uses > most_of_a_kind) return;
  warnings_.push_back(fmt::vformat(format, args));
  if (uses == most_of_a_kind) warnings_.back() += " (further warnings like this are not listed)";
}

void Findings::add_damage(const std::string& message) {
  if (!partial_) fail(EINVAL, "{} (-o partial shows what is intact)", message);
  saw_damage_ = true;
  warnings_.push_back(message + std::string(damage_mark));
}

}  // namespace stfs
