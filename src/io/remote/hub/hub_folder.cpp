#include "io/remote/hub/hub_folder.h"

#include "base/spelling.h"
#include "io/forwarding_folder.h"
#include "io/local/local_folder.h"
#include "io/remote/hub/listing.h"
#include "io/remote/remote_source.h"

namespace stfs::hub {
namespace {

struct Repository {
  http::Url endpoint;
  std::shared_ptr<http::Client> client;
  Listing listing;
  std::shared_ptr<BlockCache> cache;
  Downloads downloads;
};

// A file of huggingface_hub's cache, under its name on the Hub.
class Downloaded final : public Source {
 public:
  Downloaded(std::string path, SourcePtr local, const Listing& listing, std::string sha256)
      : Source(std::move(path)),
        local_(std::move(local)),
        sha256_(std::move(sha256)),
        modified_(listing.modified),
        is_hubs_file_public_(listing.is_public) {}

  const std::string& real_path() const override { return local_->real_path(); }
  timespec modified() const override { return {modified_, 0}; }
  // Until its hash proves it to be the Hub's, a private file may hold anything.
  bool is_public() const override {
    return is_hubs_file_public_ && (local_->is_public() || is_proven_right());
  }
  std::string published_sha256() const override { return sha256_; }
  void verify() const override { local_->verify(); }
  uint64_t size() const override { return local_->size(); }
  const std::byte* mapping() const override { return local_->mapping(); }
  void prefetch(uint64_t offset, uint64_t length) const override {
    local_->prefetch(offset, length);
  }

 private:
  void fetch(uint64_t offset, MutableBytes out) const override { local_->read(offset, out); }

  SourcePtr local_;
  std::string sha256_;
  time_t modified_;
  bool is_hubs_file_public_;
};

// Null unless the cache has the file whole.
SourcePtr open_download(const Repository& repository, const std::string& path, uint64_t size) {
  const Address& address = repository.listing.address;
  const std::string name =
      fmt::format("{}/snapshots/{}/{}", address.cache_name(), address.revision, path);
  for (const std::filesystem::path& cache : cache_folders()) {
    const LocalFolder folder(std::filesystem::absolute(cache / ".").parent_path(),
                             repository.downloads.io);
    try {
      SourcePtr local = folder.kind_of(name) == Folder::Kind::file ? folder.open(name) : nullptr;
      if (local && local->size() == size) return local;
    } catch (const Error&) {
      // The file is then read from the Hub.
    }
  }
  return nullptr;
}

class HubFolder final : public Folder {
 public:
  // `prefix` is empty, or ends with a slash.
  HubFolder(std::shared_ptr<const Repository> repository, std::string prefix)
      : Folder(repository->listing.address.shown() + ('/' + prefix).substr(0, prefix.size())),
        repository_(std::move(repository)),
        prefix_(std::move(prefix)) {}

  bool is_remote() const override { return true; }
  bool is_shareable(std::span<const Source* const> /*weights*/) const override { return true; }

  std::vector<Item> list(size_t most) const override {
    std::vector<Item> items;
    for (auto next = files().lower_bound(prefix_);
         next != files().end() && next->first.starts_with(prefix_) && items.size() < most; ++next) {
      const std::string name = next->first.substr(
          prefix_.size(), next->first.find('/', prefix_.size()) - prefix_.size());
      if (items.empty() || items.back().name != name) items.push_back(examine(name));
    }
    return items;
  }

  Item examine(std::string_view name) const override {
    const std::string path = prefix_ + std::string(name);
    if (const auto file = files().find(path); file != files().end())
      return {std::string(name), Kind::file, false, file->second.size};
    const auto below = files().lower_bound(path + '/');
    const bool is_folder =
        name == "." || (below != files().end() && below->first.starts_with(path + '/'));
    return {std::string(name), is_folder ? Kind::folder : Kind::missing};
  }

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<HubFolder>(repository_, fmt::format("{}{}/", prefix_, name));
  }

  SourcePtr open(std::string_view name) const override { return open(name, Role::weights); }
  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> /*weights*/) const override {
    return kind_of(name) == Kind::file ? open(name, Role::side_file) : nullptr;
  }

 private:
  enum class Role { weights, side_file };

