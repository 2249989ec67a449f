// The example in CONTRIBUTING.md.
#include <gtest/gtest.h>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

TEST(Contributing, ExampleOfATest) {
  OpCase("Pad").Attr("mode", "reflect").Input<float>({1, 2, 3}).Input<int64_t>({2, 0}).Expect<float>({3, 2, 1, 2, 3});
}

}  // namespace
}  // namespace ortlite::testing
