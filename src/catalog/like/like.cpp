#include "catalog/like/like.h"

#include "base/text.h"
#include "catalog/config/differences.h"
#include "catalog/config/vocabulary.h"
#include "catalog/edits/globs.h"
#include "catalog/edits/sums.h"
#include "catalog/edits/unrounded.h"
#include "catalog/like/plain_options.h"
#include "catalog/load.h"
#include "catalog/quantised/dequantise.h"
#include "distributed/names.h"
#include "io/config.h"
#include "view/computed_elements.h"

namespace stfs {
namespace like {
namespace {

class Remaker {
 public:
  Remaker(Catalog& model, Catalog& base, const EditOptions& options)
      : model_(model), base_(base), options_(options), base_path_(base.path) {
    const Folder& folder = *base.components.front().folder;
    if (folder.has("config.json")) config_ = read_config(*folder.open("config.json"));
    const std::vector<uint32_t> embeddings = embeddings_of(base.entries, 0, config());
    if (!embeddings.empty()) embedding_ = embeddings.back();
  }

  void run() {
    for (const Entry& entry : model_.entries) refuse_summing_codes(model_, entry, "like");
    choose_fills();
    find_repeats();
    pairing_ = pair_tensors(model_, base_,
                            [&](uint32_t i) { return is_fillable_[i] || repeats_.contains(i); });
    if (!pairing_.conflict.empty())
      refuse(pairing_.conflict + "; keep one of them with include= or exclude=");
    drop_repeats_in_model();
    refuse_unpaired();
    std::vector<uint32_t> dropped = pairing_.outside;
    std::ranges::copy(repeats_in_model_, std::back_inserter(dropped));
    base_.plain_options = plain_options(model_, base_, pairing_, dropped);
    report_outside();
    for (const uint32_t i : dropped) base_.replaced.push_back(model_[i]);
    make_entries();
  }

 private:
  json::Node config() const { return config_ ? config_->top() : json::Node(); }
  const Origin& origin_of(uint32_t tensor) const { return pairing_.origins[tensor]; }
  bool is_found(uint32_t tensor) const { return origin_of(tensor).kind != Origin::Kind::missing; }

  void choose_fills() {
    is_fillable_.resize(base_.size());
    const GlobMatcher matcher;
    for (const std::string& glob : options_.fills) {
      bool has_matched = false;
      for (uint32_t i = 0; i < base_.size(); ++i) {
        if (matcher.matches(glob, base_.full_name(base_[i]))) is_fillable_[i] = has_matched = true;
      }
      if (!has_matched)
        refuse(
            fmt::format("fill={} matches none of its tensors{}", glob, base_.suggest_name(glob)));
    }
  }

  // A base may store one tensor under two names, of which the model has only one.
  void find_repeats() {
    // Only a pickle can give stored values a second name.
    if (base_.files.front().format->name == "pytorch") {
      for (const auto& [later, first] : find_ties(base_))
        repeats_.insert({{later, first}, {first, later}});
    }
    // A base that stores its head is believed if its outer config denies the tie.
    const bool is_tied =
        tie_flag_of(config()) == true && config()["tie_word_embeddings"].boolean() != false;
    for (uint32_t i = 0; embedding_ && is_tied && i < base_.size(); ++i) {
      if (base_[i].shape().size() == 2 && base_[i].shape()[0] == base_[*embedding_].shape()[0] &&
          is_head_name(base_[i].name()))
        repeats_.emplace(i, *embedding_);
    }
  }

  // The tensor of the base that a loader would fill this one of the model from.
  std::optional<uint32_t> tied_to(const Entry& entry) const {
    const std::string_view name = entry.name();
    if (is_token_embedding(entry) || (is_head_name(name) && tie_flag_of(config()) != false))
      return embedding_;
    constexpr std::string_view of_decoder = ".decoder.bias";  // BERT's head has its bias twice.
    for (uint32_t i = 0; name.ends_with(of_decoder) && i < base_.size(); ++i) {
      if (base_[i].name().ends_with("predictions.bias") ||
          base_[i].name().ends_with("lm_head.bias"))
        return i;
    }
    return std::nullopt;
  }

