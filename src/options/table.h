// The one table of `-o` options. Both programs read it, and both print their help from it.
#pragma once

#include <sys/types.h>

#include "gpu/service/options.h"
#include "options/option.h"
#include "tree/options.h"

namespace stfs {

// Which programs read through the mount's page cache.
enum class CacheMode { automatic, always, never };

struct Options {
  TreeOptions tree;
  gpu::Options gpu;
  CacheMode cache = CacheMode::automatic;
  bool debug = false;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<mode_t> umask;
  std::vector<std::string> for_libfuse;  // Passed on as they are.
};

// Which options a program acts on. Where nothing is mounted, the mount's own are accepted and
// ignored, so that one list serves both programs.
enum class OptionScope { tree, mount };

// Returns false if there is no such option. Fails with EINVAL on a wrong value.
bool apply_option(Options& options, const Option& option, OptionScope scope);

// "; did you mean 'dtype='?" with the options that are nearest to this name, or nothing.
std::string suggest_option(std::string_view name, OptionScope scope);

// The same for a word that was not given after -o, such as --dtype or dtype=f16.
std::string suggest_as_option(std::string_view word, OptionScope scope);

// For programs that mount nothing. Fails with EINVAL on an unknown option too.
TreeOptions parse_tree_options(std::span<const std::string> lists);

// A line for each option in the scope, under the title of its job.
std::string options_help(OptionScope scope);

}  // namespace stfs
