#include "catalog/config/follower.h"

#include <unordered_set>

#include "base/text.h"
#include "catalog/adapters/adapter.h"
#include "catalog/config/vocabulary.h"

namespace stfs {
namespace {

template <class Numbers>
uint64_t first_missing(const Numbers& numbers) {
  uint64_t number = 0;
  while (numbers.contains(number)) ++number;
  return number;
}

const Entry* find_head(std::span<const Entry> entries, uint16_t component) {
  const auto head = std::ranges::find_if(entries, [&](const Entry& entry) {
    return entry.component() == component && entry.shape().size() == 2 &&
           is_head_name(entry.name());
  });
  return head == entries.end() ? nullptr : &*head;
}

// Apart from what dtype= does to both.
bool shows_the_same(const Entry& a, Entry b) {
  b.show_as(a.dtype());
  return a.is_identical_to(b);
}

// As XLM's lists of attentions and of feed-forward parts, which have one count.
bool are_side_by_side(const LayerStack& a, const LayerStack& b) {
  const auto parent = [](std::string_view prefix) { return prefix.substr(0, prefix.rfind('.')); };
  return a.counts.empty() != b.counts.empty() && a.numbers == b.numbers &&
         parent(a.prefix) == parent(b.prefix);
}

std::unordered_set<std::string_view> names_in_catalog(const Catalog& catalog) {
  std::unordered_set<std::string_view> names;
  for (const Entry& entry : catalog.entries) names.insert(entry.name());
  return names;
}

}  // namespace

class ConfigFollower::ComponentFollower {
 public:
  ComponentFollower(const ConfigFollower& past, Catalog& catalog, uint16_t component,
                    json::Node config, bool is_strict)
      : past_(past),
        catalog_(catalog),
        component_(component),
        config_(config),
        is_strict_(is_strict),
        old_embeddings_(embeddings_of(past.before_, component, config)) {
    for (const Entry& entry : catalog.entries) {
      const auto has_old_name = [&](uint32_t old) {
        return past.before_[old].name() == entry.name();
      };
      if (entry.component() == component && entry.shape().size() == 2 &&
          (is_token_embedding(entry) || std::ranges::any_of(old_embeddings_, has_old_name)))
        embeddings_.push_back(&entry);
    }
  }

  void run() {
    if (is_mere_part()) return;
    if (!keeps_names()) stacks_ = stacks_of(past_.before_, component_, config_);
    for (const LayerStack& stack : stacks_) follow_layers(stack);
    if (catalog_.config_changes.size() > changes_before_) spell_out_implied_counts();
    follow_vocabulary();
    follow_tie();
  }

 private:
  bool keeps_names() const {
    return !is_strict_ &&
           std::ranges::equal(past_.before_, catalog_.entries, {}, &Entry::name, &Entry::name) &&
           std::ranges::none_of(catalog_.entries, &Entry::is_renamed);
  }

  // Without its embedding, or whatever else lies outside the layers, nothing would load it as the
  // model.
  bool is_mere_part() const {
    const auto is_outside = [&](const Entry& each) {
      return each.component() == component_ && !layer_of_name(each.name());
    };
    const auto is_lost_embedding = [&](const Entry& each) {
      return std::ranges::any_of(
          old_embeddings_, [&](uint32_t old) { return past_.before_[old].name() == each.name(); });
    };
    if (!old_embeddings_.empty())
      return embeddings_.empty() && std::ranges::any_of(catalog_.filtered_out, is_lost_embedding);
    return std::ranges::any_of(past_.before_, is_outside) &&
           std::ranges::none_of(catalog_.entries, is_outside);
  }

  // The layers that a stack has now, under whatever prefix, with the numbers that they had.
  std::map<uint64_t, std::optional<uint64_t>> layers_now(const LayerStack& stack) const {
    std::map<std::string_view, std::map<uint64_t, std::optional<uint64_t>>> by_prefix;
    std::optional<std::string_view> prefix;
    for (const Entry& entry : catalog_.entries) {
      const auto layer =
          entry.component() == component_ ? layer_of_name(entry.name()) : std::nullopt;
      if (!layer) continue;
      const auto [place, is_new] = by_prefix[layer->stack].try_emplace(layer->number);
      if (!is_new) continue;
      const auto origin =
          past_.origins_.find({component_, std::string(layer->stack), layer->number});
      if (origin == past_.origins_.end() || origin->second.first != stack.prefix) continue;
      place->second = origin->second.second;
      if (!prefix || layer->stack == stack.prefix) prefix = layer->stack;
    }
    return prefix ? by_prefix[*prefix] : decltype(by_prefix)::mapped_type();
  }

