#include "catalog/adapters/config_changes.h"

#include "base/text.h"
#include "json/writer.h"

namespace stfs::adapters {
namespace {

// Each label takes a line of the config.
constexpr uint64_t most_labels = 1'000'000;

constexpr auto classes_of_tasks = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"SEQ_CLS", "ForSequenceClassification"},
    {"TOKEN_CLS", "ForTokenClassification"},
    {"QUESTION_ANS", "ForQuestionAnswering"},
});

// "Llama" for LlamaForCausalLM, "GPT2" for GPT2LMHeadModel, and "RoFormer" for RoFormerModel.
std::string_view family_of_class(std::string_view name) {
  for (const std::string_view ending : {"LMHeadModel", "DoubleHeadsModel", "Model"}) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name.substr(0, name.rfind("For"));
}

// The matrix whose rows are the labels.
bool gives_labels(std::string_view name) {
  return is_one_of(name, {"score.weight", "classifier.weight", "classifier.out_proj.weight",
                          "classifier.1.weight", "classification_head.out_proj.weight"});
}

// Such as lm_head.weight, cls.predictions.bias or final_logits_bias.
bool may_have_a_row_for_each_token(std::string_view name) {
  constexpr std::array words{"lm_head", "output.",   "predictions.", "vocab_projector",
                             "logits",  "embed_out", "proj_out"};
  return !is_inside_a_layer(name) && !name.ends_with("dense.weight") &&
         std::ranges::any_of(words, [&](const char* word) { return name.find(word) != name.npos; });
}

class HeadFollower {
 public:
  HeadFollower(const BaseModel& base, uint16_t component,
               const std::map<Target, Replacement>& replacements)
      : base_(base), component_(component), replacements_(replacements) {}

  std::vector<ConfigChange> run(bool is_untied) {
    if (is_untied && (base_.is_kept(*part_.head) || base_.is_kept(part_.embeddings[0]))) {
      set({"tie_word_embeddings"}, "false");
      if (config_["text_config"].is_object()) set({"text_config", "tie_word_embeddings"}, "false");
    }
    for (const auto& [target, replacement] : replacements_) {
      if (base_[target].component() == component_ && base_.is_kept(target))
        follow_head(target, replacement);
    }
    refuse_two_vocabularies();
    return std::move(changes_);
  }

 private:
  void set(std::vector<std::string> keys, std::string value) {
    changes_.push_back({component_, std::move(keys), std::move(value)});
  }

  uint64_t new_rows_of(Target target) const {
    const auto found = replacements_.find(target);
    return (found != replacements_.end() ? *found->second.entry : base_[target]).shape()[0];
  }

  void follow_head(Target target, const Replacement& replacement) {
    const std::string_view name = base_[target].name();
    const bool is_classifier = gives_labels(name) && !base_[target].shape().empty();
    if (is_classifier || name == "qa_outputs.weight") set_class(replacement.adapter->config());
    if (is_classifier) return set_labels(*replacement.adapter, name, new_rows_of(target));
    const bool is_known = name.ends_with(".bias") || target == part_.head ||
                          std::ranges::count(part_.embeddings, target) > 0;
    if (!is_known && part_.document &&
        !std::ranges::equal(replacement.entry->shape(), base_[target].shape())) {
      replacement.adapter->refuse(
          name,
          fmt::format("it is {} where the base's is {}, and we do not know which setting of "
                      "the config gives that size",
                      bracketed(replacement.entry->shape()), bracketed(base_[target].shape())));
    }
  }

  void set_class(const Settings& settings) {
    const std::vector<json::Node> classes = config_["architectures"].items();
    const std::string_view old = classes.empty() ? "" : classes[0].string();
    std::string name(settings.model_class);
    for (const auto& [task, ending] : classes_of_tasks) {
      if (task == settings.task && !old.empty())
        name = fmt::format("{}{}", family_of_class(old), ending);
    }
    predicts_tokens_ = name.empty() && settings.task.empty();
    if (!name.empty() && name != old)
      set({"architectures"}, json::CompactWriter().begin_array().value(name).end_array().take());
  }

  void set_labels(const Adapter& adapter, std::string_view name, uint64_t count) {
    if (config_["id2label"].members().size() == count) return;
    if (count > most_labels)
      adapter.refuse(name, fmt::format("it has over {} labels", most_labels));
    json::CompactWriter labels;
    json::CompactWriter numbers;
    labels.begin_object();
    numbers.begin_object();
    for (uint64_t i = 0; i < count; ++i) {
      labels.field(std::to_string(i), fmt::format("LABEL_{}", i));
      numbers.field(fmt::format("LABEL_{}", i), i);
    }
    set({"id2label"}, labels.end_object().take());
    set({"label2id"}, numbers.end_object().take());
    for (const char* key : {"num_labels", "_num_labels"}) {
      if (config_[key].exists()) set({key}, std::to_string(count));
    }
  }

  // A classifier leaves the base's head unused, so that head need not grow.
  void refuse_two_vocabularies() {
    if (part_.embeddings.empty()) return;
    const Target embedding = part_.embeddings[0];
    const uint64_t old_rows = base_[embedding].shape()[0];
    const uint64_t rows = new_rows_of(embedding);
    for (Target target = 0; target < base_.size() && predicts_tokens_; ++target) {
      const Entry& entry = base_[target];
      if (entry.component() != component_ || entry.shape().empty() ||
          (target != part_.head && !may_have_a_row_for_each_token(entry.name())) ||
          !base_.is_kept(target) || !base_.is_kept(embedding)) {
        continue;
      }
      const uint64_t old = entry.shape()[0];
      const bool is_by_token =
          target == part_.head || std::ranges::count(entry.shape(), old_rows) > 0;
      if (!is_by_token || new_rows_of(target) - old == rows - old_rows) continue;
      replacements_.at(rows != old_rows ? embedding : target)
          .adapter->refuse(base_.name_of(embedding),
                           fmt::format("it would have {} rows, where {} has {}; save both of them "
                                       "with the adapter",
                                       rows, quote(base_.name_of(target)), new_rows_of(target)));
    }
  }

  const BaseModel& base_;
  uint16_t component_;
  const std::map<Target, Replacement>& replacements_;
  const Part& part_ = base_.parts()[component_];
  json::Node config_ = part_.config();
  bool predicts_tokens_ = true;
  std::vector<ConfigChange> changes_;
};

}  // namespace

std::vector<ConfigChange> config_changes_for(const BaseModel& base, uint16_t component,
                                             const std::map<Target, Replacement>& replacements,
                                             bool is_untied) {
  return HeadFollower(base, component, replacements).run(is_untied);
}

}  // namespace stfs::adapters
