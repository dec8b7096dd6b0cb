// Stands in for libFuzzer in a build without it: `fuzzers SEEDS COUNT FILE`. It tries every file of
// the folder SEEDS, and then COUNT seeded mutations. FILE holds the input that is being tried.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "fuzz/fuzzer.h"
#include "support/random.h"

namespace stfs::test {
namespace {

void mutate(std::string& input, const std::string& other, Random& random) {
  const size_t at = random.below(input.size() + 1), length = 1 + random.below(16);
  switch (at < input.size() ? random.below(6) : 0) {
    case 0: input.insert(at, other, random.below(other.size() + 1), length); break;
    case 1: input.erase(at, length); break;
    case 2: input[at] = random.one_of<char>({0, 1, '0', '9', '-', '\x7F', '\x80', '\xFF'}); break;
    case 3: input[at] = static_cast<char>(input[at] + random.between(-2, 2)); break;
    default: input[at] = static_cast<char>(input[at] ^ 1 << random.below(8));
  }
}

void try_input(const std::string& input, const char* kept_as) {
  std::ofstream(kept_as, std::ios::binary) << input;
  // Of the exact size, so that ASan sees any read past it.
  const std::vector<uint8_t> bytes(input.begin(), input.end());
  alarm(20);  // An input that takes longer ends the run, as it does under libFuzzer.
  LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
}

}  // namespace
}  // namespace stfs::test

int main(int count, char** words) {
  namespace fs = std::filesystem;
  using namespace stfs::test;
  require(count == 4);
  std::vector<std::string> seeds;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(words[1]), {})) {
    std::ifstream file(path, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    try_input(seeds.back(), words[3]);
  }
  require(!seeds.empty());
  Random random(1);
  for (long left = std::atol(words[2]); left > 0; --left) {
    std::string input = seeds[random.below(seeds.size())];
    for (uint64_t changes = 1 + random.below(3); changes > 0; --changes)
      mutate(input, seeds[random.below(seeds.size())], random);
    try_input(input, words[3]);
  }
  fmt::print(stderr, "Done {} seeds and {} mutations\n", seeds.size(), words[2]);
}
