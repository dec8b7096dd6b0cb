// From a view to the file that its format asks for. `render` chooses the format, and `Results`
// keeps what took a pass over the tensor.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"
#include "tensor/kernels/statistics.h"
#include "view/grammar.h"
#include "view/tensor.h"

namespace stfs {

// Digests, statistics and pictures, each computed once. `key` must name the tensor uniquely.
class Results {
 public:
  using Text = std::shared_ptr<const std::string>;

  ~Results();

  Text sha256(const std::string& key, const Tensor& tensor);
  // It is drawn when it is first read.
  ContentPtr picture(const std::string& key, uint64_t size,
                     const std::function<std::string()>& draw);
  Statistics statistics(const std::string& key, const Tensor& tensor);
};

// A real tensor as text: a line for each run of the last axis. All cells have one width, so any
// offset leads straight to its element.
ContentPtr make_number_table(Tensor tensor, char separator);

struct View {
  Tensor tensor;
  Format format = Format::raw;
  std::string_view name;  // Of the tensor that it was made from.
  std::string key;        // For `Results`.
  timespec modified{};
  std::string steps;         // As they were written.
  bool is_of_codes = false;  // The tensor holds a quantised weight's codes, and not its values.
};

// Whether the file shows a quantised weight's codes in a converted form, in which they could be
// mistaken for its values.
bool turns_codes_into_numbers(const View& view);

// Reads no data. Fails with EINVAL if the dtype does not have the format, or with EFBIG.
ContentPtr render(const View& view, Results& results);

}  // namespace stfs
