// Which rows and columns of two tensors differ. Rows are the positions of the first axis, and
// columns those of the last. A line's weight is the sum of its squared differences.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "measure/survey.h"
#include "view/tensor.h"

namespace stfs {

struct Lines {
  uint64_t count = 0;
  std::array<uint64_t, 5> listed{};
  uint64_t heaviest = 0;
  double heaviest_weight = 0;  // It may be too low for a row that two parts share.
  uint64_t last = 0;
  double last_weight = 0;

  static Lines all(uint64_t count);

  std::span<const uint64_t> first_few() const {
    return std::span(listed).first(std::min<uint64_t>(count, listed.size()));
  }

  // Lines come in order, and a line may come in several pieces.
  void add(uint64_t line, double weight);
  void append(const Lines& next);
};

// Adds up the differences that one part of a survey meets.
class LineTally {
 public:
  // Each column takes 8 bytes in every thread, so columns are not tallied if there are
  // more than this.
  static constexpr uint64_t most_columns = uint64_t{1} << 20;

  explicit LineTally(const Tensor& tensor);

  // `first` counts the tensor's Numbers.
  void add(uint64_t first, std::span<const double> gaps);

  Lines rows;
  std::vector<double> column_weights;  // For each number of a run. Empty until one differs.

 private:
  uint64_t row_length_;
  uint64_t run_length_ = 0;  // 0 if columns are not tallied.
};

// Columns cross every part of a tensor. Their weights are joined as parts end, in any order, so
// only the tensors that are being read take memory.
class ColumnMerger {
 public:
  // Only the call for the tensor's last part to finish returns the columns. `size` counts
  // the tensor's Numbers.
  Lines merge(const SurveyPart& part, const Tensor& tensor, uint64_t size,
              std::vector<double> weights);

 private:
  struct Pending {
    uint64_t numbers_done = 0;
    std::vector<double> weights;
  };

  std::mutex mutex_;
  std::map<size_t, Pending> pending_;
};

}  // namespace stfs
