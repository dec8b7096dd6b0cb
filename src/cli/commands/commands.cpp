#include "cli/commands/commands.h"

#include <algorithm>
#include <cstdio>

#include "base/alike_warnings.h"
#include "base/scratch.h"
#include "base/unicode.h"
#include "io/remote/progress.h"
#include "options/table.h"

namespace stfs {

TreeOptions Operand::options() const {
  return parse_tree_options(option_lists);
}

Tree Operand::load(int progress_fd) const {
  const FetchProgress progress(progress_fd);
  return {source, options()};
}

TreeOptions Operand::verifying_options(const Streams& streams, bool judges_values) const {
  TreeOptions verifying = options();
  verifying.edit.judges_values = judges_values;
  verifying.read.on_wrong_download = [&streams](const std::string& text) { streams.warn(text); };
  return verifying;
}

Tree Operand::load_verified(const Streams& streams, bool judges_values) const {
  const FetchProgress progress(streams.messages);
  return {source, verifying_options(streams, judges_values)};
}

// A warning that cannot be written is no reason to stop.
void Streams::warn(std::string_view text) const {
  dprintf(messages, "safetensors-fs: warning: %s\n", printable(text).c_str());
}

void Streams::warn_of_all(std::vector<std::string> texts) const {
  if (Terminal::at(messages)) texts = fold_alike(texts);
  for (const std::string& text : texts) warn(text);
}

void Streams::warn_about(std::span<const Finding> findings) const {
  std::vector<std::string> texts;
  for (const Finding& finding : findings) texts.push_back(finding.as_warning());
  warn_of_all(std::move(texts));
}

void copy(const Content& content, Output& out, ProgressBar* progress) {
  const uint64_t size = content.size();
  const Scratch buffer(std::min(size, 1 * MiB));
  std::string unfinished;  // A character that was cut in two would be escaped.
  for (uint64_t offset = 0; offset < size;) {
    MutableBytes piece = buffer.bytes().first(std::min(buffer.bytes().size(), size - offset));
    piece = piece.first(content.first_part(offset, piece.size()));
    content.read(offset, piece);
    offset += piece.size();
    if (out.terminal()) {
      const std::string text = unfinished.append(text_of(piece));
      const size_t whole = text.size() - (offset < size ? unfinished_length(text) : 0);
      out.write_text(text.substr(0, whole));
      unfinished = text.substr(whole);
    } else {
      out.write(text_of(piece));
    }
    if (content.cost() == Cost::whole_pass) out.flush();
    if (progress != nullptr) progress->advance(piece.size());
  }
}

}  // namespace stfs
