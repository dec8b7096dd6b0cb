// Checks of how a call fails.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"

namespace stfs::test {

// Whether `call` fails with this code, and a message that holds each of `words`.
inline testing::AssertionResult fails_with(int code, std::initializer_list<std::string_view> words,
                                           FunctionRef<void()> call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return testing::AssertionFailure() << "the code is " << error.code() << ": " << message;
    }
    for (const std::string_view word : words) {
      if (message.find(word) != message.npos) continue;
      return testing::AssertionFailure() << "'" << word << "' is not in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace stfs::test
