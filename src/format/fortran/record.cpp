#include "format/fortran/record.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "content/joined.h"

namespace stfs {
namespace {

constexpr uint64_t marker_size = sizeof(int32_t);
constexpr size_t most_subrecords = 65'536;

// The data without the markers between its subrecords.
class Subrecords final : public Storage {
 public:
  // Each of `ends` counts the data up to the end of one subrecord.
  Subrecords(const Source& source, std::vector<uint64_t> ends)
      : source_(source), ends_(std::move(ends)) {}

  const Source& source() const override { return source_; }
  uint64_t size() const override { return ends_.back(); }

  void read(uint64_t offset, MutableBytes out) const override {
    while (!out.empty()) {
      const size_t number = std::ranges::upper_bound(ends_, offset) - ends_.begin();
      const size_t length = std::min<uint64_t>(out.size(), ends_.at(number) - offset);
      source_.read(offset + (2 * number + 1) * marker_size, out.first(length));
      offset += length;
      out = out.subspan(length);
    }
  }

 private:
  const Source& source_;
  std::vector<uint64_t> ends_;
};

// Each subrecord has its length before and after it. The leading one is negative if another
// subrecord follows, and the trailing one if another came before.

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

RecordData read_fortran_record(WeightFile& file, bool big_endian) {
  const Source& source = *file.source;
  const auto marker_at = [&](uint64_t offset) -> int64_t {
    if (!fits_inside(offset, marker_size, source.size()))
      fail_damaged("is no whole Fortran record, as it ends before its closing marker");
    const auto bits = load<uint32_t>(source.read_string(offset, marker_size).data());
    return static_cast<int32_t>(big_endian ? __builtin_bswap32(bits) : bits);
  };
  std::vector<uint64_t> ends;
  uint64_t position = 0;
  for (bool has_more = true; has_more;) {
    const int64_t leading = marker_at(position);
    const int64_t length = std::abs(leading);
    if (marker_at(position + marker_size + length) != (ends.empty() ? length : -length))
      fail_damaged("is no Fortran record, as its markers disagree");
    if (ends.size() == most_subrecords) fail_damaged("has over {} subrecords", most_subrecords);
    ends.push_back((ends.empty() ? 0 : ends.back()) + length);
    position += length + 2 * marker_size;
    has_more = leading < 0;
  }
  const uint64_t size = ends.back();
  if (position < source.size())
    fail_damaged("holds more than one record, the first of {} bytes", size);
  if (ends.size() == 1) return {&source, marker_size, size};
  file.decoded.push_back(std::make_unique<Subrecords>(source, std::move(ends)));
  return {file.decoded.back().get(), 0, size};
}

ContentPtr make_fortran_record(ContentPtr data, bool big_endian, uint64_t subrecord_size) {
  return std::make_shared<FortranRecord>(std::move(data), big_endian, subrecord_size);
}

}  // namespace stfs
