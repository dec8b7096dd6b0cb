#include "options/table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/unicode.h"

namespace stfs {
namespace {

uint32_t parse_number(const Option& option, int base, uint32_t most, std::string_view expected) {
  const auto number = parse_integer<uint32_t>(option.required_value(), base);
  if (!number || *number > most) option.reject_value(expected);
  return *number;
}

std::chrono::seconds parse_seconds(const Option& option) {
  constexpr std::string_view expected = "a number of seconds from 1 to 1000000";
  const uint32_t seconds = parse_number(option, 10, 1'000'000, expected);
  if (seconds == 0) option.reject_value(expected);
  return std::chrono::seconds(seconds);
}

// As transformers reads max_shard_size: GB counts in thousands, and GiB in 1024s.
uint64_t parse_bytes(const Option& option, double least) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>({{"", 1},
                                                                             {"b", 1},
                                                                             {"kb", 1e3},
                                                                             {"mb", 1e6},
                                                                             {"gb", 1e9},
                                                                             {"tb", 1e12},
                                                                             {"kib", 0x1p10},
                                                                             {"mib", 0x1p20},
                                                                             {"gib", 0x1p30},
                                                                             {"tib", 0x1p40}});
  const std::string& text = option.required_value();
  double number = 0;
  const char* end =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed).ptr;
  for (const auto& [unit, bytes] : units) {
    const double size = std::round(number * bytes);
    if (lower_case(trim(end)) == unit && end != text.data() && size >= least && size < 0x1p63)
      return static_cast<uint64_t>(size);
  }
  option.reject_value(fmt::format("{}a size such as 5GB, 500MB or 2GiB",
                                  option.name == "shard" ? "'source', or " : ""));
}

// The first colon divides.
std::pair<std::string, std::string> parse_pair(const Option& option, std::string_view usage) {
  const std::string& text = option.required_value();
  const size_t colon = text.find(':');
  if (colon == 0 || colon == text.npos || !is_utf8(text))
    option.reject_value(fmt::format("{}, in UTF-8", usage));
  return {text.substr(0, colon), text.substr(colon + 1)};
}

RenameRule parse_rename(const Option& option) {
  auto [from, to] = parse_pair(option, "FROM:TO");
  if (to.empty() || std::ranges::count(to, '*') > std::ranges::count(from, '*'))
    option.reject_value("FROM:TO, where TO is not empty and has no more stars than FROM");
  return {std::move(from), std::move(to)};
}

ViewRule parse_view_rule(const Option& option) {
  auto [glob, steps] = parse_pair(option, "GLOB:STEPS");
  ViewSpec spec;
  try {
    spec = parse_view(steps);
  } catch (const Error& error) {
    fail(EINVAL, "in the option view: {}", error.what());
  }
  if (spec.steps.empty() || spec.format != Format::raw || spec.has<BigEndian>())
    option.reject_value(
        "GLOB:STEPS, with steps such as [0of2], .T and .f32, but no format and no .be");
  return {std::move(glob), std::move(steps), std::move(spec)};
}

DefineRule parse_define(const Option& option) {
  const std::string& text = option.required_value();
  const size_t equals = text.find('=');
  DefineRule rule{text, text.substr(0, equals)};
  ptrdiff_t stars = 0;
  for (const std::string_view part : split(std::string_view(text).substr(equals + 1), '|')) {
    rule.parts.emplace_back(trim(part));
    stars = std::max(stars, std::ranges::count(part, '*'));
  }
  if (equals == 0 || equals == text.npos || !is_utf8(text) ||
      std::ranges::count(rule.parts, "") > 0 || std::ranges::count(rule.name, '*') > stars) {
    option.reject_value(
        "NAME=PARTS, with no more stars in NAME than in a part, as in "
        "*.gate_up.weight=*.gate.weight|*.up.weight");
  }
  return rule;
}

// The steps of a text that is nothing but indexes, or else none.
std::vector<Step> parse_indexes(std::string_view text) {
  if (!text.starts_with('[') || !is_view_suffix(text)) return {};
  ViewSpec spec = parse_view(text);
  const auto is_index = [](const Step& step) { return std::holds_alternative<Index>(step); };
  return spec.format == Format::raw && std::ranges::all_of(spec.steps, is_index)
             ? std::move(spec.steps)
             : std::vector<Step>();
}

LayersRule parse_layers(const Option& option) {
  const std::string& text = option.required_value();
  const size_t bracket = std::min(text.find('['), text.size());
  LayersRule rule{text.substr(0, bracket), text.substr(bracket),
                  parse_indexes(text.substr(bracket))};
  if (rule.steps.empty())
    option.reject_value("[INDEX] or STACK[INDEX], as in [:3and5:] or model.layers[::2]");
  if (rule.prefix.ends_with('.')) rule.prefix.pop_back();
  return rule;
}