  // Whether they are equal takes reading them, which only an export does.
  void drop_repeats_in_model() {
    const auto drop_if_repeat = [&](uint32_t position) {
      const Entry& entry = model_[position];
      const std::optional<uint32_t> tied = tied_to(entry);
      if (!tied || origin_of(*tied).kind != Origin::Kind::whole) return false;
      const Entry& shown = model_[origin_of(*tied).tensor];
      if (!std::ranges::equal(entry.shape(), shown.shape()) || !is_real(entry.dtype()) ||
          !is_real(shown.dtype()))
        return false;
      if (!entry.is_identical_to(shown)) base_.dropped_as_tied.push_back({entry, shown});
      repeats_in_model_.push_back(position);
      return true;
    };
    std::erase_if(pairing_.left_over, drop_if_repeat);
    // The prefix `model.` may be the model's own first word, with its head beside it.
    std::erase_if(pairing_.outside, [&](uint32_t position) {
      const std::string name = unwrapped_name(model_, model_[position]);
      const std::string_view prefix = pairing_.prefix;
      return prefix.ends_with("model.") &&
             name == fmt::format("{}lm_head.weight", prefix.substr(0, prefix.size() - 6)) &&
             drop_if_repeat(position);
    });
  }

  static std::string some_names(const Catalog& catalog, std::span<const uint32_t> tensors) {
    constexpr size_t most_named = 5;
    std::vector<std::string> names;
    for (const uint32_t i : tensors.first(std::min(tensors.size(), most_named)))
      names.push_back(catalog.full_name(catalog[i]));
    const size_t more = tensors.size() - names.size();
    return quoted_list(names, "and") + (more > 0 ? fmt::format(", and {} more", more) : "");
  }

  void refuse_unpaired() {
    for (const auto& [tensor, other] : repeats_) {
      const Origin& own = origin_of(tensor);
      const Origin& twin = origin_of(other);
      if (!is_found(tensor)) {
        pairing_.origins[tensor] = twin;
      } else if (own.kind == Origin::Kind::whole && twin.kind == own.kind &&
                 !model_[own.tensor].is_identical_to(model_[twin.tensor])) {
        base_.dropped_as_tied.push_back({model_[own.tensor], model_[twin.tensor]});
      }
    }
    std::vector<uint32_t> missing;
    for (uint32_t i = 0; i < base_.size(); ++i) {
      if (!is_found(i) && !is_fillable_[i]) missing.push_back(i);
    }
    if (const auto factor = std::ranges::find_if(model_.entries,
                                                 [](const Entry& entry) {
                                                   return entry.name().find(".lora_") !=
                                                          std::string_view::npos;
                                                 });
        factor != model_.entries.end() && !missing.empty()) {
      refuse(
          fmt::format("{} is a factor of an adapter; save the adapter alone, and merge it into "
                      "the base with lora=",
                      quote(factor->name())));
    }
    if (pairing_.found == 0) {
      refuse(
          fmt::format("none of its names, such as {}, is among the model's, such as {}; rename= "
                      "can bring them closer",
                      quote(base_.full_name(base_[base_.size() / 2])),
                      quote(model_.full_name(model_[model_.size() / 2]))));
    }
    const std::vector<uint32_t>& left_over = pairing_.left_over;
    if (missing.empty() && left_over.empty()) return;
    const std::string lack =
        fmt::format("the checkpoint lacks {}{}", some_names(base_, missing),
                    pairing_.prefix.empty() ? "" : " under the prefix " + quote(pairing_.prefix));
    const std::string excess =
        fmt::format("the checkpoint has {} left over", some_names(model_, left_over));
    if (left_over.empty()) {
      refuse(fmt::format("{} ({} takes such tensors from the base)", lack,
                         shell_word("fill=" + in_every_layer(base_.full_name(base_[missing[0]])))));
    }
    if (missing.empty()) {
      refuse(fmt::format(
          "{} ({} drops such tensors)", excess,
          shell_word("exclude=" + in_every_layer(model_.full_name(model_[left_over[0]])))));
    }
    // fill= and exclude= together would put the base's values in place of the trained ones.
    refuse(fmt::format(
        "{}, and {}; where they are the same values, say how with rename= or define=, as in "
        "'define=*.q_proj.weight=*.qkv_proj.weight[0of3]'",
        lack, excess));
  }

