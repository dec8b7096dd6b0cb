#include "io/remote/hub/settings.h"

#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "json/encoding.h"

namespace stfs::hub {
namespace {

namespace fs = std::filesystem;

// As huggingface_hub does: "~" or "~USER" first, then $NAME and ${NAME} where those are set.
std::string expanded(std::string path) {
  if (path.starts_with('~')) {
    const std::string user = path.substr(1, path.find('/') - 1);
    const passwd* entry = user.empty() ? nullptr : getpwnam(user.c_str());
    if (user.empty() || entry != nullptr)
      path.replace(0, 1 + user.size(), user.empty() ? home_folder() : home_of(entry));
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

bool is_on(const char* variable) {
  return is_one_of(lower_case(environment(variable)), {"1", "on", "yes", "true"});
}

// Never the token of the user behind sudo: root would follow a link there, and send what it found.
std::string token_file() {
  for (const auto& [variable, below] : {std::pair{"HF_TOKEN_PATH", ""},
                                        {"HF_HOME", "/token"},
                                        {"XDG_CACHE_HOME", "/huggingface/token"}}) {
    if (const std::string value = expanded(environment(variable)); !value.empty())
      return value + below;
  }
  return home_folder() + "/.cache/huggingface/token";
}

}  // namespace

http::Url endpoint() {
  const std::string text = environment("HF_ENDPOINT");
  const std::optional<http::Url> url =
      http::Url::parse(text.empty() ? "https://huggingface.co" : text);
  if (!url) fail(EINVAL, "HF_ENDPOINT should be an address such as https://huggingface.co");
  return url->with_path(url->path.substr(0, url->path.find_last_not_of('/') + 1));
}

std::string token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string found(trim(environment("HF_TOKEN")));
  if (found.empty()) found = trim(environment("HUGGING_FACE_HUB_TOKEN"));
  if (found.empty()) found = trim(json::to_utf8(read_small_file(token_file())));
  if (!is_printable_ascii(found, ' '))
    fail(EACCES, "the token in HF_TOKEN or {} is not one word; correct it, or run 'hf auth login'",
         token_file());
  return found;
}

bool is_offline() {
  return is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE");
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
  if (geteuid() != 0 || user.empty()) return {fs::path(home_folder()) / usual};
  return {fs::path(home_of(getpwnam(user.c_str()))) / usual, fs::path(home_folder()) / usual};
}

}  // namespace stfs::hub
