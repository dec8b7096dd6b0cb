#include "io/remote/hub/address.h"

#include "base/error.h"
#include "base/file_names.h"
#include "base/text.h"
#include "io/remote/hub/settings.h"

namespace stfs::hub {
namespace {

std::string_view take_part(std::string_view& path) {
  const std::string_view part = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(part.size() + 1, path.size()));
  return part;
}

void take_kind(std::string_view& rest, Address& address) {
  if (is_one_of(rest.substr(0, rest.find('/')), {"models", "datasets", "spaces", "kernels"}))
    address.kind = take_part(rest);
}

// A revision ends at a slash, except in the Hub's own references.
std::string take_revision(std::string_view& rest) {
  const bool is_reference = rest.starts_with("refs/pr/") || rest.starts_with("refs/convert/");
  std::string revision(take_part(rest));
  for (int i = 0; is_reference && i < 2; ++i) revision.append("/").append(take_part(rest));
  return unescaped(revision);
}

std::string_view without_last_slash(std::string_view path) {
  return path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

// Git allows no "?" in a revision. It starts a query, which `shown` would disguise from redaction.
bool is_sound(const Address& address) {
  return stays_inside(address.repository) &&
         http::percent_encoded(address.repository, "/") == address.repository &&
         stays_inside(address.revision) && address.revision.find('?') == std::string::npos &&
         (address.path.empty() || stays_inside(address.path));
}

}  // namespace

std::string Address::shown() const {
  return fmt::format("hf://{}{}{}{}", prefix(), repository,
                     revision == "main" ? "" : '@' + http::percent_encoded(revision),
                     path.empty() ? "" : '/' + path);
}

std::string Address::cache_name() const {
  std::string name = kind;
  for (const std::string_view part : split(repository, '/')) name.append("--").append(part);
  return name;
}

Address parse_address(std::string_view text) {
  std::string_view rest = without_last_slash(text.substr(std::string_view("hf://").size()));
  if (rest.starts_with("buckets/"))
    fail(ENOTSUP, "{} is in a bucket, which has no commits to pin; give a file's https:// address",
         text);
  Address address{.is_written_as_folder = text.ends_with('/')};
  take_kind(rest, address);
  const size_t end = std::min({rest.find('@'), rest.find('/', rest.find('/') + 1), rest.size()});
  address.repository = rest.substr(0, end);
  const bool has_revision = rest.substr(end).starts_with('@');
  rest.remove_prefix(std::min(end + 1, rest.size()));
  if (has_revision) address.revision = take_revision(rest);
  address.path = rest;
  if (!is_sound(address))
    fail(EINVAL, "{} should have the form hf://ORG/NAME[@REVISION][/PATH]",
         text.substr(0, text.find('?')));
  return address;
}

std::optional<Address> address_of_page(const http::Url& url,
                                       FunctionRef<bool(std::string_view)> is_name_of_a_file) {
  std::string_view rest = without_last_slash(url.path);
  if (!is_one_of(url.origin,
                 {"https://huggingface.co", "https://www.huggingface.co", "https://hf.co"})) {
    const http::Url own = endpoint();
    if (url.origin != own.origin || !rest.starts_with(own.path + '/')) return std::nullopt;
    rest.remove_prefix(own.path.size());
  }
  take_part(rest);
  Address address{.has_secret = url.has_secret()};
  take_kind(rest, address);
  address.repository = take_part(rest);
  const std::string_view name = take_part(rest);
  address.repository.append("/").append(name);
  if (rest.empty()) {
    // A mirror may serve plain files too.
    if (is_name_of_a_file(name)) return std::nullopt;
  } else if (const std::string_view page = take_part(rest);
             is_one_of(page, {"tree", "blob", "resolve"})) {
    address.is_written_as_folder = page == "tree";
    address.revision = take_revision(rest);
    address.path = unescaped(rest);
  } else {
    return std::nullopt;
  }
  return is_sound(address) ? std::optional(address) : std::nullopt;
}

bool stays_inside(std::string_view path) {
  return std::ranges::none_of(split(path, '/'), [](std::string_view part) {
    return is_one_of(part, {"", ".", ".."}) || part.find('\0') != part.npos;
  });
}

}  // namespace stfs::hub
