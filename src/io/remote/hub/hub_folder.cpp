#include "io/remote/hub/hub_folder.h"

#include "base/limits.h"
#include "base/spelling.h"
#include "base/text.h"
#include "io/forwarding_folder.h"
#include "io/local/local_folder.h"
#include "io/remote/http/client.h"
#include "io/remote/hub/address.h"
#include "io/remote/remote_source.h"
#include "json/document.h"

namespace stfs::hub {
namespace {

struct ListedFile {
  uint64_t size;
  std::string git_hash;
  std::string sha256;  // Only large files have one.
};

struct Listing {
  Address address;  // Of the top, with the commit as its revision, and under its current name.
  bool is_public;
  time_t modified;
  std::map<std::string, ListedFile, std::less<>> files;  // By path. None holds "..".
};

constexpr uint64_t longest_reply = 64 * MiB;
constexpr size_t most_pages = max_loose_files / 1000;

struct Page {
  json::Document document{"null", ""};
  std::string link;
};

Page fetch_page(http::Client& client, const http::Url& url, const std::string& subject) {
  Page page;
  http::Client::persist(subject, [&](http::Attempt& attempt) {
    std::string text;
    const http::Reply reply = client.send({url}, attempt, [&](const http::Reply&, Bytes piece) {
      text += text_of(piece);
      if (text.size() > longest_reply) fail(EFBIG, "the Hub's reply is over the limit of 64 MiB");
    });
    if (!reply.is_success()) client.refuse(reply);
    try {
      page = {json::Document(std::move(text), "the Hub's reply"), reply.header("link")};
    } catch (const Damage& error) {
      throw http::Transient(fmt::format("{}; check HF_ENDPOINT and the proxy", error.what()));
    }
  });
  return page;
}

// Only the query of the link is used, since a mirror leaves the Hub's own host in it.
std::optional<std::string> next_query(std::string_view links) {
  for (const std::string_view link : split(links, '<')) {
    const size_t query = link.find('?');
    const size_t end = link.find('>');
    if (query < end && end != link.npos && link.find("next", end) != link.npos)
      return std::string(link.substr(query, end - query));
  }
  return std::nullopt;
}

bool is_commit(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && is_hex(text);
}

time_t parse_time(std::string_view text) {
  tm parts{};
  return strptime(std::string(text).c_str(), "%Y-%m-%dT%H:%M:%S", &parts) != nullptr
             ? timegm(&parts)
             : time(nullptr);
}

void add_files(Listing& listing, json::Node page, const std::string& subject) {
  if (page.is_object()) fail(EIO, "cannot read {}: the Hub's listing is no list of files", subject);
  for (const json::Node item : page.items()) {
    if (item["type"].string() != "file") continue;
    const std::string_view path = item["path"].string();
    const int64_t size = item["size"].integer().value_or(-1);
    if (!stays_inside(path) || size < 0)
      fail(EIO, "cannot read {}: the Hub lists the file {} with an impossible name or size",
           subject, quote(path));
    listing.files.emplace(path,
                          ListedFile{static_cast<uint64_t>(size), std::string(item["oid"].string()),
                                     std::string(item["lfs"]["oid"].string())});
  }
}

void add_folder(Listing& listing, http::Client& client, const http::Url& tree,
                const std::string& subject) {
  std::optional<std::string> query = "?recursive=true";
  for (size_t pages = 0; query; ++pages) {
    const std::optional<http::Url> url = http::Url::parse(tree.text + *query);
    if (pages == most_pages || !url)
      fail(EFBIG, "cannot read {}: its listing has over {} pages; name a subfolder", subject,
           most_pages);
    const Page page = fetch_page(client, *url, subject);
    add_files(listing, page.document.top(), subject);
    query = next_query(page.link);
  }
}

// The Hub lists only folders, and an address does not always say whether it names one.
bool seems_to_be_folder(const Address& address) {
  const bool has_extension =
      address.path.find('.', address.path.rfind('/') + 1) != std::string::npos;
  return !address.path.empty() && (address.is_written_as_folder || !has_extension);
}

// Asks the Hub which commit a revision is, and which files that has. The listing has at least the
// files in and below `address.path` if that is a folder, and otherwise those in and below the
// folder that holds the path.
Listing fetch_listing(http::Client& client, const http::Url& endpoint, const Address& address) {
  const std::string subject = address.shown();
  const auto api = [&](const std::string& repository, const std::string& rest) {
    return endpoint.with_path(
        fmt::format("{}/api/{}/{}/{}", endpoint.path, address.kind, repository, rest));
  };
  const Page about = fetch_page(
      client, api(address.repository, "revision/" + http::percent_encoded(address.revision)),
      subject);
  const json::Node facts = about.document.top();
  const bool is_gated = facts["gated"].has_value() && facts["gated"].boolean() != false;
  Listing listing{Address{address.kind, address.repository, std::string(facts["sha"].string())},
                  facts["private"].boolean() != true && !is_gated && !address.has_secret &&
                      !endpoint.has_secret(),
                  parse_time(facts["lastModified"].string())};
  if (!is_commit(listing.address.revision))
    fail(EIO, "cannot read {}: the Hub names no commit for it", subject);
  if (const std::string_view name = facts["id"].string();
      stays_inside(name) && http::percent_encoded(name, "/") == name)
    listing.address.repository = name;

  const auto list = [&](const std::string& folder) {
    const std::string below = folder.empty() ? "" : '/' + http::percent_encoded(folder, "/");
    add_folder(listing, client,
               api(listing.address.repository, "tree/" + listing.address.revision + below),
               subject);
  };
  try {
    if (seems_to_be_folder(address)) list(address.path);
  } catch (const Unavailable& error) {
    // The path may be a file or a misspelling, which the folder above will show.
    if (error.code() != ENOENT || !listing.files.empty()) throw;
  }
  const size_t slash = address.path.rfind('/');
  if (listing.files.empty()) list(slash == std::string::npos ? "" : address.path.substr(0, slash));
  return listing;
}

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
