// A tied head is the embedding under another name. While PEFT trains, each of the two has a wrapper
// of its own around the one matrix, so a change to either usually parts them. The head is given
// whatever the two still share, and so it is right whether or not any adapter unties it.
#include "base/text.h"
#include "catalog/adapters/changes.h"

namespace stfs::adapters {
namespace {

bool touches(const Changes& changes, std::optional<Target> target) {
  return target && changes.by_target.contains(*target);
}

bool touches_vocabulary(const Changes& changes, const Part& part) {
  return touches(changes, part.head) ||
         std::ranges::any_of(part.embeddings, [&](Target each) { return touches(changes, each); });
}

// Where the config is silent, the default is that of a class that we do not know.
bool is_tied(const BaseModel& base, const Part& part) {
  if (!part.head || part.tie_flag() == false) return false;
  if (part.tie_flag() == true || !base.is_stored(*part.head)) return true;
  const Entry& head = base[*part.head];
  const Entry& embedding = base[part.embeddings[0]];
  return head.is_identical_to(embedding) || (is_real(head.dtype()) && is_real(embedding.dtype()) &&
                                             have_same_values(head.tensor(), embedding.tensor()));
}

// A bias for each token shows what the head's module is really called.
bool has_head_of_another_name(const BaseModel& base, const Part& part) {
  const Entry& head = base[*part.head];
  const std::string_view embedding = base[part.embeddings[0]].name();
  const std::string_view body = embedding.substr(0, embedding.find('.') + 1);
  return std::ranges::any_of(base.catalog().entries, [&](const Entry& entry) {
    return entry.component() == head.component() && entry.name().ends_with(".bias") &&
           !entry.name().starts_with(body) && !is_inside_a_layer(entry.name()) &&
           std::ranges::equal(entry.shape(), head.shape().first(1)) &&
           module_of(entry.name()) != module_of(head.name());
  });
}

// T5 scales its output only while it is tied, BART shares the matrix with two stacks, and BERT's
// head has a bias that is tied too.
bool can_be_untied(const BaseModel& base, const Part& part) {
  const json::Node config = part.config();
  if (config["is_encoder_decoder"].boolean() == true)
    return config["model_type"].string() == "whisper";
  if (part.head && !base.is_stored(*part.head) && has_head_of_another_name(base, part))
    return false;
  const std::string_view name = base[part.embeddings[0]].name();
  return !name.ends_with("embeddings.word_embeddings.weight") && !name.ends_with("shared.weight") &&
         std::ranges::none_of(config["architectures"].items(), [](json::Node each) {
           return each.string().ends_with("ForMaskedLM");
         });
}

bool keeps_tie(const Changes& changes, const Part& part) {
  if (!touches(changes, part.embeddings[0])) return false;
  if (changes.adapter.config().keeps_tie) return true;
  const Change& embedding = changes.by_target.at(part.embeddings[0]);
  const Change* head = touches(changes, part.head) ? &changes.by_target.at(*part.head) : nullptr;
  const bool has_keys_of_head = head != nullptr && (head->adds() || head->whole != embedding.whole);
  return !has_keys_of_head && !was_trained_with_head(changes.adapter, part);
}

void untie(Changes& changes, const Part& part) {
  const Target embedding = part.embeddings[0];
  if (!can_be_untied(changes.base, part)) {
    changes.adapter.refuse(changes.base.name_of(embedding),
                           "it would part the embedding from its tied head, and a model of this "
                           "kind does not load the same without the tie");
  }
  changes.untied.insert(changes.base[embedding].component());
}

[[noreturn]] void refuse_parting(const Changes& changes, const Part& part) {
  changes.adapter.refuse(
      changes.base.name_of(*part.head),
      "it is to stay tied, but the adapter changes it otherwise than the embedding");
}

bool are_same(const Product& a, const Product& b) {
  return a.scale == b.scale && have_same_values(a.left, b.left) &&
         have_same_values(a.right, b.right);
}

bool is_saved_module(const WholeTensor* whole) {
  return whole != nullptr && whole->wrappers == 0 && whole->settings->saves(whole->name);
}

// The stacks of T5 and BART reach their embedding under names of their own, past PEFT's wrapper.
void refuse_embedding_of_stacks(const Changes& changes, const Part& part) {
  const bool has_copies = part.embeddings.size() > 1 &&
                          (part.tie_flag() != false || !can_be_untied(changes.base, part));
  for (const auto& [target, change] : changes.by_target) {
    if (std::ranges::count(part.embeddings, target) == 0) continue;
    const bool is_shared = changes.base[target].name().ends_with("shared.weight");
    if (has_copies || (is_shared && (change.adds() || is_saved_module(change.whole)))) {
      changes.adapter.refuse(changes.base.name_of(target),
                             "several parts of the model share this embedding, and the adapter "
                             "does not tell which of them it changes");
    }
  }
}

}  // namespace

bool was_trained_with_head(const Adapter& adapter, const Part& part) {
  const Settings& config = adapter.config();
  if (!config.task.empty()) return config.task.ends_with("_LM");
  const std::vector<json::Node> classes = part.config()["architectures"].items();
  const std::string_view name =
      config.model_class.empty() && !classes.empty() ? classes[0].string() : config.model_class;
  if (name.empty()) return part.tie_flag() == true;
  return name.ends_with("LM") || name.ends_with("HeadModel") || name.ends_with("HeadsModel") ||
         name.ends_with("Generation") || name.ends_with("PreTraining") || name.ends_with("Decoder");
}

void share_tied_starts(Changes& changes, const Part& part) {
  if (!touches_vocabulary(changes, part) || !is_tied(changes.base, part)) return;
  const bool is_one_matrix = keeps_tie(changes, part);
  const auto whole_of = [&](Target target) {
    return touches(changes, target) ? changes.by_target[target].whole : nullptr;
  };
  const std::array targets{part.embeddings[0], *part.head};
  const std::array wholes{whole_of(targets[0]), whole_of(targets[1])};
  const WholeTensor* shared = nullptr;
  for (const WholeTensor* whole : wholes) {
    if (whole == nullptr) continue;
    // Resizing alone saves both under their own names, though they were trained as one.
    if (whole->wrappers == 0 && !is_one_matrix &&
        (can_be_untied(changes.base, part) || is_saved_module(whole))) {
      untie(changes, part);
      continue;
    }
    if (shared != nullptr && !have_same_values(shared->entry->tensor(), whole->entry->tensor()))
      refuse_parting(changes, part);
    if (shared == nullptr) shared = whole;
  }
  for (size_t i = 0; i < targets.size() && shared != nullptr; ++i) {
    if (wholes[i] == nullptr) changes.by_target[targets[i]].whole = shared;
  }
}

void share_tied_sums(Changes& changes, const Part& part) {
  // Some writers keep a tied matrix under the head's name alone.
  if (touches(changes, part.lone_head) &&
      part.tie_flag().value_or(part.setting("vocab_size").exists())) {
    changes.adapter.refuse(
        changes.base.name_of(*part.lone_head),
        "it seems to be the embedding too; give it the embedding's name with rename=");
  }
  if (!touches_vocabulary(changes, part)) return;
  refuse_embedding_of_stacks(changes, part);
  if (!is_tied(changes.base, part)) {
    if (part.head && part.tie_flag() != false)
      changes.untied.insert(changes.base[*part.head].component());
    return;
  }
  const bool is_one_matrix = keeps_tie(changes, part);
  const Change embedding =
      touches(changes, part.embeddings[0]) ? changes.by_target[part.embeddings[0]] : Change();
  Change head = touches(changes, part.head) ? changes.by_target[*part.head] : Change();

  if (is_one_matrix && embedding.adds()) {
    if (head.adds() && !(head.product && embedding.product && !head.magnitudes &&
                         are_same(*head.product, *embedding.product))) {
      refuse_parting(changes, part);
    }
    head.addends = embedding.addends;
    head.product = embedding.product;
    head.magnitudes = embedding.magnitudes;
  } else if (embedding.adds() || head.adds()) {
    untie(changes, part);
  }
  if (!head.rows) {
    head.rows = embedding.rows;
  } else if (!embedding.rows || embedding.rows->sources != head.rows->sources ||
             !have_same_values(embedding.rows->rows, head.rows->rows)) {
    untie(changes, part);
  }
  if (head.whole != nullptr || head.rows || head.adds())
    changes.by_target[*part.head] = std::move(head);
}

}  // namespace stfs::adapters
