#include "base/file_names.h"

#include <gtest/gtest.h>

#include <map>

#include "support/random.h"

namespace stfs {
namespace {

std::string unescape(std::string_view name) {
  std::string result;
  for (size_t i = 0; name != "%" && i < name.size(); ++i) {
    if (name[i] != '%') {
      result += name[i];
      continue;
    }
    result += static_cast<char>(std::stoi(std::string(name.substr(i + 1, 2)), nullptr, 16));
    i += 2;
  }
  return result;
}

TEST(Names, AreEscapedAsTheManualSays) {
  EXPECT_EQ(file_name("a/b%c\n\x7F.é"), "a%2Fb%25c%0A%7F.é");
  EXPECT_EQ(file_name(".."), "%2E.");
  EXPECT_EQ(file_name(""), "%");
  EXPECT_EQ(file_name(std::string(255, 'a')), std::string(255, 'a'));
  EXPECT_EQ(file_name(std::string(256, 'a')), std::string(237, 'a') + "%~02d7160d77e18c64");
}

TEST(Names, SurviveEscapingAndNeverCollide) {
  test::Random random(1);
  std::map<std::string, std::string> owners;
  for (int round = 0; round < 5000; ++round) {
    std::string name;
    for (uint64_t length = random.below(round % 10 == 0 ? 300 : 6); length > 0; --length) {
      name += random.one_of<std::string>(
          {"a", ".", "/", "%", "2F", "~", "\n", "é", "\xC2\x85", "\xFF", {'\0'}});
    }
    const std::string file = file_name(name);
    ASSERT_TRUE(!file.empty() && file.size() <= max_name_length && file[0] != '.');
    ASSERT_EQ(file.find_first_of(std::string("/\n\0", 3)), file.npos);
    ASSERT_EQ(is_own_file_name(name), file == name);
    ASSERT_EQ(owners.try_emplace(file, name).first->second, name);
    const size_t cut = file.find("%~");
    ASSERT_TRUE(cut == file.npos ? unescape(file) == name
                                 : name.starts_with(unescape(file.substr(0, cut))));
  }
}

}  // namespace
}  // namespace stfs
