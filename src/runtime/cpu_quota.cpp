#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cstdlib>

#include "base/checked.h"
#include "base/small_file.h"
#include "base/text.h"

namespace stfs {
namespace {

// `text` is "QUOTA PERIOD", where a quota of "max" or -1 is no limit.
std::optional<size_t> cores_in(const std::string& text) {
  char* rest = nullptr;
  const long quota = std::strtol(text.c_str(), &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return quota > 0 && period > 0 ? std::optional(divide_up(quota, period)) : std::nullopt;
}

}  // namespace

// A container may see its own group at the top of /sys/fs/cgroup, which the walk up also reaches.
std::optional<size_t> cpu_quota(const std::string& root) {
  std::optional<size_t> tightest;
  const std::string groups = read_small_file(root + "/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');  // ID:CONTROLLERS:PATH
    if (fields.size() < 3) continue;
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(split(fields[1], ','), "cpu") == 0) continue;

    std::string folder = root + (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (const std::string_view part : split(line.substr(fields[2].data() - line.data()), '/')) {
      folder.append(part).append("/");
      const std::optional<size_t> cores =
          cores_in(is_version_2 ? read_small_file(folder + "cpu.max")
                                : read_small_file(folder + "cpu.cfs_quota_us") +
                                      read_small_file(folder + "cpu.cfs_period_us"));
      if (cores) tightest = std::min(*cores, tightest.value_or(*cores));
    }
  }
  return tightest;
}

}  // namespace stfs
