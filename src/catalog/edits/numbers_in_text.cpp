#include "catalog/edits/numbers_in_text.h"

#include <charconv>
#include <cmath>

#include "base/text.h"
#include "io/config.h"
#include "view/computed_elements.h"
#include "view/splice.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// Collects numbers at full precision, and rounds them together.
class Numerals {
 public:
  explicit Numerals(Dtype dtype) : dtype_(dtype) {
    if (!is_real(dtype) || is_packed(dtype))
      fail(EINVAL, "a number cannot be written into {}; convert it with view= or dequantize",
           code_of(dtype));
  }

  uint64_t count() const { return bytes_.size() / sizeof(double); }

  void add(std::string_view written) {
    std::string text = lower_case(written);
    if (text.starts_with("\u2212")) text.replace(0, 3, "-");  // The typographic minus.
    if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
    std::ranges::replace(text, 'd', 'e');  // Fortran's exponent.
    if (dtype_ == Dtype::boolean && is_one_of(text, {"true", "false"}))
      text = text == "true" ? "1" : "0";
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      fail(EINVAL, "expected a number, such as -1.5e-3, but found {}", quote(written));
    if (kind_of(dtype_) == DtypeKind::floating) return append(value);

    const bool is_signed = kind_of(dtype_) == DtypeKind::signed_integer;
    const int bits = dtype_ == Dtype::boolean ? 1 : static_cast<int>(bits_of(dtype_)) - is_signed;
    // A double holds only 53 bits.
    if (const auto exact = parse_integer<int64_t>(text); exact && dtype_ == Dtype::i64)
      return append(*exact);
    if (const auto exact = parse_integer<uint64_t>(text); exact && dtype_ == Dtype::u64)
      return append(*exact);
    const double limit = std::ldexp(1, std::min(bits, 53));
    if (value != std::trunc(value) || value >= limit || value < (is_signed ? -limit : 0))
      fail(EINVAL, "{} is not a value of {}", quote(written), code_of(dtype_));
    append(static_cast<int64_t>(value));
  }

  // `refuse` is given the position of a value that is too large for the dtype.
  Tensor finish(const Shape& shape, const Source& home, FunctionRef<void(uint64_t)> refuse) const {
    const size_t width = width_of(dtype_);
    std::string values(count() * width, '\0');
    if (kind_of(dtype_) != DtypeKind::floating) {
      for (uint64_t i = 0; i < count(); ++i)
        bytes_.copy(&values[i * width], width, i * sizeof(int64_t));
      return tensor_in_memory(std::move(values), dtype_, shape, home);
    }
    const Tensor exact = tensor_in_memory(bytes_, Dtype::f64, {count()}, home);
    const TensorContent rounded(rounded_to(exact, dtype_));
    const uint64_t step =
        is_conversion_target(dtype_) ? count() : 1;  // The others fail on overflow.
    for (uint64_t i = 0; i < count(); i += step) {
      try {
        rounded.read(i * width, mutable_bytes_of(values).subspan(i * width, step * width));
      } catch (const Damage&) {
        refuse(i);
      }
    }
    Tensor result = tensor_in_memory(std::move(values), dtype_, shape, home);
    std::vector<double> back(count());
    TensorContent(rounded_to(result, Dtype::f64)).read(0, std::as_writable_bytes(std::span(back)));
    for (uint64_t i = 0; i < count(); ++i) {
      if (std::isinf(back[i]) && !std::isinf(load<double>(&bytes_[i * sizeof(double)]))) refuse(i);
    }
    return result;
  }

 private:
  template <class T>
  void append(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  Dtype dtype_;
  std::string bytes_;  // Doubles, or for any other kind of dtype, 64-bit integers.
};

class TextTable {
 public:
  TextTable(const Source& file, Dtype dtype, const Shape& shape)
      : file_(file),
        shape_(shape),
        count_(*element_count(shape)),
        numerals_(dtype),
        dtype_(dtype) {}

  Tensor read() {
    const std::string text = read_text_file(file_, "text");
    // Where the comma is the decimal mark, spreadsheets part their cells with these.
    const size_t mark = text.find_first_of(";\t");
    separator_ = mark != text.npos && !is_comment_at(text, mark) ? text[mark] : ',';
    for (std::string_view rest = text; !rest.empty();) {
      const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
      ++line_;
      read_line(trim(rest.substr(0, rest.find_first_of("#\r\n\x1A"))));
      rest.remove_prefix(
          std::min(rest.size(), end + (rest.substr(end).starts_with("\r\n") ? 2 : 1)));
    }
    if (numerals_.count() < count_)
      refuse(fmt::format("the file ends after {}", plural(numerals_.count(), "number")));
    if (doubtful_line_ != 0 && !has_decimal_comma_) {
      line_ = doubtful_line_;
      refuse(
          "a comma before three digits may mark decimals or thousands; write a point, or nothing");
    }
    return numerals_.finish(shape_, file_, [&](uint64_t index) {
      line_ = lines_[index / row_length_];
      refuse(fmt::format("number {} does not fit {}", index % row_length_ + 1, code_of(dtype_)));
    });
  }

