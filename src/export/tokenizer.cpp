#include "export/tokenizer.h"

#include "base/text.h"
#include "io/config.h"

namespace stfs {
namespace {

// Each kind is of no use without those after it. So an adapter's files replace the base's of the
// same kind and of the kinds before it: a lone chat template leaves the vocabulary alone.
enum class TokenizerFile { chat_template, settings, vocabulary };

constexpr std::string_view further_templates = "additional_chat_templates";

constexpr auto tokenizer_files = std::to_array<std::pair<TokenizerFile, std::string_view>>({
    {TokenizerFile::chat_template, "chat_template.jinja chat_template.json"},
    {TokenizerFile::settings, "tokenizer_config.json special_tokens_map.json added_tokens.json"},
    {TokenizerFile::vocabulary,
     "tokenizer.json tokenizer.model vocab.json vocab.txt merges.txt spiece.model spm.model "
     "sentencepiece.bpe.model sentencepiece.model tekken.json tiktoken.model qwen.tiktoken "
     "source.spm target.spm bpe.codes"},
});

std::optional<TokenizerFile> kind_of_tokenizer_file(std::string_view path) {
  if (path.starts_with(std::string(further_templates) + '/')) return TokenizerFile::chat_template;
  for (const auto& [kind, names] : tokenizer_files) {
    if (std::ranges::count(split(names, ' '), path) > 0) return kind;
  }
  return path.starts_with("tokenizer.model") ? std::optional(TokenizerFile::vocabulary)
                                             : std::nullopt;
}

// In the order of their kinds.
std::vector<std::string> tokenizer_in(const Folder& folder,
                                      std::span<const Source* const> weights) {
  std::vector<std::string> paths;
  if (folder.kind_of(further_templates) == Folder::Kind::folder) {
    const FolderPtr templates = folder.subfolder(further_templates);
    for (const Folder::Item& item : templates->survey(1000)) {
      if (item.name.ends_with(".jinja") && templates->is_shareable(weights))
        paths.push_back(fmt::format("{}/{}", further_templates, item.name));
    }
    std::ranges::sort(paths);
  }
  for (const auto& [kind, names] : tokenizer_files) {
    for (const std::string_view name : split(names, ' ')) {
      if (folder.has(name)) paths.emplace_back(name);
    }
  }
  return paths;
}

// Empty if it cannot be told.
std::string end_token_of(const SideFiles& side) {
  const auto file = std::ranges::find(side.files, "tokenizer_config.json", &SideFile::path);
  if (file == side.files.end()) return "";
  try {
    const json::Document config = read_config(*file->source);
    const json::Node token = config.top()["eos_token"];
    return std::string(token["content"].or_else(token).string());
  } catch (const Damage&) {
    return "";
  }
}

bool has_chat_template(const SideFiles& side) {
  return std::ranges::any_of(side.files, [](const SideFile& file) {
    return kind_of_tokenizer_file(file.path) == TokenizerFile::chat_template ||
           (file.path == "tokenizer_config.json" &&
            read_text_file(*file.source, "config").find("\"chat_template\"") != std::string::npos);
  });
}

void note_if_damaged(const Source& file, Findings& findings) {
  try {
    if (file.path().ends_with(".json")) read_config(file);
  } catch (const Damage& damage) {
    findings.note_inconsistency("{}, so an export would not load", damage.what());
  }
}

}  // namespace

void take_tokenizer_of_adapter(SideFiles& side, const Catalog& catalog) {
  std::vector<const Source*> weights;
  for (const WeightFile* file : catalog.files_and_patches()) weights.push_back(file->source.get());
  Findings findings(side.findings, false);
  const Folder* folder = nullptr;
  std::vector<std::string> paths;
  for (const FolderPtr& each : catalog.adapter_folders) {
    std::vector<std::string> found = tokenizer_in(*each, weights);
    if (found.empty()) continue;
    if (folder != nullptr && folder->path() != each->path())
      findings.warn("the export has the tokenizer of {}, not that of {}", each->path(),
                    folder->path());
    folder = each.get();
    paths = std::move(found);
  }
  if (folder == nullptr || catalog.folder->has("model_index.json")) return;

  const std::string old_end = end_token_of(side);
  const bool had_template = has_chat_template(side);
  std::erase_if(side.files, [last = kind_of_tokenizer_file(paths.back())](const SideFile& file) {
    const std::optional<TokenizerFile> kind = kind_of_tokenizer_file(file.path);
    return kind && kind <= last;
  });
  for (const std::string& path : paths) {
    if (SourcePtr source = folder->open_if_shareable(path, weights)) {
      note_if_damaged(*source, findings);
      side.files.push_back({path, std::move(source)});
    } else {
      side.omissions.insert(
          path + ": the adapter's is not a file that every reader of this mount could read");
    }
  }
  if (had_template && !has_chat_template(side))
    findings.warn("the export has no chat template, as the tokenizer of {} has none",
                  folder->path());
  const std::string end = end_token_of(side);
  if (!old_end.empty() && !end.empty() && end != old_end) {
    findings.warn(
        "the adapter's tokenizer ends a text with {}, and the base's with {}; put its number in "
        "eos_token_id, in the export's generation_config.json",
        quote(end), quote(old_end));
  }
}

}  // namespace stfs
