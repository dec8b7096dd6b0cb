// Keeps the passwords and queries of web addresses out of messages.
#pragma once

#include <string>
#include <string_view>

namespace stfs {

// Writes "..." for the user, the password and the query of each address in `message`:
//
//     cannot open htp://me:pw@host/file?key=1: ...  -->  cannot open htp://...@host/file?...: ...
//
// Addresses reach messages mostly when they are mistyped, so they are not parsed but known by their
// look: a scheme, a garbled "http://", or a host name before a path. Other text stays as it is, and
// so does text that has been through here already.
std::string without_secrets(std::string_view message);

}  // namespace stfs
