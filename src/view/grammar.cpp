#include "view/grammar.h"

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

std::string spaced(std::span<const char* const> words) {
  std::string text;
  for (const char* word : words) text.append(" ").append(word);
  return text;
}

class ViewParser {
 public:
  explicit ViewParser(std::string_view suffix) : whole_(suffix), rest_(suffix) {}

  ViewSpec parse() {
    ViewSpec spec;
    while (!rest_.empty()) {
      if (spec.format != Format::raw)
        fail(ENOENT, "nothing may follow a format: {}", quote(whole_));
      if (!spec.steps.empty() && std::holds_alternative<BigEndian>(spec.steps.back()) &&
          rest_ != ".rec") {
        fail(ENOENT, "only .rec may follow .be: {}", quote(whole_));
      }
      if (rest_.starts_with('[')) {
        spec.steps.emplace_back(parse_index());
      } else {
        parse_word(spec);
      }
    }
    return spec;
  }

 private:
  void parse_word(ViewSpec& spec) {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(".[", 1));
    rest_.remove_prefix(text.size());
    const std::string_view word = text.starts_with('.') ? text.substr(1) : "";
    if (const auto* format = std::ranges::find(format_words, text); format != format_words.end()) {
      spec.format = static_cast<Format>(format - format_words.begin() + 1);
    } else if (const std::optional<Dtype> target = conversion_target(word)) {
      spec.steps.emplace_back(Conversion{*target});
    } else if (word == "T") {
      spec.steps.emplace_back(Transpose{});
    } else if (word == "l2") {
      spec.steps.emplace_back(Reduction{Fold::sum_of_squares});
    } else if (word == "amax") {
      spec.steps.emplace_back(Reduction{Fold::largest_magnitude});
    } else if (word == "be") {
      spec.steps.emplace_back(BigEndian{});
    } else {
      fail(ENOENT, "{} is no step or format; there are [INDEX]{}, and{}", quote(text),
           spaced(step_words), spaced(format_words));
    }
  }

  Index parse_index() {
    expect("[");
    Index index;
    // Only rows may be a list: NumPy pairs several lists up, which is not what `and` does.
    index.axes.push_back(accept("[") ? parse_row_list() : parse_axis());
    while (another_item()) index.axes.push_back(parse_axis());
    if (std::count_if(index.axes.begin(), index.axes.end(),
                      [](const AxisIndex& axis) { return axis.is_ellipsis(); }) > 1) {
      fail(EINVAL, "an index may hold only one '...': {}", quote(whole_));
    }
    return index;
  }

  // Takes a comma, the closing bracket, or both.
  bool another_item() {
    if (accept(",")) return !accept("]");
    expect("]");
    return false;
  }

  AxisIndex parse_row_list() {
    AxisIndex axis;
    do {
      axis.terms.emplace_back(Position{expect_integer()});
    } while (another_item());
    return axis;
  }

  AxisIndex parse_axis() {
    AxisIndex axis;
    if (accept("...")) return axis;
    if (accept("None")) return {.is_new_axis = true};
    do {
      axis.terms.push_back(parse_term());
    } while (accept("and"));
    axis.keeps_axis = axis.terms.size() > 1 || !std::holds_alternative<Position>(axis.terms[0]);
    return axis;
  }

  ListFile parse_list_file() {
    const std::string_view path = rest_.substr(0, rest_.find_first_of(",]"));
    if (path.empty()) malformed("a file's name");
    rest_.remove_prefix(path.size());
    return {std::string(path)};
  }

  Term parse_term() {
    if (accept("@")) return parse_list_file();
    const std::optional<Integer> first = accept_integer();
    if (accept(":")) {
      Range range{first, accept_integer(), std::nullopt};
      if (accept(":")) range.step = accept_integer();
      return range;
    }
    if (!first) malformed("a number or a range");
    if (accept("of")) return Part{*first, expect_integer()};
    return Position{*first};
  }

  std::optional<Integer> accept_integer() {
    const bool negative = accept("-");
    if (rest_.empty() || !is_digit(rest_[0])) {
      if (negative) malformed("a digit");
      return std::nullopt;
    }
    constexpr Integer beyond_any_axis = Integer{1} << 100;
    Integer value = 0;
    for (; !rest_.empty() && is_digit(rest_[0]); rest_.remove_prefix(1)) {
      value = std::min(value * 10 + (rest_[0] - '0'), beyond_any_axis);
    }
    return negative ? -value : value;
  }

  Integer expect_integer() {
    const std::optional<Integer> value = accept_integer();
    if (!value) malformed("a number");
    return *value;
  }

  bool accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(quote(token));
  }

  [[noreturn]] void malformed(std::string_view expected) const {
    fail(EINVAL, "malformed index in {}: expected {}, found {}", quote(whole_), expected,
         rest_.empty() ? "the end" : quote(rest_));
  }

  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace

std::string grammar_summary() {
  return fmt::format("  indexes  [3] [2:10,::8] [3and17] [:,1of4]\n  steps   {}\n  formats {}",
                     spaced(step_words), spaced(format_words));
}

ViewSpec parse_view(std::string_view suffix) {
  return ViewParser(suffix).parse();
}

bool is_view_suffix(std::string_view suffix) {
  try {
    parse_view(suffix);
    return true;
  } catch (const Error&) {
    return false;
  }
}

size_t start_of_view(std::string_view path) {
  const size_t name = path.substr(0, path.find('[')).rfind('/') + 1;
  for (size_t i = name + 1; i < path.size(); ++i) {
    if (path[i] == '[' || (path[i] == '.' && is_view_suffix(path.substr(i)))) return i;
  }
  return path.size();
}

std::string bracket_leading_index(std::string_view name) {
  size_t end = name.find_first_of(".[");
  while (end != name.npos && name.substr(end).starts_with("...")) {
    end = name.find_first_of(".[", end + 3);
  }
  end = std::min(end, name.size());
  if (end == 0) return std::string(name);
  return fmt::format("[{}]{}", name.substr(0, end), name.substr(end));
}

}  // namespace stfs
