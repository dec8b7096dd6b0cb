// Where readers report what is wrong with a model, so that `partial` is decided in one place.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace stfs {

enum class Severity : uint8_t {
  warning,        // Something odd, but nothing is missing.
  unused_file,    // A file or a blob that may hold weights is not a part of what is shown.
  omission,       // A file that was read holds sound tensors that cannot be shown.
  inconsistency,  // The edits gave tensors that would load as a wrong model.
  damage,         // Without `partial`, this would have refused the model.
};

struct Finding {
  Severity severity;
  std::string text;
  // Further lines, too many for a terminal or a log. An export's OMITTED.txt has them.
  std::vector<std::string> details;
  std::string file;         // The unused file or folder, if it is about one.
  bool is_private = false;  // It names something that not every reader of the mount could list.
  // For an omission, the tensors that it is about, if they all have names. A name that ends in a
  // dot stands for an object and all that it holds. For unused files, the path in each detail.
  std::vector<std::string> subjects;
  uint16_t component = 0;  // Of those tensors.

  // For a user who is shown the model all the same.
  std::string as_warning() const;
};

bool has_finding(std::span<const Finding> findings, Severity severity);

// For files in the mount: all private findings are replaced by a single one that names nothing.
std::vector<const Finding*> shareable_findings(std::span<const Finding> findings);

// A file that is whole, but is not weights that we can read, such as a tokenizer's .bin. Alone it
// is refused like any damage. Beside other weights it is left out.
class ForeignFile : public Damage {
 public:
  // `nature` follows "it is", as in "a TorchScript archive". Unlike `detail`, it quotes nothing
  // from the file, so that any reader of a mount may see it.
  ForeignFile(std::string_view path, std::string nature, std::string_view advice,
              std::string_view detail = "")
      : Damage(fmt::format("{} is {}{}; {}", path, nature, detail, advice)),
        nature_(std::move(nature)) {}

  const std::string& nature() const { return nature_; }

 private:
  std::string nature_;
};

// A tensor is sound, but we cannot show it. Whoever catches this reports an omission.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ENOTSUP, message) {}
};

template <class... Args>
[[noreturn]] void fail_unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::vformat(format, fmt::make_format_args(args...)));
}

// Adds findings to a list. After 1,000 findings with the same format string, further ones become
// details of the last.
class Findings {
 public:
  Findings(std::vector<Finding>& list, bool partial) : list_(list), partial_(partial) {}

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::warning, format, fmt::make_format_args(args...));
  }

  template <class... Args>
  void note_unused(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::unused_file, format, fmt::make_format_args(args...));
  }

  template <class... Args>
  void omit(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::omission, format, fmt::make_format_args(args...));
  }

  // An omission that ceases to matter if the filters would not keep `tensor`.
  template <class... Args>
  void omit_tensor(std::string tensor, fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::omission, format, fmt::make_format_args(args...))
        .subjects.push_back(std::move(tensor));
  }

  // The tensors are still shown, but only `force` exports them.
  template <class... Args>
  void note_inconsistency(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::inconsistency, format, fmt::make_format_args(args...));
  }

  // Throws Damage. With `partial` it returns, and the caller goes on without the damaged part.
  template <class... Args>
  void damage(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::damage, format, fmt::make_format_args(args...));
  }

  void add(Finding finding) { list_.push_back(std::move(finding)); }

  bool saw_damage() const { return has_finding(list_, Severity::damage); }

 private:
  struct Kind {
    size_t count = 0;
    size_t last_listed = 0;
  };

  Finding& add(Severity severity, fmt::string_view format, fmt::format_args args);

  std::vector<Finding>& list_;
  bool partial_;
  std::map<const char*, Kind> kinds_;  // By format string.
};

}  // namespace stfs
