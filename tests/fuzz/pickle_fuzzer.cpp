// The pickle of a checkpoint. It is put in a sound archive, so that every input gets to the parser.
#include "content/joined.h"
#include "format/zip/writer.h"
#include "fuzz/checkpoint.h"

namespace stfs::test::pickle_fuzzer {

void fuzz(std::string_view input) {
  const ContentPtr archive = make_zip({
      2,
      [](size_t i) { return i == 0 ? "a/data.pkl" : "a/data/0"; },
      [&](size_t i) { return make_literal(i == 0 ? std::string(input) : std::string(96, '\x81')); },
  });
  std::string file(archive->size(), '\0');
  archive->read(0, mutable_bytes_of(file));
  mount_and_read(file);
}

const Registration registration("pickle", fuzz);

}  // namespace stfs::test::pickle_fuzzer