  void follow_layers(const LayerStack& stack) {
    const auto now = layers_now(stack);
    const auto is_unmoved = [](const auto& layer, uint64_t number) {
      return layer.first == number && layer.second == number;
    };
    if (now.empty() || std::ranges::equal(now, stack.numbers, is_unmoved)) return;
    for (const LayerStack& twin : stacks_) {
      if (!are_side_by_side(stack, twin)) continue;
      const auto beside = layers_now(twin);
      if (!beside.empty() && beside != now) {
        return findings_.note_inconsistency(
            "{}: each layer has a part in {} and one in {}, but the options treat those "
            "differently, so an export would be inconsistent; give a layers= for each",
            catalog_.path, quote(stack.prefix), quote(twin.prefix));
      }
      if (stack.counts.empty()) return;
    }
    if (stack.counts.empty()) return report_if_uncounted(stack);
    warn_of_alignment_heads(stack);
    if (const uint64_t gap = first_missing(now); gap < now.size()) {
      if (embeddings_.empty() || first_missing(stack.numbers) == gap) return;
      return findings_.note_inconsistency(
          "{}: the options leave a gap in {}, at layer {}, so an export would be inconsistent; "
          "layers= drops layers and numbers the others anew, as in layers=[{}{}:]",
          catalog_.path, quote(stack.prefix), gap, gap > 0 ? fmt::format(":{}and", gap) : "",
          now.upper_bound(gap)->first);
    }
    LayerOrigins origins;
    for (const auto& [number, origin] : now) origins.push_back(origin);
    const bool is_decoded = catalog_.components[component_].dequantised_to.has_value();
    RewrittenSettings settings = rewrite_layer_settings(stack, origins, config_, is_decoded);
    for (auto& [path, value] : settings.values) set(std::move(path), std::move(value));
    if (settings.obstacle.empty()) return;
    const std::string message = fmt::format("{}: the config cannot follow the layers of {}: its {}",
                                            catalog_.path, quote(stack.prefix), settings.obstacle);
    if (is_strict_)
      fail(EINVAL,
           "{}; to correct it yourself, use exclude=, rename= and force in place of layers=",
           message);
    findings_.note_inconsistency("{}, so an export would be inconsistent", message);
  }

  void warn_of_alignment_heads(const LayerStack& stack) {
    if (config_["model_type"].string() != "whisper" || !may_describe({"decoder"}, stack.prefix))
      return;
    findings_.warn(
        "{}: timestamps of words need alignment_heads in generation_config.json, which still has "
        "the old layers' numbers",
        catalog_.path);
  }

  void report_if_uncounted(const LayerStack& stack) {
    const auto has_count = [](const ConfigSection& section) {
      return std::ranges::any_of(section.node.members(), [](const auto& member) {
        return is_layer_count(member.first) || member.first == "depths";
      });
    };
    if (!is_strict_) return;
    if (std::ranges::none_of(sections_of(config_), has_count)) {
      return findings_.warn("{}: config.json has no known count of layers, so it is unchanged",
                            catalog_.path);
    }
    findings_.note_inconsistency(
        "{}: no setting of the config is known to count the {} of {}, so an export would be "
        "inconsistent",
        catalog_.path, plural(stack.length(), "layer"), quote(stack.prefix));
  }

  void spell_out_implied_counts() {
    for (const LayerStack& stack : stacks_) {
      for (const LayerStack::Count& count : stack.counts) {
        const ConfigPath path = count.section.path_of(count.key);
        if (count.is_implied &&
            std::ranges::count(catalog_.config_changes, path, &ConfigChange::keys) == 0)
          set(path, std::to_string(count.value));
      }
    }
  }

  const Entry* successor_of(const Entry& old) const {
    for (const Entry* entry : embeddings_) {
      if (entry->name().ends_with(old.name()) || old.name().ends_with(entry->name())) return entry;
    }
    return embeddings_.size() == 1 && old_embeddings_.size() == 1 ? embeddings_.front() : nullptr;
  }

  void follow_vocabulary() {
    for (const uint32_t position : old_embeddings_) {
      const Entry& old = past_.before_[position];
      const Entry* now = successor_of(old);
      if (now == nullptr || now->shape()[1] != old.shape()[1] || now->shape()[0] == old.shape()[0])
        continue;
      const auto rows = static_cast<int64_t>(now->shape()[0]);
      const int64_t growth = rows - static_cast<int64_t>(old.shape()[0]);
      const std::vector<ConfigSection> sections = vocabulary_sections(old, config_);
      for (const ConfigSection& section : sections) {
        // Cutting the padding away makes the setting true as it is.
        const int64_t size = section.node["vocab_size"].integer().value_or(0);
        if (size != rows)
          set(section.path_of("vocab_size"),
              std::to_string(size + growth > 0 ? size + growth : rows));
        report_cut_tokens(section, rows, rows - growth);
      }
      // Older versions of transformers leave out what equals the default.
      if (config_["text_config"].is_object() && !config_["text_config"]["vocab_size"].has_value())
        set({"text_config", "vocab_size"}, std::to_string(rows));
      if (position == old_embeddings_.back() && catalog_.adapter_folders.empty())
        warn_of_old_vocabulary(old, *now);
    }
  }

