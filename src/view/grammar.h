// The part of a view's name that follows the tensor's: STEP... [FORMAT]. Parsing knows no tensor.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/kernels/fold.h"

namespace stfs {

// Wide enough for any axis; larger numbers saturate at 2^100.
using Integer = __int128_t;

struct Position {
  Integer index;
};

struct Range {
  std::optional<Integer> start, stop, step;
};

struct Part {
  Integer number, total;  // KofN
};

struct ListFile {
  std::string path;  // @FILE
};

using Term = std::variant<Position, Range, Part, ListFile>;

// What stands between two commas.
struct AxisIndex {
  std::vector<Term> terms;  // Joined by `and`; none for `...` and `None`.
  bool keeps_axis = true;
  bool is_new_axis = false;

  bool is_ellipsis() const { return terms.empty() && !is_new_axis; }
};

struct Index {
  std::vector<AxisIndex> axes;
};
struct Transpose {};
struct Conversion {
  Dtype target;
};
struct Reduction {
  Fold fold;
};
struct BigEndian {};

using Step = std::variant<Index, Transpose, Conversion, Reduction, BigEndian>;

template <class Kind>
bool has_step(std::span<const Step> steps) {
  return std::ranges::any_of(steps,
                             [](const Step& step) { return std::holds_alternative<Kind>(step); });
}

enum class Format { raw, npy, safetensors, rec, csv, txt, png, svg, stats, sha256 };

struct ViewSpec {
  std::vector<Step> steps;
  Format format = Format::raw;

  template <class Kind>
  bool has() const {
    return has_step<Kind>(steps);
  }
};

// For help, completions and suggestions. The formats are in the order of the enumeration.
inline constexpr std::array step_words{".T",   ".f16", ".bf16", ".f32",
                                       ".f64", ".l2",  ".amax", ".be"};
inline constexpr std::array format_words{".npy", ".safetensors", ".rec",   ".csv",   ".txt",
                                         ".png", ".svg",         ".stats", ".sha256"};

// Three indented lines that list them.
std::string grammar_summary();

// Fails with EINVAL for a malformed index, and with ENOENT for an unknown or misplaced suffix.
ViewSpec parse_view(std::string_view suffix);

bool is_view_suffix(std::string_view suffix);

// Where the steps and the format begin, in a path whose tensor is unknown.
size_t start_of_view(std::string_view path);

// The suffix that a name in a `.slices` folder stands for: "0:8.T" gives "[0:8].T".
std::string bracket_leading_index(std::string_view name);

}  // namespace stfs
