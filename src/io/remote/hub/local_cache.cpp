#include "io/remote/hub/local_cache.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "io/local/local_source.h"
#include "io/local/names_in.h"
#include "io/remote/hub/settings.h"
#include "json/encoding.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;
using hub::stays_inside;

fs::path choose_snapshot(const fs::path& repository, std::string_view revision) {
  std::error_code ignored;
  const fs::path reference = repository / "refs" / (revision.empty() ? "main" : revision);
  std::string commit(revision);
  if (fs::is_regular_file(reference, ignored)) {
    const LocalSource file(reference, IoMode::pread);
    commit = trim(json::to_utf8(file.read_string(0, std::min<uint64_t>(file.size(), 256))));
  }

  std::vector<fs::path> matches;
  std::string all;
  for (const std::string& name : names_in(repository / "snapshots", ignored)) {
    fs::path snapshot = repository / "snapshots" / name;
    if (name == commit) return snapshot;
    if (name.starts_with('.')) continue;
    if (name.starts_with(commit)) matches.push_back(snapshot);
    all += (all.empty() ? "" : ", ") + name;
  }
  if (matches.size() == 1) return matches[0];
  fail(ENOENT,
       "{} has no single snapshot for the revision {}; it has {}. Download it, or name one as "
       "hf:ORG/NAME@REVISION or by its own path",
       repository.string(), quote(revision.empty() ? "main" : revision),
       all.empty() ? "none" : all);
}

}  // namespace

std::optional<std::string> main_snapshot_of(const std::string& folder) {
  const fs::path path = folder;
  std::error_code ignored;
  const bool is_repository =
      fs::is_directory(path / "snapshots", ignored) &&
      (path.filename().native().starts_with("models--") || fs::exists(path / "refs/main", ignored));
  return is_repository ? std::optional(choose_snapshot(path, "")) : std::nullopt;
}

std::vector<std::string> cached_hub_models() {
  constexpr std::string_view prefix = "models--";
  std::vector<std::string> models;
  std::error_code ignored;
  for (const fs::path& cache : hub::cache_folders()) {
    for (std::string name : names_in(cache, ignored)) {
      if (!name.starts_with(prefix)) continue;
      name.replace(0, prefix.size(), "hf:");
      if (const size_t slash = name.find("--"); slash != name.npos) name.replace(slash, 2, "/");
      models.push_back(std::move(name));
    }
  }
  return models;
}

std::string find_hub_snapshot(std::string_view model) {
  const size_t at = model.find('@');
  const std::string_view name = model.substr(0, at);
  const std::string_view revision = at == model.npos ? "" : model.substr(at + 1);
  if (!stays_inside(name) || split(name, '/').size() > 2 ||
      (at != model.npos && !stays_inside(revision))) {
    fail(EINVAL, "hf:{} should have the form hf:ORG/NAME or hf:ORG/NAME@REVISION", model);
  }
  return find_hub_snapshot(
      hub::Address{.repository = std::string(name), .revision = std::string(revision)});
}

std::string find_hub_snapshot(const hub::Address& address) {
  const std::vector<fs::path> caches = hub::cache_folders();
  for (const fs::path& cache : caches) {
    const fs::path repository = cache / address.cache_name();
    std::error_code ignored;
    if (fs::is_directory(repository, ignored)) return choose_snapshot(repository, address.revision);
  }
  const std::string_view type = std::string_view(address.kind).substr(0, address.kind.size() - 1);
  fail(ENOENT,
       "{}{} is not in the Hugging Face cache at {}; run 'hf download {}{}', or set HF_HOME",
       address.prefix(), address.repository, caches[0].string(), address.repository,
       type == "model" ? "" : fmt::format(" --repo-type {}", type));
}

}  // namespace stfs
