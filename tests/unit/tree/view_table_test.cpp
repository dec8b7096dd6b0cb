#include "tree/views.h"

#include "support/failure.h"

namespace stfs {
namespace {

TEST(ViewTable, KeepsAViewUntilEveryLookupIsForgotten) {
  ViewTable table;
  const Inode inode = table.remember(1, "w[0]");
  EXPECT_TRUE(ViewTable::is_view(inode));
  EXPECT_EQ(table.remember(1, "w[0]"), inode);
  EXPECT_NE(table.remember(3, "w[0]"), inode);

  table.forget(inode, 1);
  EXPECT_EQ(table.find(inode).name, "w[0]");
  table.forget(inode, 1);
  EXPECT_TRUE(test::fails_with(ESTALE, {}, [&] { table.find(inode); }));
  EXPECT_EQ(table.size(), 1);
  EXPECT_EQ(table.remember(1, "w[0]"), inode);
}

}  // namespace
}  // namespace stfs
