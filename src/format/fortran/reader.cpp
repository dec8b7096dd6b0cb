#include "format/fortran/reader.h"

#include "base/checked.h"
#include "format/fortran/markers.h"

namespace stfs {
namespace {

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

}  // namespace stfs