SetRule parse_set(const Option& option) {
  const std::string& text = option.required_value();
  const size_t equals = text.rfind('=');
  for (size_t bracket = text.find('[', 1); equals != text.npos && bracket < equals;
       bracket = text.find('[', bracket + 1)) {
    SetRule rule{text.substr(0, bracket), text.substr(bracket, equals - bracket),
                 text.substr(equals + 1)};
    rule.steps = parse_indexes(rule.index);
    if (!rule.number.empty() && (!rule.steps.empty() || rule.is_for_nonfinite())) return rule;
  }
  option.reject_value("NAME[INDEX]=NUMBER, as in fc.weight[7,11]=0, step[...]=5 or *[nonfinite]=0");
}

// A path that starts like a factor can be written as ./2:name.
ScaledSource parse_scaled_source(const Option& option, std::string_view usage) {
  const std::string& text = option.required_value();
  const char* const start = text.data() + (text.starts_with('+') ? 1 : 0);
  double factor = 0;
  const auto [end, error] = std::from_chars(start, text.data() + text.size(), factor);
  if (end == start || *end != ':') return {text};
  if (error != std::errc() || !(std::abs(factor) < 1e38) || end[1] == '\0' ||
      !usage.starts_with('['))
    option.reject_value(usage);
  return {end + 1, factor};
}

// The meaning of the option's value, among these words.
template <class T>
T parse_choice(const Option& option,
               std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string expected;
  for (const auto& choice : choices) {
    if (option.value == choice.first) return choice.second;
    if (!expected.empty()) expected += &choice + 1 == choices.end() ? " or " : ", ";
    expected += choice.first;
  }
  option.reject_value(expected);
}

void pass_flag_to_libfuse(Options& to, const Option& option) {
  if (option.as_flag()) to.for_libfuse.push_back(option.name);
}

void pass_label_to_libfuse(Options& to, const Option& option) {
  to.for_libfuse.push_back(fmt::format("{}=\"{}\"", option.name, option.required_value()));
}

struct Row {
  std::string_view usage;  // The name, and after "=" what its value is.
  std::string_view help;   // Empty if only the manual mentions it.
  void (*apply)(Options& to, const Option& option);

  std::string_view name() const { return usage.substr(0, usage.find('=')); }
};

