#include "catalog/edits/position_lists.h"

#include <charconv>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/scratch.h"
#include "base/text.h"
#include "json/encoding.h"

namespace stfs {
namespace {

constexpr uint64_t longest_list = 64 * MiB;

std::string read_to_end(int fd, const std::string& path) {
  std::string bytes;
  const Scratch buffer(64 * KiB);
  while (const ssize_t count =
             TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.bytes().size()))) {
    if (count < 0) fail_errno("cannot read the list {}", path);
    bytes += text_of(buffer.bytes().first(count));
    if (bytes.size() > longest_list) fail(EFBIG, "the list {} is over the limit of 64 MiB", path);
  }
  return bytes;
}

std::vector<ListedPosition> parse_list(std::string_view text, const std::string& path) {
  std::vector<ListedPosition> positions;
  for (uint64_t line = 1; !text.empty(); ++line) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view number = trim(text.substr(0, end));
    text.remove_prefix(end);
    if (number.empty()) continue;
    int64_t index = 0;
    const auto [stop, error] = std::from_chars(number.data(), number.data() + number.size(), index);
    if (error != std::errc() || stop != number.data() + number.size()) {
      fail(EINVAL, "{}, line {}: expected one position, such as 42, found {}", path, line,
           quote(number));
    }
    positions.push_back({index, line});
  }
  if (positions.empty()) fail(EINVAL, "the list {} holds no positions", path);
  return positions;
}

}  // namespace

std::span<const ListedPosition> PositionLists::read(const std::string& path) {
  if (const auto known = lists_.find(path); known != lists_.end()) return known->second;
  const Descriptor file = opener_.open_stream(path);
  std::vector<ListedPosition> positions =
      parse_list(json::to_utf8(read_to_end(file.get(), path)), path);
  return lists_[path] = std::move(positions);
}

}  // namespace stfs
