// The commands, and what they share: the model that the user names, and the streams to write to.
// Each command returns its exit status, or fails; a failure means `status_trouble`.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/terminal/output.h"
#include "cli/terminal/progress_bar.h"
#include "content/content.h"
#include "tree/tree.h"

namespace stfs {

inline constexpr int status_fine = 0;
inline constexpr int status_found = 1;  // Damage, values that are not finite, or differences.
inline constexpr int status_trouble = 2;

struct Streams;

// A model as the user names it.
struct Operand {
  std::string source;
  std::vector<std::string> option_lists;  // One for each -o.

  TreeOptions options() const;
  Tree load(int progress_fd) const;
  // For a command that vouches for the bytes: a download stands in only if its hash is right.
  TreeOptions verifying_options(const Streams& streams, bool judges_values) const;
  Tree load_verified(const Streams& streams, bool judges_values = false) const;
};

struct Streams {
  Output& out;
  int messages;  // The descriptor for warnings and progress.

  void warn(std::string_view text) const;
  void warn_of_all(std::vector<std::string> texts) const;  // Folded, at a terminal.
  void warn_about(std::span<const Finding> findings) const;
};

enum class Form { table, layers, json, svg };

int run_ls(const Streams& streams, const Operand& model, Form form);
int run_cat(const Streams& streams, const Operand& model, std::span<const std::string> paths);
int run_check(const Streams& streams, const Operand& model, Form form);
int run_diff(const Streams& streams, const Operand& a, const Operand& b, Form form,
             bool worst_first);
// One of `sources` is a folder of numbered checkpoints; several are the checkpoints themselves.
int run_history(const Streams& streams, std::span<const std::string> sources, const Operand& each,
                Form form);
int run_export(const Streams& streams, const Operand& model, const std::string& folder,
               std::string_view format_name, const std::optional<std::string>& part);

// For the shells' completions: the paths that go on from `start`, one on each line.
int run_complete(const Streams& streams, const Operand& model, std::string_view start);
// The same for the models in the local Hugging Face cache.
int run_list_cached(const Streams& streams);

// Copies a file of the tree to a stream. The copy is exact, except that a terminal gets printable
// text. A slow content comes out as it is made.
void copy(const Content& content, Output& out, ProgressBar* progress = nullptr);

}  // namespace stfs
