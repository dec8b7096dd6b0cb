#include "base/redaction.h"

#include <gtest/gtest.h>

namespace stfs {
namespace {

TEST(Redaction, HidesLoginsAndQueriesAndKeepsTheSentence) {
  for (const auto& [message, shown] : std::initializer_list<std::pair<const char*, const char*>>{
           {"cannot open htp://me:pw@h/f?k=1: no", "cannot open htp://...@h/f?...: no"},
           {"unknown 'https://h:8443/f?secret'; see", "unknown 'https://h:8443/f?...'; see"},
           {"https://token@h/f#access_token=1", "https://...@h/f#..."},
           {"https://me:a/b?c#d e@h/f", "https://...@h/f"},
           {"https://me:a@b/c@h/f?to=x@y&k=1", "https://...@h/f?..."},
           {"https://h?to=x@y&k=1", "https://h?..."},
           {"https://me:pw@[::1]:80/f", "https://...@[::1]:80/f"},
           {"https://h/odd name?k=a b&l=2 is gone", "https://h/odd name?... is gone"},
           {"unknown option 'https://me:half'", "unknown option 'https://...'"},
           {"/home/HTTPS:/me:pw@h/f?k", "/home/HTTPS:/...@h/f?..."},
           {"http//me:pw@h/f", "http//...@h/f"},
           {"open me:pw@example.org/f", "open ...@example.org/f"},
           {"no tensor 'me:pw@localhost:80'", "no tensor '...@localhost:80'"},
           {"'//me:pw@h' is no step", "'//...@h' is no step"},
           {"patch=example.org/f?k=1", "patch=example.org/f?..."},
           {"hf://me:pw@org/name/f?k=1", "hf://...@org/name/f?..."},
           {"https://a/https://me:pw@b/ s3://c/f?k", "https://a/https://...@b/ s3://c/f?..."}}) {
    EXPECT_EQ(without_secrets(message), shown);
    EXPECT_EQ(without_secrets(shown), shown);
  }
}

TEST(Redaction, LeavesOtherTextAlone) {
  for (const char* message :
       {"", "://", "http:", "/data/me@example.org/what?.pt#1", "llama-3.1/w.gguf?download=true",
        "'w:0@adam.m' and 'w?x=1'", "hf:gpt2@v1.x/f", "hf://gpt2@main",
        "hf://org/name@main/what?.pt", "hf://ORG/NAME[@REVISION][/PATH]",
        "http://[::1]:80/a@b/c#1.pt: ask me@example.org", "http://h:80: is it there? No",
        "https://h/f has no 'w?x=1'; did you mean 'w'?"}) {
    EXPECT_EQ(without_secrets(message), message);
  }
}

}  // namespace
}  // namespace stfs
