#include "discover/location.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "format/formats.h"
#include "io/local/local_folder.h"
#include "io/local/local_source.h"
#include "io/remote/hub/hub_folder.h"
#include "io/remote/hub/local_cache.h"
#include "io/remote/url_folder.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// For a path that is not there, and has the form ORG/NAME.
std::string hub_advice(const std::string& path) {
  const std::vector<std::string_view> parts = split(path, '/');
  std::error_code error;
  const bool is_like_a_repository = parts.size() == 2 && !parts[0].empty() && !parts[1].empty() &&
                                    parts[0].find_first_of(".~: ") == path.npos &&
                                    !fs::exists(parts[0], error) &&
                                    format_with_extension(after_last('.', path)) == nullptr;
  return is_like_a_repository ? "; for a model on the Hugging Face Hub, write hf://" + path : "";
}

// A file keeps its own name even if it is a symlink: an index's shards lie beside the link.
fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (!error && !fs::is_directory(resolved, error)) {
    resolved =
        fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error) / path.filename();
  }
  if (error)
    fail(error.value(), "cannot open {}: {}{}", path.string(), error.message(), hub_advice(path));
  return resolved;
}

Location locate_locally(const std::string& source, IoMode io) {
  fs::path path =
      absolute_path(source.starts_with("hf:") ? find_hub_snapshot(source.substr(3)) : source);
  if (const std::optional<std::string> snapshot = main_snapshot_of(path))
    path = absolute_path(*snapshot);
  if (fs::is_directory(path)) return {std::make_shared<LocalFolder>(path, io)};
  return {std::make_shared<LocalFolder>(path.parent_path(), io),
          std::make_unique<LocalSource>(path, io)};
}

Location locate_offline(const hub::Address& address, IoMode io) {
  try {
    return locate_locally(find_hub_snapshot(address) + '/' + address.path, io);
  } catch (const Error& error) {
    fail(error.code(),
         "cannot fetch {} offline, as HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; and {}",
         address.shown(), error.what());
  }
}

Location locate_anywhere(const std::string& source, const ReadOptions& options) {
  std::optional<hub::Address> address;
  if (source.starts_with("hf://")) {
    address = hub::parse_address(source);
  } else if (http::is_http_address(source)) {
    // The address is not repeated, since it may hold a password.
    const std::optional<http::Url> url = http::Url::parse(source);
    if (!url) fail(EINVAL, "the address of the model is malformed");
    address = hub::address_of_page(*url, [](std::string_view name) {
      return name.ends_with(".json") || format_with_extension(after_last('.', name)) != nullptr;
    });
    if (!address) return locate_url(*url, options.cache, bool(options.on_wrong_download));
  }
  if (!address && options.opener && !source.starts_with("hf:"))
    return locate_locally(options.opener->anchored(source), options.io);
  if (!address) return locate_locally(source, options.io);
  if (!hub::is_offline())
    return hub::locate(*address, {options.io, options.on_wrong_download}, options.cache);
  Location snapshot = locate_offline(*address, options.io);
  if (options.on_wrong_download) return hub::verifying_hashes(std::move(snapshot));
  return snapshot;
}

}  // namespace

Location locate(const std::string& source, const ReadOptions& options) {
  Location location = locate_anywhere(source, options);
  if (options.opener) return options.opener->watch(std::move(location));
  return location;
}

}  // namespace stfs
