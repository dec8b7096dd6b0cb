#include "format/pickle/unpickler.h"

#include <gtest/gtest.h>

#include "format/pickle/children.h"
#include "io/local/local_source.h"
#include "support/failure.h"
#include "support/temporary_folder.h"

namespace stfs::pickle {
namespace {

using namespace std::string_view_literals;

std::string spelled(Value value) {
  if (value.is_plain()) return value.to_string();
  std::string text = value.object() != nullptr ? value.object()->callable.to_string() + "{" : "{";
  for_each_child(value, [&](Value key, Value child) {
    append_key(text += text.back() == '{' ? "" : " ", key, true);
    text += ":" + spelled(child);
  });
  return text + "}";
}

std::string unpickled(std::string_view bytes) {
  const test::TemporaryFolder folder;
  const LocalSource source(folder.write("p.pkl", bytes), IoMode::pread);
  Cursor input(source, 0, source.size());
  Reserve reserve;
  Unpickler unpickler(source, source.size(), reserve);
  return spelled(unpickler.load(input));
}

// These are the spellings that today's Python seldom or never writes.
TEST(Unpickler, ReadsEverySpellingOfAValue) {
  EXPECT_EQ(unpickled("(I01\nI-5\nL7L\nL99999999999999999999L\nl."),
            "{0:True 1:-5 2:7 3:99999999999999999999}");
  EXPECT_EQ(unpickled("\x8a\x00\x8a\x01\xff\x8b\x02\0\0\0\xff\x00\x87."sv), "{0:0 1:-1 2:255}");
  EXPECT_EQ(unpickled("(U\1aT\1\0\0\0b\x8d\1\0\0\0\0\0\0\0cNd."sv), "{a:b c:None}");
  EXPECT_EQ(unpickled("\x96\1\0\0\0\0\0\0\0x\x98."sv), "x");
  EXPECT_EQ(unpickled("(K\1K\2\x91\x8f(K\3\x90\x86."), "{0:{0:1 1:2} 1:{0:3}}");
}

TEST(Unpickler, RecordsEveryKindOfCall) {
  EXPECT_EQ(unpickled("(K\1im\nC\n."), "m.C{0:1}");
  EXPECT_EQ(unpickled("(cm\nC\nK\1o}U\1aK\2sb."), "m.C{0:1 a:2}");
  EXPECT_EQ(unpickled("cm\nC\n)}U\1kK\1s\x92."), "m.C{k:1}");
  EXPECT_EQ(unpickled("\x82\7)\x81K\1a."), "copyreg.extension7{0:1}");
  EXPECT_EQ(unpickled("cm\nC\n}b(K\1e."), "m.C");
}

TEST(Unpickler, KeepsTheStackAndTheMemo) {
  EXPECT_EQ(unpickled("K\1(K\2K\3"
                      "1(02\x86."),
            "{0:1 1:1}");
  EXPECT_EQ(unpickled("K\5r\xff\xff\xff\xffK\6\x94(j\xff\xff\xff\xffh\1t."), "{0:5 1:6}");
}

TEST(Unpickler, RefusesWhatPythonWould) {
  const auto refuses = [](std::string_view bytes, std::string_view cause) {
    return test::fails_with(EINVAL, {"p.pkl", cause}, [&] { unpickled(bytes); });
  };
  EXPECT_TRUE(refuses(".", "too few"));
  EXPECT_TRUE(refuses("](Na.", "too few"));
  EXPECT_TRUE(refuses("Nt.", "needs a mark"));
  EXPECT_TRUE(refuses("}(Nu.", "key without a value"));
  EXPECT_TRUE(refuses(")Na.", "cannot change"));
  EXPECT_TRUE(refuses("NN\x93.", "not text"));
  EXPECT_TRUE(refuses("(o.", "without a class"));
  EXPECT_TRUE(refuses("I1x\n.", "'1x' as an integer"));
  EXPECT_TRUE(refuses("N\x97.", "at byte 1"));
  EXPECT_TRUE(refuses("N", "cut short"));
}

}  // namespace
}  // namespace stfs::pickle
