// The row-major elements of a tensor that lies in pieces, each of them a Tensor.
//
// A box of the whole is turned into a region, the Tiling finds the pieces that meet it, and each of
// those gathers its own share of the box. So a read opens, touches and verifies only those pieces.
#pragma once

#include <functional>

#include "tensor/tiling.h"
#include "view/tensor.h"

namespace stfs {

class JoinedElements final : public Elements {
 public:
  struct Pieces {
    Tiling tiling;                     // Proven.
    std::vector<const Source*> files;  // The file that holds each piece.
    // Gives a piece, with the whole's dtype and its region's shape, or throws Damage. It is called
    // when the piece is read, from any thread, and the result is cached.
    std::function<Tensor(uint32_t piece, Region region)> open;
    std::vector<const Source*> further_files;  // That pieces which are computed draw on.
  };

  // `dtype` is not packed. `home` stands for the file of a tensor that has no piece.
  JoinedElements(Dtype dtype, Pieces pieces, const Source& home);
  ~JoinedElements() override;

  // Null unless the tensor is a view of joined elements.
  static const JoinedElements* under(const Tensor& tensor) {
    return dynamic_cast<const JoinedElements*>(tensor.elements.get());
  }

  const Tiling& tiling() const { return pieces_.tiling; }
  const Source& file_of(uint32_t piece) const { return *pieces_.files[piece]; }
  const Source* file_at(uint64_t element) const;  // Null if it is computed from several.
  // Its axes have one stride each, and its elements need no `finish`. A damaged piece gives EIO.
  std::shared_ptr<const Tensor> piece(uint32_t number) const;

  void gather(const Box& box, std::byte* out) const override;
  std::span<const Source* const> sources() const override { return sources_; }
  void verify_what_was_read() const override {}  // `gather` has done so, piece by piece.
  void prefetch(const Box& box) const override;
  std::optional<Placement> placement_of(uint64_t first, uint64_t count) const override;
  bool lies_in_runs() const override { return lies_in_runs_; }
  uint64_t fetch_length() const override;

 private:
  using ShareVisitor = FunctionRef<void(const Elements& piece, const Box& share)>;

  bool try_for_each_share(const Box& box, ShareVisitor visit) const;
  void for_each_share_of_run(uint64_t first, uint64_t count, ShareVisitor visit) const;

  Pieces pieces_;
  Layout whole_;
  std::vector<const Source*> sources_;
  bool lies_in_runs_ = true;
};

// The path of the file that holds this position, if the tensor is joined from pieces; else empty.
std::string file_of_position(const Tensor& tensor, std::span<const uint64_t> position);

}  // namespace stfs
