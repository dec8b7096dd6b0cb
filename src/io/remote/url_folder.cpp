#include "io/remote/url_folder.h"

#include "base/file_names.h"
#include "io/remote/remote_source.h"

namespace stfs {
namespace {

class UrlFolder final : public Folder {
 public:
  // The path of `url` ends with a slash.
  UrlFolder(http::Url url, std::shared_ptr<http::Client> client, std::shared_ptr<BlockCache> cache,
            bool compares_refetches)
      : Folder(url.shown().substr(0, url.shown().size() - 1)),
        url_(std::move(url)),
        client_(std::move(client)),
        cache_(std::move(cache)),
        compares_refetches_(compares_refetches) {}

  bool is_remote() const override { return true; }
  bool is_shareable(std::span<const Source* const> /*weights*/) const override { return true; }
  std::vector<Item> list(size_t /*most*/) const override {
    fail(ENOTSUP, "a server lists no folders");
  }

  // Object stores deny a name that they do not have.
  Item examine(std::string_view name) const override {
    if (name == ".") return {".", Kind::folder};
    const std::lock_guard lock(mutex_);
    const auto [known, is_new] =
        examined_.try_emplace(std::string(name), Item{std::string(name), Kind::missing});
    try {
      if (is_new)
        known->second = {std::string(name), Kind::file, false,
                         probe(address_of(name), name, 1).first->size()};
    } catch (const Error& error) {
      if (error.code() != ENOENT && error.code() != EACCES) known->second.kind = Kind::other;
    }
    return known->second;
  }

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<UrlFolder>(address_of(std::string(name) + '/'), client_, cache_,
                                       compares_refetches_);
  }

  SourcePtr open(std::string_view name) const override { return open(address_of(name), name); }
  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> /*weights*/) const override {
    return open(name);
  }

  // Without a strong ETag, nothing says that the file is still the one that was cached. The time
  // is part of the identity too, because some servers keep an ETag for new content.
  SourcePtr open(const http::Url& url, std::string_view name) const {
    const auto [file, start] = probe(url, name, Fetcher::first_extent);
    const std::string etag = file->strong_etag();
    const time_t modified = file->modified().value_or(time(nullptr));
    std::string identity = fmt::format("{}?{} {} {}", url.shown(), url.query, file->size(), etag);
    for (const std::string& part : {file->last_modified(), file->published_sha256()}) {
      if (!part.empty()) identity += ' ' + part;
    }
    return std::make_unique<RemoteSource>(
        file, cache_,
        RemoteSource::Facts{etag.empty() ? "" : identity, modified, !url.has_secret(),
                            compares_refetches_},
        bytes_of(start));
  }

 private:
  http::Url address_of(std::string_view name) const {
    return url_.with_path(url_.path + http::percent_encoded(name, "/"));
  }

  std::pair<std::shared_ptr<http::RangedFile>, std::string> probe(const http::Url& url,
                                                                  std::string_view name,
                                                                  uint64_t length) const {
    const auto file = std::make_shared<http::RangedFile>(client_, url, path_of(name));
    return {file, file->probe(length)};
  }

  http::Url url_;
  std::shared_ptr<http::Client> client_;
  std::shared_ptr<BlockCache> cache_;
  bool compares_refetches_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Item> examined_;
};

}  // namespace

Location locate_url(const http::Url& url, const CacheOptions& options, bool compares_refetches) {
  const size_t name = url.path.rfind('/') + 1;
  if (name == url.path.size()) {
    fail(
        EISDIR,
        "{} is a folder, which a server cannot list; give the address of a weight file or an index",
        url.shown());
  }
  const auto folder = std::make_shared<UrlFolder>(url.with_path(url.path.substr(0, name)),
                                                  std::make_shared<http::Client>(),
                                                  BlockCache::open(options), compares_refetches);
  return {folder, folder->open(url, unescaped(url.path.substr(name)))};
}

}  // namespace stfs
