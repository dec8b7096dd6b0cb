#include "mount/run.h"

int main(int argc, char** argv) {
  return stfs::run_mount_helper(argc, argv);
}
