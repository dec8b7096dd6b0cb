#include "export/side_file_rules.h"

#include <filesystem>

#include "base/text.h"
#include "discover/weight_search.h"
#include "distributed/names.h"
#include "format/formats.h"

namespace stfs {
namespace {

// Such as checkpoint-500, DeepSpeed's global_step500, or accelerate's optimizer_0.
bool is_trainers_folder(std::string_view name) {
  const std::string_view word = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return name.starts_with("checkpoint-") || is_one_of(name, {"runs", "wandb"}) ||
         (word != name && is_one_of(word, {"global_step", "optimizer_"}));
}

bool is_trainers_file(const std::string& name) {
  const std::filesystem::path path = name;
  // accelerate numbers the states of further optimizers and schedulers.
  const std::string stem = path.stem();
  const std::string unnumbered = stem.substr(0, stem.find_last_not_of("_0123456789") + 1);
  return is_distcp(name) || is_rank_of_trainer_state(name) ||
         is_one_of(name, {"trainer_state.json", "fsdp_config.json", "latest", "zero_to_fp32.py",
                          "latest_checkpointed_iteration.txt"}) ||
         name.starts_with("events.out.tfevents.") ||
         (name.starts_with("random_states") && name.ends_with(".pkl")) ||
         (path.has_extension() && is_trainer_state(unnumbered) &&
          format_with_extension(path.extension().native().substr(1)) != nullptr);
}

// Such as model.tar.gz, weights.pkl or model.safetensors.bak, which we may be unable to look into.
bool sounds_like_a_copy(const std::string& name) {
  const std::string first_word = lower_case(name.substr(0, name.find('.')));
  return is_one_of(first_word, {"model", "weights", "checkpoint"}) ||
         first_word.ends_with("_model");
}

}  // namespace

bool is_models_own(const Folder& folder) {
  return std::ranges::any_of(
      std::array{"config.json", "params.json", "modules.json", "model_index.json"},
      [&](const char* name) { return folder.kind_of(name) == Folder::Kind::file; });
}

bool is_never_exported(const Folder::Item& item) {
  const std::string& name = item.name;
  if (name.starts_with('.')) return true;
  if (item.kind != Folder::Kind::folder) return is_index_name(name) || is_trainers_file(name);
  return is_trainers_folder(name) || is_one_of(name, {"__pycache__", "lost+found"});
}

// Even an 8-bit copy of a float32 model has over a quarter of its size.
OtherWeights::OtherWeights(const Catalog& model) : model_(model), largest_extra_(0) {
  for (const WeightFile& file : model.files) largest_extra_ += file.source->size() / 4;
  largest_extra_ = std::clamp(largest_extra_, 1 * MiB, 256 * MiB);
}

bool OtherWeights::include(const Folder& folder, const Folder::Item& file) const {
  if (file.kind != Folder::Kind::file) return false;
  const std::optional<FoundFile> named = as_weight_file(file, model_.options.variant);
  if (named && named->name.is_index) return false;
  if (named && !named->is_doubtful && has_name_of_a_model(named->name)) return true;
  if (is_side_file_name(file.name)) return false;
  if (file.size <= largest_extra_) return false;
  if (named && (!named->foreign_format.empty() || lower_case(file.name).ends_with(".safetensors")))
    return true;
  return sounds_like_a_copy(file.name) || has_tensors_inside(folder, file);
}

bool OtherWeights::make_a_model(const Folder& folder, std::span<const Folder::Item> items) const {
  if (folder.path().ends_with(".mlpackage") || folder.path().ends_with(".mlmodelc")) return true;
  return std::ranges::any_of(items, [&](const Folder::Item& item) {
    return !is_never_exported(item) && !model_.weight_paths.contains(folder.path_of(item.name)) &&
           include(folder, item);
  });
}

// Every zip, tar and pickle starts like a checkpoint, so one with another name is read further.
bool OtherWeights::has_tensors_inside(const Folder& folder, const Folder::Item& file) const {
  try {
    SourcePtr source = folder.open(file.name);
    if (!is_weight_file(*source)) return false;
    if (classify(file.name, "")) return true;
    Reserve reserve;
    return !read_weight_file(std::move(source), true, reserve).tensors.empty();
  } catch (const Unavailable&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stfs