  void report_outside() {
    // What cannot be shown does not matter either, unless it lies under the prefix.
    for (Finding& finding : model_.findings) {
      const auto is_outside = [&](const std::string& name) {
        return is_trainers_key(name) || !without_wrappers(name).starts_with(pairing_.prefix);
      };
      if (finding.severity == Severity::omission && !finding.subjects.empty() &&
          std::ranges::all_of(finding.subjects, is_outside))
        finding.severity = Severity::warning;
    }
    if (pairing_.outside.empty()) return;
    std::vector<std::string> globs;
    for (const std::string& option : plain_options(model_, base_, pairing_, pairing_.outside)) {
      if (option.starts_with("exclude=") && globs.size() < 5)
        globs.push_back(option.substr(option.find('=') + 1));
    }
    Findings(model_.findings, false)
        .warn("{}: like= drops {} outside the model{}: {}", model_.path,
              plural(pairing_.outside.size(), "tensor"),
              pairing_.prefix.empty() ? "" : "'s prefix " + quote(pairing_.prefix),
              quoted_list(globs, "and"));
  }

  Unrounded expert_of(uint32_t tensor) {
    const Origin& origin = origin_of(tensor);
    const Entry& all = model_[origin.tensor];
    const std::span<const uint64_t> shape = base_[tensor].shape();
    const uint64_t halves = origin.kind == Origin::Kind::expert_down ? 1 : 2;
    if (shape.size() != 2 || all.shape().size() != 3 || all.shape()[1] != halves * shape[0] ||
        all.shape()[2] != shape[1] || origin.expert >= all.shape()[0]) {
      const bool is_transposed = shape.size() == 2 && all.shape().size() == 3 &&
                                 all.shape()[1] == shape[1] && all.shape()[2] == halves * shape[0];
      refuse_shape(tensor, all, all.shape(), is_transposed);
    }
    slices_taken_[origin.tensor] += 1;
    Unrounded part(all);
    part.tensor.layout.pick(0, origin.expert);
    const Run rows{origin.kind == Origin::Kind::expert_up ? static_cast<int64_t>(shape[0]) : 0,
                   shape[0]};
    if (halves > 1) part.tensor.layout.select(0, {&rows, 1});
    return part;
  }

  Unrounded stack_of(uint32_t tensor) const {
    const Origin& origin = origin_of(tensor);
    std::vector<Unrounded> experts;
    try {
      for (const auto& [number, matrices] : pairing_.experts[origin.tensor]) {
        std::vector<Unrounded> parts;
        for (const std::optional<uint32_t>& matrix : matrices) {
          if (matrix) parts.emplace_back(model_[*matrix]);
        }
        if (number != experts.size() ||
            parts.size() != (origin.kind == Origin::Kind::stacked_down ? 1U : 2U))
          fail(EINVAL, "a matrix of expert {} is missing", experts.size());
        experts.push_back(concatenate(std::move(parts)));
      }
      return stack(std::move(experts));
    } catch (const Error& error) {
      refuse(fmt::format("the experts of {} cannot be stacked: {}", quote(base_[tensor].name()),
                         error.what()));
    }
  }

  Unrounded value_of(uint32_t tensor) {
    const Origin& origin = origin_of(tensor);
    if (origin.kind == Origin::Kind::missing) return {base_[tensor]};
    if (origin.kind == Origin::Kind::whole) return {model_[origin.tensor]};
    return origin.kind >= Origin::Kind::stacked_gate_up ? stack_of(tensor) : expert_of(tensor);
  }

