// A place on the Hugging Face Hub, as people write it.
#pragma once

#include "base/function_ref.h"
#include "io/remote/http/url.h"

namespace stfs::hub {

struct Address {
  std::string kind = "models";  // Or "datasets", "spaces" or "kernels".
  std::string repository;       // ORG/NAME
  std::string revision = "main";
  std::string path;  // Within the repository; empty for its top.
  bool has_secret = false;
  bool is_written_as_folder = false;  // With a last slash, or as a /tree/ page.

  std::string prefix() const { return kind == "models" ? "" : kind + '/'; }
  std::string shown() const;       // As hf://ORG/NAME@REVISION/PATH.
  std::string cache_name() const;  // Its folder in huggingface_hub's cache.
};

// "hf://[models/]ORG/NAME[@REVISION][/PATH]"
Address parse_address(std::string_view text);

// For a repository's page, and its /tree/, /blob/ and /resolve/ addresses. Nothing for any other.
std::optional<Address> address_of_page(const http::Url& url,
                                       FunctionRef<bool(std::string_view)> is_name_of_a_file);

// Whether a relative path has no empty part, "." or "..".
bool stays_inside(std::string_view path);

}  // namespace stfs::hub
