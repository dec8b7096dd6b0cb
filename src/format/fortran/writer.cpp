// Each subrecord has its length before and after it. The leading one is negative if another
// subrecord follows, and the trailing one if another came before.
#include "format/fortran/writer.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "content/joined.h"
#include "format/fortran/markers.h"

namespace stfs {
namespace {

class FortranRecord final : public Content {
 public:
  FortranRecord(ContentPtr data, bool big_endian, uint64_t subrecord_size)
      : data_(std::move(data)),
        big_endian_(big_endian),
        subrecord_size_(subrecord_size),
        subrecords_(std::max<uint64_t>(divide_up(data_->size(), subrecord_size), 1)) {
    if (size() > max_size) fail(EFBIG, "the record's size overflows");
  }

  uint64_t size() const override { return data_->size() + subrecords_ * 2 * marker_size; }

  Cost cost() const override { return data_->cost(); }

  void read(uint64_t offset, MutableBytes out) const override {
    for (const uint64_t end = offset + out.size(); !out.empty();) {
      const auto [number, inside, length] = locate(end - out.size());
      if (inside < marker_size) {
        out = copy_piece(marker(length, number + 1 < subrecords_), inside, out);
      } else if (const uint64_t done = inside - marker_size; done >= length) {
        out = copy_piece(marker(length, number > 0), done - length, out);
      } else {
        const size_t taken = std::min<uint64_t>(out.size(), length - done);
        data_->read(number * subrecord_size_ + done, out.first(taken));
        out = out.subspan(taken);
      }
    }
  }

  bool lend(uint64_t offset, size_t length, Borrower borrow) const override {
    const Place place = locate(offset);
    if (place.inside < marker_size || place.inside + length > marker_size + place.length)
      return false;
    return data_->lend(place.subrecord * subrecord_size_ + place.inside - marker_size, length,
                       borrow);
  }

 private:
  struct Place {
    uint64_t subrecord;
    uint64_t inside;  // Counting its leading marker.
    uint64_t length;  // Of its data.
  };

  Place locate(uint64_t offset) const {
    const uint64_t period = subrecord_size_ + 2 * marker_size;
    const uint64_t number = offset / period;
    return {number, offset % period,
            std::min(subrecord_size_, data_->size() - number * subrecord_size_)};
  }

  std::string marker(uint64_t length, bool negative) const {
    std::string bytes;
    append_bytes(bytes, static_cast<uint32_t>(negative ? -length : length));
    if (big_endian_) std::reverse(bytes.begin(), bytes.end());
    return bytes;
  }

  ContentPtr data_;
  bool big_endian_;
  uint64_t subrecord_size_;
  uint64_t subrecords_;
};

}  // namespace

ContentPtr make_fortran_record(ContentPtr data, bool big_endian, uint64_t subrecord_size) {
  return std::make_shared<FortranRecord>(std::move(data), big_endian, subrecord_size);
}

}  // namespace stfs
