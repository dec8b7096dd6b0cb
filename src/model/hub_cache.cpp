#include "model/hub_cache.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "format/json/encoding.h"
#include "io/local/local_source.h"
#include "io/local/names_in.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path home_of(const passwd* user) {
  return user != nullptr ? user->pw_dir : "/";
}

fs::path home() {
  const std::string home = environment("HOME");
  return home.empty() ? home_of(getpwuid(getuid())) : fs::path(home);
}

// As huggingface_hub does: "~" or "~USER" first, then $NAME and ${NAME} where those are set.
std::string expanded(std::string path) {
  if (path.starts_with('~')) {
    const std::string user = path.substr(1, path.find('/') - 1);
    const passwd* entry = user.empty() ? nullptr : getpwnam(user.c_str());
    if (user.empty() || entry != nullptr)
      path.replace(0, 1 + user.size(), user.empty() ? home() : home_of(entry));
  }
  for (size_t at = path.find('$'); at != path.npos; at = path.find('$', at)) {
    const size_t brace = path[at + 1] == '{' ? 1 : 0;
    size_t end = at + 1 + brace;
    while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') ++end;
    const char* value = std::getenv(path.substr(at + 1 + brace, end - at - 1 - brace).c_str());
    const bool is_set = value != nullptr && (brace == 0 || path[end] == '}');
    if (is_set) path.replace(at, end + brace - at, value);
    at += is_set ? std::strlen(value) : 1;
  }
  return path;
}

std::vector<fs::path> cache_folders() {
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"}}) {
    const std::string value = expanded(environment(variable));
    if (!value.empty()) return {fs::path(value) / below};
  }
  constexpr std::string_view usual = ".cache/huggingface/hub";
  // Under sudo, the model was most likely downloaded by the user behind it.
  const std::string user = environment("SUDO_USER");
  if (geteuid() != 0 || user.empty()) return {home() / usual};
  return {home_of(getpwnam(user.c_str())) / usual, home() / usual};
}

bool stays_inside(std::string_view path) {
  for (const std::string_view part : split(path, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return true;
}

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

std::string find_hub_snapshot(std::string_view model) {
  const size_t at = model.find('@');
  const std::string_view name = model.substr(0, at);
  const std::string_view revision = at == model.npos ? "" : model.substr(at + 1);
  if (!stays_inside(name) || split(name, '/').size() > 2 ||
      (at != model.npos && !stays_inside(revision))) {
    fail(EINVAL, "hf:{} should have the form hf:ORG/NAME or hf:ORG/NAME@REVISION", model);
  }
  std::string folder = "models";
  for (const std::string_view part : split(name, '/')) folder += fmt::format("--{}", part);

  const std::vector<fs::path> caches = cache_folders();
  for (const fs::path& cache : caches) {
    std::error_code ignored;
    if (fs::is_directory(cache / folder, ignored)) return choose_snapshot(cache / folder, revision);
  }
  fail(ENOENT, "{} is not in the Hugging Face cache at {}; run 'hf download {}', or set HF_HOME",
       name, caches[0].string(), name);
}

}  // namespace stfs
