#include "distributed/checkpoint.h"

#include "base/text.h"
#include "runtime/parallel.h"

namespace stfs {

void PieceList::add(std::span<const uint64_t> start, std::span<const uint64_t> sizes,
                    const Source& file) {
  if (tiling_.add(start, sizes)) return files_.push_back(&file);
  reject(fmt::format("has the shape {}, but {} has a piece of it of shape {} at {}",
                     bracketed(shape()), file.path(), bracketed(sizes), bracketed(start)));
}

void PieceList::reject(std::string reason) {
  if (rejection_.empty()) rejection_ = std::move(reason);
}

Tensor* Checkpoint::add(PieceList pieces, std::function<Tensor(uint32_t)> open) {
  const std::string& name = pieces.name_;
  check_tensor_count(path_, tensors.size() + 1);
  check_piece_count(path_, piece_count_ += pieces.files_.size());
  check_rank(path_, name, pieces.shape().size());
  if (is_packed(pieces.dtype_)) {
    findings_.omit_tensor(name, "{}: tensor {} is left out: pieces of {} cannot be joined", path_,
                          quote(name), code_of(pieces.dtype_));
    return nullptr;
  }
  if (!byte_count(pieces.dtype_, pieces.shape()))
    pieces.reject(fmt::format("has the shape {}, which overflows", bracketed(pieces.shape())));
  if (const auto fault = pieces.rejection_.empty() ? pieces.tiling_.prove() : std::nullopt) {
    const auto file = [&](size_t i) { return pieces.files_[fault->pieces[i]]->path(); };
    pieces.reject(fault->pieces.empty()
                      ? fmt::format("has a hole: no piece holds {} of its {}",
                                    bracketed(fault->position), bracketed(pieces.shape()))
                      : fmt::format("has pieces that overlap at {}, in {} and {}",
                                    bracketed(fault->position), file(0), file(1)));
  }
  if (!pieces.rejection_.empty()) {
    findings_.damage("{}: tensor {} {}; it takes all the files of one save, and no others", path_,
                     quote(name), pieces.rejection_);
    return nullptr;
  }
  Layout layout = Layout::row_major(pieces.shape());
  const auto joined = std::make_shared<JoinedElements>(
      pieces.dtype_,
      JoinedElements::Pieces{
          std::move(pieces.tiling_), std::move(pieces.files_),
          [open = std::move(open)](uint32_t number, Region) { return open(number); }},
      *files.front().source);
  return &tensors.emplace_back(Whole{name, Tensor{joined, std::move(layout)}}).tensor;
}

void keep_metadata_from_exports(WeightFile& file) {
  file.read_all_metadata = [all = std::exchange(file.metadata, {})](const Source&) { return all; };
}

void CheckpointSite::for_each_file(size_t count, FunctionRef<void(size_t)> work) const {
  parallel_for_blocking(count, folder.is_remote() ? 32 : 8, work);
}

}  // namespace stfs