  // Where the base has a row for each token, the model may have as many as its own embedding has.
  void check_shape(uint32_t tensor, const Unrounded& value, int64_t growth) const {
    const Entry& wanted = base_[tensor];
    Shape expected(wanted.shape().begin(), wanted.shape().end());
    const bool has_tokens =
        is_token_embedding(wanted) || tensor == embedding_ || is_head_name(wanted.name());
    if (growth != 0 && !expected.empty() && !layer_of_name(wanted.name())) {
      const uint64_t tokens = base_[*embedding_].shape()[0];
      if (has_tokens || (expected[0] == tokens && value.tensor.layout.shape() != expected)) {
        expected[0] += growth;
      } else if (expected.back() == tokens && wanted.name().ends_with("bias") &&
                 wanted.name().find("norm") == std::string_view::npos &&
                 (value.tensor.layout.shape() != expected || !is_found(tensor))) {
        expected.back() += growth;
      }
    }
    const Shape shape = value.tensor.layout.shape();
    if (shape == expected) return;
    if (!is_found(tensor)) {
      refuse(fmt::format(
          "fill= would take {} with the base's vocabulary, but the model's has {} tokens",
          quote(wanted.name()), base_[*embedding_].shape()[0] + growth));
    }
    const bool is_transposed = shape.size() == 3 && expected == Shape{shape[0], shape[2], shape[1]};
    refuse_shape(tensor, *value.origin, shape, is_transposed);
  }

  void make_entries() {
    int64_t growth = 0;
    if (embedding_ && origin_of(*embedding_).kind == Origin::Kind::whole &&
        !model_[origin_of(*embedding_).tensor].shape().empty())
      growth = static_cast<int64_t>(model_[origin_of(*embedding_).tensor].shape()[0] -
                                    base_[*embedding_].shape()[0]);
    const Ties ties = find_ties(model_);
    std::unordered_map<uint32_t, uint32_t>
        made;  // By the first position of each tensor in the model.
    std::vector<Entry> entries = base_.entries;
    size_t filled = 0;
    for (uint32_t i = 0; i < base_.size(); ++i) {
      Unrounded value = value_of(i);
      check_shape(i, value, growth);
      if (!is_found(i)) {
        filled_files_.insert(&base_[i].source());
        ++filled;
        continue;
      }
      const bool is_whole = origin_of(i).kind == Origin::Kind::whole;
      if (is_whole) {
        const auto tie = ties.find(origin_of(i).tensor);
        const auto [first, is_new] =
            made.try_emplace(tie == ties.end() ? origin_of(i).tensor : tie->second, i);
        const Entry& earlier = entries[first->second];
        if (!is_new && earlier.dtype() == base_[i].dtype() &&
            earlier.component() == base_[i].component()) {
          entries[i] = earlier;
          entries[i].rename(base_[i].name());
          continue;
        }
      }
      const Entry& original = *value.origin;
      take_dtype(value, base_[i]);
      std::move(value).show_in(base_, entries[i], &base_[i].home());
      base_.derived.back().is_as_saved = is_whole && !original.is_edited() &&
                                         !original.is_renamed() &&
                                         original.name() == base_[i].name() &&
                                         base_.derived.back().tensor.dtype() == original.dtype();
    }
    for (const auto& [tensor, count] : slices_taken_) {
      const uint64_t experts = model_[tensor].shape()[0];
      if (count == experts * (model_[tensor].name().ends_with("down_proj") ? 1 : 2)) continue;
      refuse(fmt::format("{} holds {}, which is more than the base has",
                         quote(model_[tensor].name()), plural(experts, "expert")));
    }
    if (filled > base_.size() / 2) {
      Findings(model_.findings, false)
          .warn("{}: fill= takes {} of the {} from the base", model_.path, filled,
                plural(base_.size(), "tensor"));
    }
    if (growth != 0) {
      Findings(model_.findings, false)
          .warn(
              "{}: the vocabulary has {} rows, where the base's has {}; an export has the base's "
              "tokenizer, so replace that if tokens were added",
              model_.path, base_[*embedding_].shape()[0] + growth, base_[*embedding_].shape()[0]);
    }
    base_.entries = std::move(entries);
    for (WeightFile& file : base_.files) {
      file.has_unshown_state = true;
      file.gives_only_names = !filled_files_.contains(file.source.get());
    }
  }

