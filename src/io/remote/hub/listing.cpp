#include "io/remote/hub/listing.h"

#include "base/limits.h"
#include "base/text.h"
#include "json/document.h"

namespace stfs::hub {
namespace {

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

}  // namespace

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

}  // namespace stfs::hub