constexpr auto choosing_options = std::to_array<Row>({
    {"include=GLOB", "keep only these tensors; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.include.push_back(o.required_value()); }},
    {"exclude=GLOB", "leave these tensors out; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.exclude.push_back(o.required_value()); }},
    {"variant=NAME", "prefer these weights, such as fp16 or Q4_K_M",
     [](Options& to, const Option& o) { to.tree.read.variant = o.required_value(); }},
    {"partial", "use what is intact in a damaged checkpoint",
     [](Options& to, const Option& o) { to.tree.read.partial = o.as_flag(); }},
    {"dequantize", "show quantised weights as their real values",
     [](Options& to, const Option& o) { to.tree.edit.dequantise = o.as_flag(); }},
    {"nodequantize", "keep them as stored, even in check, diff and history",
     [](Options& to, const Option& o) {
       to.tree.edit.keeps_codes = o.as_flag();
       to.tree.edit.dequantise = false;
     }},
});

constexpr auto editing_options = std::to_array<Row>({
    {"dtype=f16|bf16|f32|f64", "show all F16, BF16, F32 and F64 tensors as this",
     [](Options& to, const Option& o) {
       to.tree.edit.dtype = conversion_target(lower_case(o.required_value()));
       if (!to.tree.edit.dtype) o.reject_value("f16, bf16, f32 or f64");
     }},
    {"set=NAME[INDEX]=NUMBER", "set values; [nonfinite] is every NaN and infinity",
     [](Options& to, const Option& o) { to.tree.edit.sets.push_back(parse_set(o)); }},
    {"patch=SOURCE", "replace or add the tensors of SOURCE; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.patches.push_back(o.required_value()); }},
    {"lora=[STRENGTH:]ADAPTER", "merge a LoRA adapter; repeatable",
     [](Options& to, const Option& o) {
       to.tree.edit.adapters.push_back(
           parse_scaled_source(o, "[STRENGTH:]ADAPTER, as in 0.5:adapter/"));
     }},
    {"average=SOURCE", "show the mean of the model and SOURCE; repeatable",
     [](Options& to, const Option& o) {
       to.tree.edit.averaged.push_back(parse_scaled_source(o, "a SOURCE, which takes no factor"));
     }},
    {"add=[FACTOR:]SOURCE", "add SOURCE's tensors, as in -1:base/; repeatable",
     [](Options& to, const Option& o) {
       to.tree.edit.added.push_back(parse_scaled_source(o, "[FACTOR:]SOURCE, as in -1:base/"));
     }},
});

constexpr auto reshaping_options = std::to_array<Row>({
    {"strip=PREFIX", "drop this prefix from names",
     [](Options& to, const Option& o) { to.tree.edit.strip = o.required_value(); }},
    {"rename=FROM:TO", "rename tensors, as in *.gamma:*.weight; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.renames.push_back(parse_rename(o)); }},
    {"like=BASE", "show the model with BASE's names, dtypes and config",
     [](Options& to, const Option& o) {
       if (!to.tree.edit.like.empty()) fail(EINVAL, "like= is given twice");
       to.tree.edit.like = o.required_value();
     }},
    {"fill=GLOB", "let like= take these from BASE if missing; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.fills.push_back(o.required_value()); }},
    {"define=NAME=PARTS", "split, join or stack, as in *.q=*.qkv[:64]",
     [](Options& to, const Option& o) { to.tree.edit.definitions.push_back(parse_define(o)); }},
    {"layers=[INDEX]", "keep, drop or reorder layers, as in [:3and5:]",
     [](Options& to, const Option& o) { to.tree.edit.layers.push_back(parse_layers(o)); }},
    {"view=GLOB:STEPS", "show tensors as a view, as in *.weight:.T; repeatable",
     [](Options& to, const Option& o) { to.tree.edit.views.push_back(parse_view_rule(o)); }},
    {"layout=flat|nested", "with nested, dots in names make folders",
     [](Options& to, const Option& o) {
       to.tree.nested = parse_choice<bool>(o, {{"flat", false}, {"nested", true}});
     }},
});

constexpr auto exporting_options = std::to_array<Row>({
    {"shard=SIZE", "cut exports into shards, such as 5GB, or 'source'",
     [](Options& to, const Option& o) {
       ExportOptions& exports = to.tree.exports;
       exports.keeps_source_files = o.required_value() == "source";
       exports.shard_size.reset();
       if (!exports.keeps_source_files) exports.shard_size = parse_bytes(o, 1);
     }},
    {"tied=copies|once", "how exports hold a tensor that has several names",
     [](Options& to, const Option& o) {
       to.tree.exports.tied_once = parse_choice<bool>(o, {{"copies", false}, {"once", true}});
     }},
    {"metadata=KEY:VALUE", "set or remove a key of the exports; repeatable",
     [](Options& to, const Option& o) {
       to.tree.exports.metadata.push_back(parse_pair(o, "KEY:VALUE"));
     }},
    {"force", "export an incomplete, inconsistent or damaged model",
     [](Options& to, const Option& o) { to.tree.exports.force = o.as_flag(); }},
});

constexpr auto fetching_options = std::to_array<Row>({
    {"cache_dir=PATH", "where the blocks of remote models are kept",
     [](Options& to, const Option& o) { to.tree.read.cache.folder = o.required_value(); }},
    {"cache_size=SIZE", "their bound; 10GiB by default, and 0 keeps none",
     [](Options& to, const Option& o) { to.tree.read.cache.size = parse_bytes(o, 0); }},
    {"io=auto|mmap|pread", "how sources are read",
     [](Options& to, const Option& o) {
       to.tree.read.io = parse_choice<IoMode>(
           o, {{"auto", IoMode::automatic}, {"mmap", IoMode::mmap}, {"pread", IoMode::pread}});
     }},
});

constexpr auto mount_options = std::to_array<Row>({
    {"direct_io", "the same as cache=never",
     [](Options& to, const Option& o) {
       if (o.as_flag()) to.cache = CacheMode::never;
     }},
    {"cache=auto|always|never", "who gets the mount's page cache; auto skips cat and cp",
     [](Options& to, const Option& o) {
       to.cache = parse_choice<CacheMode>(o, {{"auto", CacheMode::automatic},
                                              {"always", CacheMode::always},
                                              {"never", CacheMode::never}});
     }},
    {"gpu=on|off", "off refuses the GPU ioctls; see safetensors-fs-gpu(7)",
     [](Options& to, const Option& o) {
       to.gpu.is_enabled = parse_choice<bool>(o, {{"on", true}, {"off", false}});
     }},
    {"gpu_timeout=SECONDS", "end a GPU worker that is stuck for this long",
     [](Options& to, const Option& o) { to.gpu.timeout = parse_seconds(o); }},
    {"gpu_idle=SECONDS", "end a GPU worker that is idle for this long",
     [](Options& to, const Option& o) { to.gpu.idle = parse_seconds(o); }},
    {"uid=N", "the mount's owner",
     [](Options& to, const Option& o) {
       to.uid = parse_number(o, 10, UINT32_MAX - 1, "a user's number");
     }},
    {"gid=N", "the mount's group",
     [](Options& to, const Option& o) {
       to.gid = parse_number(o, 10, UINT32_MAX - 1, "a group's number");
     }},
    {"umask=MASK", "the permissions to take away",
     [](Options& to, const Option& o) {
       to.umask = parse_number(o, 8, 0777, "an octal mask such as 027");
     }},
    {"allow_other", "let other users in", pass_flag_to_libfuse},
    {"auto_unmount", "unmount if the daemon dies", pass_flag_to_libfuse},
    {"debug", "log every request", [](Options& to, const Option& o) { to.debug = o.as_flag(); }},
    {"noexec", "", pass_flag_to_libfuse},
    {"context", "", pass_label_to_libfuse},
    {"fscontext", "", pass_label_to_libfuse},
    {"defcontext", "", pass_label_to_libfuse},
    {"rootcontext", "", pass_label_to_libfuse},
    {"remount", "",
     [](Options&, const Option&) {
       fail(EINVAL, "a mount cannot be changed; unmount it and mount it again");
     }},
});

struct Group {
  std::string_view title;
  std::span<const Row> rows;
  OptionScope scope = OptionScope::tree;

  bool serves(OptionScope program) const { return scope == OptionScope::tree || scope == program; }
};

constexpr auto groups = std::to_array<Group>({
    {"To choose what is read", choosing_options},
    {"To change values", editing_options},
    {"To change names and shapes", reshaping_options},
    {"For exports", exporting_options},
    {"For how files are read", fetching_options},
    {"For the mount itself", mount_options, OptionScope::mount},
});

// These come from mount(8) and fstab, and mean nothing to a mount that is always ro,nosuid,nodev.
bool is_generic(std::string_view name) {
  constexpr std::string_view names =
      "rw ro defaults auto noauto nofail _netdev user users nouser owner group comment dev nodev "
      "suid nosuid exec sync async dirsync atime noatime diratime nodiratime relatime norelatime "
      "strictatime nostrictatime lazytime nolazytime iversion noiversion mand nomand silent loud "
      "symfollow nosymfollow default_permissions nonempty seclabel user_id group_id helper uhelper";
  return name.starts_with("x-") || name.starts_with("X-") ||
         std::ranges::count(split(names, ' '), name) > 0;
}

std::vector<std::string> nearest_options(std::string_view name, OptionScope scope,
                                         std::string_view before) {
  NearestNames nearest(name);
  std::map<std::string, std::string> spellings;
  for (const Group& group : groups) {
    for (const Row& row : group.rows) {
      if (row.help.empty() || !group.serves(scope)) continue;
      nearest.offer(std::string(row.name()));
      spellings.emplace(row.name(), row.usage.substr(0, row.name().size() + 1));
    }
  }
  std::vector<std::string> names = nearest.names();
  for (std::string& each : names) each = std::string(before) + spellings[each];
  return names;
}

}  // namespace

bool apply_option(Options& options, const Option& option, OptionScope scope) {
  for (const Group& group : groups) {
    const auto row = std::ranges::find(group.rows, option.name, &Row::name);
    if (row == group.rows.end()) continue;
    if (group.serves(scope)) row->apply(options, option);
    return true;
  }
  return is_generic(option.name);
}

std::string suggest_option(std::string_view name, OptionScope scope) {
  return did_you_mean(nearest_options(name, scope, ""));
}

std::string suggest_as_option(std::string_view word, OptionScope scope) {
  while (word.starts_with('-')) word.remove_prefix(1);
  return did_you_mean(nearest_options(word.substr(0, word.find('=')), scope, "-o "));
}

TreeOptions parse_tree_options(std::span<const std::string> lists) {
  Options options;
  for (const std::string& list : lists) {
    for (const Option& option : split_options(list)) {
      if (apply_option(options, option, OptionScope::tree)) continue;
      const std::string advice = suggest_option(option.name, OptionScope::tree);
      option.reject_as_unknown(advice.empty() ? "; see 'safetensors-fs --help'" : advice);
    }
  }
  return options.tree;
}

std::string options_help(OptionScope scope) {
  std::string text;
  for (const Group& group : groups) {
    if (!group.serves(scope)) continue;
    text += fmt::format(" {}:\n", group.title);
    for (const Row& row : group.rows) {
      if (!row.help.empty()) text += fmt::format("  {:24} {}\n", row.usage, row.help);
    }
  }
  return text;
}

}  // namespace stfs