  // Torch builds no embedding whose padding lies outside it. Other tokens fail only when used.
  void report_cut_tokens(const ConfigSection& section, int64_t rows, int64_t old_rows) {
    for (const auto& [key, value] : section.node.members()) {
      const int64_t token = value.integer().value_or(-1);
      if (!key.ends_with("_token_id") || token < rows || token >= old_rows) continue;
      const std::string message =
          fmt::format("{}: the config's {} is {}, but the embedding now has only {} rows",
                      catalog_.path, quote(key), token, rows);
      if (key == "pad_token_id") {
        findings_.note_inconsistency("{}, so an export would be inconsistent", message);
      } else {
        findings_.warn("{}", message);
      }
    }
  }

  void warn_of_old_vocabulary(const Entry& old, const Entry& now) {
    for (const Entry& entry : catalog_.entries) {
      const std::string_view name = entry.name();
      if (entry.component() != component_ || entry.shape().empty() ||
          !(is_head_name(name) || may_have_a_row_for_each_token(name)))
        continue;
      const auto before = std::ranges::find(past_.before_, name, &Entry::name);
      const auto tokens = [&](const Entry& each) {
        return name.ends_with("bias") ? each.shape().back() : each.shape()[0];
      };
      if (before == past_.before_.end() || before->shape().empty() ||
          (!is_head_name(name) && tokens(*before) != old.shape()[0]) ||
          tokens(entry) - tokens(*before) == now.shape()[0] - old.shape()[0])
        continue;
      findings_.warn("{}: {} now has {} rows, but {} has {}; a loader expects both to change",
                     catalog_.path, quote(now.name()), now.shape()[0], quote(name), tokens(entry));
    }
  }

  void follow_tie() {
    const Entry* head = find_head(catalog_.entries, component_);
    const std::optional<bool> flag = tie_flag_of(config_);
    if (head == nullptr || embeddings_.empty() || flag == false) return;
    const Entry& embedding = *embeddings_.back();
    const std::span<const Entry> earlier = past_.vocabulary_before_edits_;
    const auto earlier_self = [&](const Entry& entry) {
      const auto found = std::ranges::find_if(earlier, [&](const Entry& each) {
        return each.name() == entry.name() && each.component() == component_;
      });
      return found == earlier.end() ? nullptr : &*found;
    };
    const auto is_changed = [&](const Entry& entry) {
      return !earlier_self(entry) || !shows_the_same(entry, *earlier_self(entry));
    };
    const bool was_tied =
        flag == true || !earlier_self(*head) ||
        (earlier_self(embedding) && shows_the_same(*earlier_self(*head), *earlier_self(embedding)));
    if (!was_tied || shows_the_same(*head, embedding) ||
        (!is_changed(*head) && !is_changed(embedding)))
      return;
    // Both may have been given the same values, and only reading them tells.
    if (is_changed(*head) && is_changed(embedding) &&
        std::ranges::equal(head->shape(), embedding.shape()) && is_real(head->dtype()) &&
        is_real(embedding.dtype()) &&
        adapters::have_same_values(head->tensor(), embedding.tensor()))
      return;
    set({"tie_word_embeddings"}, "false");
    if (config_["text_config"].is_object()) set({"text_config", "tie_word_embeddings"}, "false");
  }

  void set(ConfigPath path, std::string value) {
    catalog_.config_changes.push_back({component_, std::move(path), std::move(value)});
  }