  void take_dtype(Unrounded& value, const Entry& wanted) const {
    const Dtype dtype = wanted.dtype();
    const bool are_floats =
        kind_of(dtype) == DtypeKind::floating && kind_of(value.dtype) == DtypeKind::floating;
    const bool are_integers = is_real(dtype) && is_real(value.dtype) &&
                              kind_of(dtype) != DtypeKind::floating &&
                              kind_of(value.dtype) != DtypeKind::floating;
    if (value.dtype != dtype && !are_floats && !are_integers) {
      refuse(fmt::format("{} is {}, but the base's {} is {}", quote(value.origin->name()),
                         code_of(value.dtype), quote(wanted.name()), code_of(dtype)));
    }
    if (!is_conversion_target(dtype)) value.tensor = rounded_to(std::move(value.tensor), dtype);
    value.dtype = dtype;
    value.has_final_dtype = false;
  }

  [[noreturn]] void refuse_shape(uint32_t tensor, const Entry& given,
                                 std::span<const uint64_t> shape, bool is_transposed) const {
    refuse(fmt::format(
        "{} gives {}, but the base's {} is {}{}", quote(given.name()), bracketed(shape),
        quote(base_[tensor].name()), bracketed(base_[tensor].shape()),
        is_transposed ? "; the experts lie the other way round, and shapes cannot settle their "
                        "layout, so give " +
                            rules_for_transposed_experts(model_, base_, pairing_, tensor)
                      : "; define= can cut or transpose it"));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail(EINVAL, "{} is not like {}: {}", model_.path, base_path_, reason);
  }

  Catalog& model_;
  Catalog& base_;
  const EditOptions& options_;
  const std::string base_path_;
  std::optional<json::Document> config_;
  std::optional<uint32_t> embedding_;  // These three are about the base's tensors.
  std::vector<bool> is_fillable_;
  std::multimap<uint32_t, uint32_t> repeats_;
  Pairing pairing_;
  std::vector<uint32_t> repeats_in_model_;
  std::map<uint32_t, uint64_t> slices_taken_;
  std::set<const Source*> filled_files_;
};

}  // namespace
}  // namespace like

Catalog load_base(const Catalog& model, const EditOptions& options) {
  // Hashing a download would read all of it, and only fill= takes values from there.
  Catalog asking{.options = model.options};
  if (options.fills.empty()) asking.options.on_wrong_download = nullptr;
  auto [location, read] = locate_operand(asking, options.like);
  Catalog base = load_catalog(std::move(location), read);
  base = dequantise(std::move(base), {.dequantise = true, .dtype = options.dtype});
  std::erase_if(base.findings,
                [](const Finding& finding) { return finding.severity == Severity::warning; });
  if (base.size() == 0) fail(EINVAL, "like={} holds no tensors", base.path);
  return base;
}

Catalog make_like(Catalog model, Catalog base, const EditOptions& options) {
  if (model.size() == 0) fail(EINVAL, "{} holds no tensors", model.path);
  like::Remaker(model, base, options).run();
  Findings findings(model.findings, false);
  warn_of_other_settings(base, model, findings);
  base.path = model.path;
  base.edited_at = model.edited_at;
  for (Finding& finding : model.findings) finding.component = 0;
  std::ranges::copy(model.findings, std::back_inserter(base.findings));
  for (const std::vector<Entry>* unread : {&model.filtered_out, &model.replaced})
    std::ranges::copy(*unread, std::back_inserter(base.replaced));
  base.patches.push_back(std::move(model));
  return base;
}

}  // namespace stfs