  // Null if there is no download, or if the server's file is to be read in its place.
  SourcePtr open_stand_in(std::string_view name, const ListedFile& file, Role role) const {
    SourcePtr local = open_download(*repository_, prefix_ + std::string(name), file.size);
    if (!local) return nullptr;
    const std::string local_path = local->path();
    const bool is_local_public = local->is_public();
    auto stand_in = std::make_unique<Downloaded>(path_of(name), std::move(local),
                                                 repository_->listing, file.sha256);
    const bool is_small = file.sha256.empty();
    const auto& on_wrong = repository_->downloads.on_wrong;
    if (!on_wrong) {
      // A private download makes the mount private, which only large weights are worth.
      return is_local_public || (role == Role::weights && !is_small) ? std::move(stand_in)
                                                                     : nullptr;
    }
    if (is_small) return nullptr;
    if (stand_in->has_published_sha256([](uint64_t) {})) return stand_in;
    on_wrong(fmt::format(
        "{} does not have the Hub's SHA-256, so the server's file is read instead; download it "
        "again, with --force-download",
        local_path));
    return nullptr;
  }

  SourcePtr open(std::string_view name, Role role) const {
    const auto& [endpoint, client, listing, cache, downloads] = *repository_;
    const auto found = files().find(prefix_ + std::string(name));
    if (found == files().end()) fail(ENOENT, "{} is not found{}", path_of(name), suggest(name));
    const auto& [path, file] = *found;
    if (SourcePtr stand_in = open_stand_in(name, file, role)) return stand_in;

    const Address& address = listing.address;
    http::Url url = endpoint.with_path(
        fmt::format("{}/{}{}/resolve/{}/{}", endpoint.path, address.prefix(), address.repository,
                    address.revision, http::percent_encoded(path, "/")));
    // A file is known by its hash, so that a later commit shares the cached blocks
    // of unchanged files.
    const std::string& hash = file.sha256.empty() ? file.git_hash : file.sha256;
    const std::string identity = fmt::format("{} {} {} {}", endpoint.shown(), address.repository,
                                             file.size, hash.empty() ? url.path : hash);
    return std::make_unique<RemoteSource>(
        std::make_shared<http::RangedFile>(
            client, std::move(url), path_of(name),
            http::RangedFile::Listed{file.size, file.sha256, address.revision}),
        cache,
        RemoteSource::Facts{identity, listing.modified, listing.is_public,
                            bool(downloads.on_wrong)});
  }

  const decltype(Listing::files)& files() const { return repository_->listing.files; }

  std::string suggest(std::string_view name) const {
    NearestNames nearest(name);
    for (const Item& item : list(SIZE_MAX)) nearest.offer(item.name);
    return nearest.suggestion();
  }

  std::shared_ptr<const Repository> repository_;
  std::string prefix_;
};

// Offline there is no server to turn to, so a download with a wrong hash is damage.
class VerifiedFolder final : public ForwardingFolder {
 public:
  using ForwardingFolder::ForwardingFolder;

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<VerifiedFolder>(inner().subfolder(name));
  }
  SourcePtr open(std::string_view name) const override { return verified(inner().open(name)); }

  static SourcePtr verified(SourcePtr file) {
    if (!file || file->published_sha256().empty() || file->has_published_sha256([](uint64_t) {}))
      return file;
    fail_damaged("{} does not have the Hub's SHA-256, and cannot be fetched again offline",
                 file->path());
  }
};

}  // namespace

Location verifying_hashes(Location snapshot) {
  return {std::make_shared<VerifiedFolder>(std::move(snapshot.folder)),
          VerifiedFolder::verified(std::move(snapshot.file))};
}

Location locate(const Address& address, const Downloads& downloads, const CacheOptions& options) {
  const http::Url url = endpoint();
  const auto client = std::make_shared<http::Client>(http::Credentials{url.origin, token});
  const auto repository = std::make_shared<const Repository>(Repository{
      url, client, fetch_listing(*client, url, address), BlockCache::open(options), downloads});
  const size_t start = address.path.rfind('/') + 1;
  const std::string name = address.path.substr(start);
  const auto folder = std::make_shared<HubFolder>(repository, address.path.substr(0, start));
  if (name.empty()) return {folder};
  if (folder->kind_of(name) == Folder::Kind::folder) return {folder->subfolder(name)};
  return {folder, folder->open(name)};
}

}  // namespace stfs::hub
