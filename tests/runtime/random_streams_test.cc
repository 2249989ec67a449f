// A seed starts a stream, which advances with each use of its node and which a new session repeats.
#include <gtest/gtest.h>
#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <array>
#include <set>

#include "core/tensor/elements.h"
#include "ortlite/session.h"
#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

using Draw = std::vector<double>;

constexpr int64_t kWidth = 64;

// Each gives kWidth numbers for every row of `x`, or for one row.
std::string AddSeeded(ModelCase& model, const std::string& op_type, const std::string& x) {
  if (op_type == "Dropout") {
    const std::string training = model.Constant(Tensor::From<bool>({}, {true}));
    return model.Add(op_type, {x, "", training}, {{"seed", 0}});
  }
  Attributes attributes = {{"seed", 0.0}};
  if (op_type == "Multinomial") attributes.emplace_back("sample_size", kWidth);
  if (op_type != "RandomNormal" && op_type != "RandomUniform") return model.Add(op_type, {x}, attributes);
  attributes.emplace_back("shape", Ints{1, kWidth});
  return model.Add(op_type, {}, attributes);
}

Tensor Halves(int64_t rows) { return Numbers(DType::kFloat32, {rows, kWidth}, Draw(rows * kWidth, 0.5)); }

Draw RowOf(const Value& value, int64_t row) {
  Draw draw(kWidth);
  Widen<double>(value.tensor(), row * kWidth, draw);
  return draw;
}

class SeededStream : public ::testing::TestWithParam<const char*> {};

// There are more shapes than plans are kept, and the session also changes its program and gives up its memory.
TEST_P(SeededStream, AdvancesFromRunToRun) {
  constexpr int kRuns = 40;
  ModelCase model;
  const std::string x = model.Input("x");
  const std::string drawn = AddSeeded(model, GetParam(), x);
  model.Output(drawn).Output(x);
  const auto draws_of = [&](const Model& loaded) {
    Session session(loaded, {.threads = 1});
    std::vector<Draw> draws;
    for (int run = 0; run < kRuns; ++run) {
      const RunOptions options{.outputs = run % 3 == 0 ? ModelCase::Names{drawn} : ModelCase::Names()};
      draws.push_back(RowOf(session.Run({Halves(1 + run / 2 % 18)}, options)[0], 0));
      if (run == kRuns / 2) session.ReleaseMemory();
    }
    return draws;
  };
  const Model loaded = model.Load();
  const std::vector<Draw> draws = draws_of(loaded);
  EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), kRuns);
  EXPECT_EQ(draws_of(loaded), draws);
  EXPECT_EQ(draws_of(model.Load({.optimize = false})), draws);
}

TEST_P(SeededStream, AdvancesFromRoundToRound) {
  constexpr int64_t kRounds = 4;
  ModelCase body;
  body.Input("round");
  body.Output(body.Input("go")).Output(AddSeeded(body, GetParam(), "x"));
  ModelCase looped;
  looped.Constant(Halves(1), "x");
  looped.Output(looped.Add("Loop", {looped.Constant(Tensor::From<int64_t>({}, {kRounds})), ""}, {}, {{"body", &body}}));
  ModelCase plain;
  plain.Output(AddSeeded(plain, GetParam(), plain.Constant(Halves(1))));

  Session rounds(looped.Load());
  Session runs(plain.Load());
  std::set<Draw> seen;
  for (int run = 0; run < 2; ++run) {
    const Value stacked = rounds.Run({})[0];
    for (int64_t round = 0; round < kRounds; ++round) {
      EXPECT_TRUE(seen.insert(RowOf(stacked, round)).second);
      EXPECT_EQ(RowOf(stacked, round), RowOf(runs.Run({})[0], 0));
    }
  }
}

TEST_P(SeededStream, IsEachNodesOwn) {
  ModelCase model;
  const std::string x = model.Input("x");
  model.Output(AddSeeded(model, GetParam(), x));
  model.Output(AddSeeded(model, GetParam(), x));
  Session session(model.Load());
  for (int run = 0; run < 2; ++run) {
    const std::vector<Value> results = session.Run({Halves(1)});
    EXPECT_TRUE(Identical(results[0].tensor(), results[1].tensor()));
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, SeededStream,
                         ::testing::Values("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike",
                                           "Bernoulli", "Multinomial", "Dropout"));

#if !defined(_WIN32)
TEST(Fork, AChildDoesNotRepeatItsParentsUnseededNumbers) {
  ModelCase model;
  Session session(model.Output(model.Add("RandomUniform", {}, {{"shape", Ints{kWidth}}})).Load(), {.threads = 1});
  session.Run({});
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const pid_t child = fork();
  const Draw own = RowOf(session.Run({})[0], 0);
  constexpr ssize_t kBytes = kWidth * sizeof(double);
  if (child == 0) _exit(write(ends[1], own.data(), kBytes) == kBytes ? 0 : 1);
  close(ends[1]);
  Draw childs(kWidth);
  EXPECT_EQ(read(ends[0], childs.data(), kBytes), kBytes);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  EXPECT_NE(childs, own);
}
#endif

}  // namespace
}  // namespace ortlite::testing
