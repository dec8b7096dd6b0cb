#include "base/spelling.h"

#include <gmock/gmock.h>

namespace stfs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> nearest_to(std::string_view typed) {
  NearestNames nearest(typed);
  for (const char* name : {"model.embed.weight", "h.0.bias", "h.1.bias", "h.2.bias", "h.3.bias"}) {
    nearest.offer(name);
  }
  return nearest.names();
}

TEST(NearestNames, KeepsOnlyTheNearest) {
  EXPECT_THAT(nearest_to("h.2.bais"), ElementsAre("h.2.bias"));
  EXPECT_THAT(nearest_to("h.9.bias"), ElementsAre("h.0.bias", "h.1.bias", "h.2.bias"));
}

TEST(NearestNames, ForgivesCaseAndAMissingPrefix) {
  EXPECT_THAT(nearest_to("Embed.Weight"), ElementsAre("model.embed.weight"));
}

TEST(NearestNames, OffersNothingFarFetched) {
  EXPECT_THAT(nearest_to("lm_head"), IsEmpty());
}

}  // namespace
}  // namespace stfs
