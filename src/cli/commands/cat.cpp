#include <sys/stat.h>

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "catalog/edits/position_lists.h"
#include "cli/commands/commands.h"
#include "cli/commands/paths.h"

namespace stfs {
namespace {

std::string advice_for(const Tree& tree, const std::string& path, int code) {
  if (code == ENOENT || code == ENOTDIR) return did_you_mean(nearest_paths(tree, path));
  if (code == EISDIR) {
    constexpr size_t most_named = 5;
    const std::string folder = path.empty() || path.ends_with('/') ? path : path + '/';
    std::vector<std::string> inside = paths_starting_with(tree, folder);
    const bool has_more = inside.size() > most_named;
    if (has_more) inside.resize(most_named);
    if (inside.empty()) return "";
    return fmt::format("; {} {}", has_more ? "it starts with" : "it holds",
                       quoted_list(inside, "and"));
  }
  return "";
}

OpenFile open_or_explain(const Tree& tree, const std::string& path, ListReader& lists) {
  try {
    return tree.open_typed(path, lists);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    const bool names_path = cause.find(quote(path)) != cause.npos;
    fail(error.code(), "{}{}{}", names_path ? "" : fmt::format("cannot read {}: ", quote(path)),
         cause, advice_for(tree, path, error.code()));
  }
}

// Every binary format has a zero byte near its start. Raw elements may look like anything.
bool is_binary(const OpenFile& file) {
  if (file.array) return true;
  std::string start(std::min<uint64_t>(file.content->size(), 32), '\0');
  if (start.empty()) return false;
  start.resize(file.content->first_part(0, start.size()));
  file.content->read(0, mutable_bytes_of(start));
  return start.find('\0') != start.npos;
}

[[noreturn]] void refuse_binary(const Tree& tree, const std::string& path, const OpenFile& file,
                                ListReader& lists) {
  const std::string as_text = (file.array ? path : path.substr(0, path.rfind('.'))) + ".txt";
  std::string advice;
  try {
    tree.open_typed(as_text, lists);
    advice = fmt::format("ask for {} to see it, or ", quote(as_text));
  } catch (const Error&) {
    // The file has no form as text.
  }
  fail(EINVAL, "{} is binary data; {}send it to a file or a pipe", quote(path), advice);
}

void refuse_writing_to_source(const struct stat& output, const Catalog& catalog) {
  for (const WeightFile* file : catalog.files_and_patches()) {
    struct stat source {};
    if (stat(file->source->path().c_str(), &source) != 0) continue;
    if (source.st_dev != output.st_dev || source.st_ino != output.st_ino) continue;
    fail(EINVAL, "the output is the source {}; send it to another file", file->source->path());
  }
}

}  // namespace

int run_cat(const Streams& streams, const Operand& model, std::span<const std::string> paths) {
  const Tree tree = model.load(streams.messages);
  streams.warn_about(tree.catalog().findings);

  // Every path is tried first: data with a piece left out could pass for the whole.
  std::vector<ContentPtr> contents;
  PositionLists lists(*tree.catalog().options.opener);
  uint64_t total = 0;
  for (const std::string& path : paths) {
    const OpenFile file = open_or_explain(tree, path, lists);
    if (streams.out.terminal() && is_binary(file)) refuse_binary(tree, path, file, lists);
    if (file.has_codes_as_numbers) {
      streams.warn(fmt::format("{} shows the codes of a quantised weight, not its values{}",
                               quote(path), dequantise_advice(tree.catalog())));
    }
    total = checked_add(total, file.content->size()).value_or(max_size);
    contents.push_back(file.content);
  }

  // Whatever reads a pipe may be writing to the terminal itself.
  std::optional<ProgressBar> progress;
  struct stat output {};
  if (fstat(streams.out.descriptor(), &output) == 0 && S_ISREG(output.st_mode)) {
    refuse_writing_to_source(output, tree.catalog());
    progress.emplace(streams.messages, total);
  }
  for (ContentPtr& content : contents) {
    copy(*content, streams.out, progress ? &*progress : nullptr);
    content.reset();
  }
  return status_fine;
}

}  // namespace stfs