 private:
  static bool is_comment_at(std::string_view text, size_t position) {
    const size_t start = text.find_last_of("\r\n", position) + 1;
    return text.substr(start, position - start).find('#') != text.npos;
  }

  std::vector<std::string_view> cells_of(std::string_view line) const {
    std::vector<std::string_view> cells;
    bool has_gap = false;
    while (!line.empty()) {
      const size_t quoted = trim(line).starts_with('"') ? line.find('"', line.find('"') + 1) : 0;
      const size_t end = std::min(line.find(separator_, quoted), line.size());
      std::string_view cell = trim(line.substr(0, end));
      line.remove_prefix(std::min(end + 1, line.size()));
      if (cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"'))
        cell = trim(cell.substr(1, cell.size() - 2));
      if (has_gap && !cell.empty() && separator_ != '\t') refuse("a cell is empty");
      has_gap |= cell.empty();
      for (const std::string_view word : split(cell, ' ')) {
        if (!word.empty()) cells.push_back(word);
      }
    }
    return cells;
  }

  void read_line(std::string_view line) {
    if (line_ == 1 && line.size() <= 5 && line.starts_with("sep=")) return;  // A hint for Excel.
    const std::vector<std::string_view> cells = cells_of(line);
    if (cells.empty()) return;
    for (const std::string_view cell : cells) {
      try {
        numerals_.add(with_decimal_point(cell));
      } catch (const Error& error) {
        refuse(error.what());
      }
    }
    if (lines_.empty()) {
      const bool is_vector = shape_.empty() || std::ranges::count(shape_, count_) > 0;
      row_length_ = !is_vector ? shape_.back() : cells.size() == 1 ? 1 : count_;
    }
    lines_.push_back(line_);
    if (cells.size() != row_length_)
      refuse(fmt::format("it has {}, not {}", plural(cells.size(), "number"), row_length_));
    if (numerals_.count() > count_) refuse("it is one line too many");
  }

  std::string with_decimal_point(std::string_view cell) {
    std::string text(cell);
    const size_t comma = text.find(',');
    has_decimal_point_ |= text.find('.') != text.npos;
    if (comma != text.npos) {
      const size_t digits = comma - (text.starts_with('-') ? 1 : 0);
      const bool is_doubtful = text.size() - comma == 4 && digits <= 3 &&
                               text[comma - digits] != '0' &&
                               std::ranges::all_of(text.substr(comma + 1), is_digit);
      if (is_doubtful && doubtful_line_ == 0) doubtful_line_ = line_;
      has_decimal_comma_ |= !is_doubtful;
      text[comma] = '.';
    }
    if (has_decimal_point_ && (has_decimal_comma_ || doubtful_line_ != 0))
      fail(EINVAL, "the file has both points and commas in its numbers, as in {}", quote(cell));
    return text;
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail(EINVAL,
         "{}, line {}: {}; expected the values of {} {}, as the view of that name gives them",
         file_.path(), std::max<uint64_t>(line_, 1), reason, code_of(dtype_), bracketed(shape_));
  }

  const Source& file_;
  const Shape& shape_;
  const uint64_t count_;
  Numerals numerals_;
  Dtype dtype_;
  char separator_ = ',';
  uint64_t line_ = 0;
  uint64_t row_length_ = 1;
  std::vector<uint64_t> lines_;  // Of each row.
  bool has_decimal_point_ = false;
  bool has_decimal_comma_ = false;
  uint64_t doubtful_line_ = 0;
};

}  // namespace

Tensor parse_value(std::string_view text, Dtype dtype, const Source& home) {
  Numerals numerals(dtype);
  numerals.add(trim(text));
  return numerals.finish(
      {}, home, [&](uint64_t) { fail(EINVAL, "{} does not fit {}", quote(text), code_of(dtype)); });
}

Tensor read_text_values(const Source& file, Dtype dtype, const Shape& shape) {
  return TextTable(file, dtype, shape).read();
}

}  // namespace stfs