  const ConfigFollower& past_;
  Catalog& catalog_;
  const uint16_t component_;
  const json::Node config_;
  const bool is_strict_;
  const std::vector<uint32_t> old_embeddings_;
  std::vector<const Entry*> embeddings_;
  std::vector<LayerStack> stacks_;
  const size_t changes_before_ = catalog_.config_changes.size();
  Findings findings_{catalog_.findings, false};
};

ConfigFollower::ConfigFollower(const Catalog& catalog) {
  const auto has_config = [](const Component& each) { return each.folder->has("config.json"); };
  if (catalog.folder && std::ranges::any_of(catalog.components, has_config))
    before_ = catalog.entries;
  std::optional<LayerName> last;
  for (const Entry& entry : before_) {
    const std::optional<LayerName> layer = layer_of_name(entry.name());
    const bool is_known =
        layer && last && last->number == layer->number && last->stack == layer->stack;
    if (!layer || (is_known && catalog.components.size() == 1)) continue;
    origins_.try_emplace({entry.component(), std::string(layer->stack), layer->number},
                         layer->stack, layer->number);
    last = layer;
  }
  std::optional<std::unordered_set<std::string_view>> names;
  for (size_t file = 0; file < catalog.files.size(); ++file) {
    const Metadata& metadata = catalog.files[file].metadata;
    for (size_t pair = 0; pair < metadata.size(); ++pair) {
      const auto& [key, value] = metadata[pair];
      if (key == "format") continue;
      if (!names) names = names_in_catalog(catalog);
      if (names->contains(value) || names->contains(key))
        links_.push_back({file, pair, names->contains(value)});
    }
  }
}

void ConfigFollower::follow(Catalog& catalog, NewNames new_names) {
  decltype(origins_) moved;
  for (const Entry& entry : origins_.empty() ? std::span<const Entry>() : catalog.entries) {
    const std::optional<LayerName> layer = layer_of_name(entry.name());
    const auto origin =
        layer ? origins_.find({entry.component(), std::string(layer->stack), layer->number})
              : origins_.end();
    if (origin == origins_.end()) continue;
    for (const std::string& name : new_names(entry.component(), entry.name())) {
      if (const std::optional<LayerName> now = layer_of_name(name))
        moved.try_emplace({entry.component(), std::string(now->stack), now->number},
                          origin->second);
    }
  }
  origins_ = std::move(moved);
  for (const auto& [file, pair, is_value_a_name] : links_) {
    WeightFile& holder = catalog.files[file];
    auto& [key, value] = holder.metadata[pair];
    const uint16_t component = catalog.component_of(holder);
    const auto follow_name = [&](std::string& name) {
      const std::vector<std::string> names =
          name.empty() ? std::vector<std::string>() : new_names(component, name);
      const std::string now = names.empty() ? "" : names.front();
      if (std::exchange(name, now) != now) holder.faithful_count.reset();
    };
    follow_name(key);
    if (is_value_a_name) follow_name(value);
  }
}

void ConfigFollower::remember_ties(const Catalog& catalog) {
  if (before_.empty()) return;
  std::ranges::copy_if(
      catalog.entries, std::back_inserter(vocabulary_before_edits_),
      [](const Entry& entry) { return entry.shape().size() == 2 && !layer_of_name(entry.name()); });
}

void ConfigFollower::drop_stale_metadata(Catalog& catalog) const {
  if (links_.empty()) return;
  const std::unordered_set<std::string_view> names = names_in_catalog(catalog);
  for (size_t i = links_.size(); i-- > 0;) {
    const MetadataLink& link = links_[i];
    Metadata& metadata = catalog.files[link.file].metadata;
    const auto& [key, value] = metadata[link.pair];
    if (!key.empty() && names.contains(link.is_value_a_name ? value : key)) continue;
    metadata.erase(metadata.begin() + static_cast<ptrdiff_t>(link.pair));
    catalog.files[link.file].faithful_count.reset();
  }
}

void ConfigFollower::finish(Catalog& catalog, bool is_strict) {
  drop_stale_metadata(catalog);
  if (before_.empty()) return;
  for (size_t i = 0; i < catalog.components.size(); ++i) {
    if (const std::optional<json::Document> config = shareable_config_of(catalog, i))
      ComponentFollower(*this, catalog, i, config->top(), is_strict).run();
  }
}

std::vector<std::string> find_what_config_lacks(const Catalog& catalog) {
  std::vector<std::string> warnings;
  for (size_t i = 0; i < catalog.components.size(); ++i) {
    const std::optional<json::Document> config = shareable_config_of(catalog, i);
    if (!config || catalog.components[i].is_named_for_its_file) continue;
    const std::string path = catalog.components[i].folder->path_of("config.json");
    const std::vector<uint32_t> embeddings = embeddings_of(catalog.entries, i, config->top());
    if (embeddings.empty()) continue;
    for (const LayerStack& stack : stacks_of(catalog.entries, i, config->top())) {
      const uint64_t gap = first_missing(stack.numbers);
      if (stack.counts.empty() || gap >= stack.counts.front().value) continue;
      warnings.push_back(fmt::format("{} has {} {}, but layer {} of {} is not stored", path,
                                     stack.counts.front().key, stack.counts.front().value, gap,
                                     quote(stack.prefix)));
    }
    // A model may have smaller vocabularies beside that of its text.
    const Entry& longest = catalog[std::ranges::max(
        embeddings, {}, [&](uint32_t e) { return catalog[e].shape()[0]; })];
    const std::vector<ConfigSection> sections = vocabulary_sections(longest, config->top());
    const int64_t size =
        sections.empty() ? 0 : sections.front().node["vocab_size"].integer().value_or(0);
    if (std::cmp_less(longest.shape()[0], size)) {
      warnings.push_back(fmt::format("{} has vocab_size {}, but {} has only {} rows", path, size,
                                     quote(catalog.full_name(longest)), longest.shape()[0]));
    }
  }
  return warnings;
}

}  // namespace stfs
