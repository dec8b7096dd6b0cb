#include "io/local/local_source.h"

#include <sys/stat.h>

#include "support/failure.h"
#include "support/temporary_folder.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using test::TemporaryFolder;

TEST(Source, OutlivesItsName) {
  const TemporaryFolder folder;
  const LocalSource source(folder.write("model", "old"), IoMode::automatic);
  fs::rename(folder.write("next", "newer"), source.path());
  EXPECT_NO_THROW(source.verify());
  EXPECT_EQ(source.read_string(0, 3), "old");
}

TEST(Source, StaysFailedOnceItHasChanged) {
  const TemporaryFolder folder;
  const LocalSource source(folder.write("model", "old"), IoMode::pread);
  const fs::file_time_type time = fs::last_write_time(source.path());
  fs::last_write_time(source.path(), time + std::chrono::seconds(1));
  EXPECT_TRUE(fails_with(EIO, {source.path(), "mount it again"}, [&] { source.verify(); }));
  fs::last_write_time(source.path(), time);
  EXPECT_TRUE(fails_with(EIO, {}, [&] { source.verify(); }));
}

TEST(Source, NeverPadsARead) {
  const TemporaryFolder folder;
  const LocalSource source(folder.write("model", "old"), IoMode::pread);
  EXPECT_TRUE(fails_with(EIO, {"cut short"}, [&] { source.read_string(1, 3); }));
  EXPECT_TRUE(fails_with(EIO, {"cut short"}, [&] { source.read_string(0, SIZE_MAX); }));
}

TEST(Source, RefusesAPipeWithoutWaitingForAWriter) {
  const TemporaryFolder folder;
  const std::string pipe = folder.path() + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(fails_with(EINVAL, {pipe, "regular"}, [&] { LocalSource(pipe, IoMode::automatic); }));
}

}  // namespace
}  // namespace stfs
