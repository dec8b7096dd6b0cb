#include <gtest/gtest.h>

#include "io/remote/http/client.h"

namespace stfs::http {
namespace {

TEST(Credentials, AreForTheEndpointAndTheHubOverHttps) {
  const Credentials mirror{"http://mirror.test:8080"};
  for (const char* address :
       {"http://mirror.test:8080/a", "https://huggingface.co/a", "HTTPS://HuggingFace.co:443/a"})
    EXPECT_TRUE(mirror.are_for(*Url::parse(address))) << address;
  for (const char* address :
       {"http://mirror.test/a", "https://mirror.test:8080/a", "http://huggingface.co/a",
        "https://huggingface.co:8443/a", "https://cdn.huggingface.co/a",
        "https://huggingface.co.test/a", "https://huggingface.co@other.test/a"})
    EXPECT_FALSE(mirror.are_for(*Url::parse(address))) << address;
  EXPECT_FALSE(Credentials().are_for(*Url::parse("https://huggingface.co/a")));
}

// A redirect can put a secret into a host's name, which messages give in lower case.
TEST(Secrets, AreHiddenInAnyCaseAndEncoding) {
  Secrets secrets;
  secrets.add("hf_Token");
  secrets.add_those_of(*Url::parse("https://me:p%40ss@h.test/f?v=1&key=a%2Fb+c&more=hf_Tokens"));
  EXPECT_EQ(secrets.hidden_in("http://hf_token.test: p@ss, a/b c, a%2fb+c, hf_Tokens, v=1"),
            "http://....test: ..., ..., ..., ..., v=1");
}

}  // namespace
}  // namespace stfs::http
