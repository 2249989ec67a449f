// What a run takes from the heap. Every call of the C allocator is counted, and operator new goes through that.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "core/system/sanitizers.h"
#include "core/tensor/elements.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"
#include "tests/harness/networks.h"
#include "tests/harness/op_case.h"

// A sanitizer has its own allocator, and its checks of each step allocate.
#if (defined(__GLIBC__) || defined(_WIN32)) && !defined(ORTLITE_ADDRESS_SANITIZER) && !defined(ORTLITE_THREAD_SANITIZER)
#include <malloc.h>

namespace {
std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> allocated_bytes = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the names and signatures are the C library's.
#if defined(_WIN32)
extern "C" {
// lld leads __real_malloc back here, since malloc comes from a DLL.
void* __wrap_malloc(size_t bytes) {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(bytes);
  return std::realloc(nullptr, bytes);
}

// Callers go through this pointer, which would otherwise come from the import library.
void* (*__imp__aligned_malloc)(size_t, size_t) = [](size_t bytes, size_t alignment) {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(bytes);
  return _aligned_offset_malloc(bytes, alignment, 0);
};
}
#else
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(bytes);
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(bytes);
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
#endif
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace ortlite::testing {
namespace {

int64_t AllocationsOf(const std::function<void()>& work) {
  const int64_t before = allocations;
  work();
  return allocations - before;
}

TEST(Allocations, NoneInARepeatedRunInto) {
  for (const Network& network : Networks()) {
    const Model model = network.load({});
    for (const int threads : {1, 2}) {
      SCOPED_TRACE(network.name + " on " + std::to_string(threads));
      Session session(model, {.threads = threads});
      const std::vector<NamedValue> inputs = network.inputs(40);
      std::vector<Value> want;
      EXPECT_GT(AllocationsOf([&] { want = session.Run(inputs); }), 0);
      std::vector<NamedValue> outputs;
      for (const Value& result : want) outputs.emplace_back(Tensor(result.dtype(), result.tensor().shape()));
      const RunOptions options{.cancelled = [] { return false; }};
      const std::function<void()> runs = [&] {
        for (int run = 0; run < 3; ++run) session.RunInto(inputs, outputs, options);
      };
      runs();
      // The pool's thread allocates once as it starts, which on a busy machine may be late.
      int64_t count = AllocationsOf(runs);
      for (int retry = 0; threads > 1 && count > 0 && retry < 3; ++retry) count = AllocationsOf(runs);
      EXPECT_EQ(count, 0);
      for (size_t index = 0; index < want.size(); ++index) {
        EXPECT_TRUE(Identical(outputs[index].value.tensor(), want[index].tensor()));
      }
    }
  }
}

int64_t BytesAllocatedBy(const std::function<void()>& work) {
  const int64_t before = allocated_bytes;
  work();
  return allocated_bytes - before;
}

// A loop's body that carries a sequence, which `change` makes one tensor longer. Its arguments are the body, the
// sequence and the tensor.
using Change = std::function<ValueId(GraphCase&, ValueId, ValueId)>;
GraphCase BodyThat(const Change& change) {
  GraphCase body;
  body.Input();
  body.Output(body.Input());
  const ValueId sequence = body.Input();
  return body.Output(change(body, sequence, body.Constant(Counting({2}))));
}

ValueId AddLoop(GraphCase& graph, int64_t rounds, ValueId sequence, const GraphCase& body,
                const std::vector<ValueId>& captures = {}) {
  return graph.AddWithSubgraphs("Loop", 1, {graph.IntList({rounds}), kNoValue, sequence}, {{"body", body}},
                                captures)[0];
}

ValueId Append(GraphCase& body, ValueId sequence, ValueId tensor) {
  return body.Add("SequenceInsert", {sequence, tensor});
}

// A copy of the sequence allocates the shape of each of its tensors.
void ExpectSteadyRounds(const Change& change) {
  const auto allocations_of = [&](int64_t rounds) {
    GraphCase graph;
    const ValueId first = graph.Input(Value(DType::kFloat32, {Counting({2})}));
    graph.Output(AddLoop(graph, rounds, first, BodyThat(change)));
    return AllocationsOf([&] { EXPECT_EQ(std::ssize(graph.Run({.guarded = false})[0].sequence()), rounds + 1); });
  };
  EXPECT_LT(allocations_of(800), 4 * allocations_of(200));
}

TEST(Allocations, OfALoopsRoundDoNotGrowWithItsSequence) {
  ExpectSteadyRounds(Append);
  ExpectSteadyRounds([](GraphCase& body, ValueId sequence, ValueId tensor) {
    const ValueId last = body.Add("SequenceAt", {sequence, body.IntList({-1})});
    const ValueId optional = body.Add("Optional", {body.Add("SequenceErase", {sequence})});
    return Append(body, Append(body, body.Add("OptionalGetElement", {optional}), last), tensor);
  });
}

TEST(Allocations, OfALoopsRoundDoNotGrowWithASequenceThatIsReadAfterItsChange) {
  ExpectSteadyRounds([](GraphCase& body, ValueId sequence, ValueId /*tensor*/) {
    const ValueId shorter = body.Add("SequenceErase", {sequence});
    const ValueId last = body.Add("SequenceAt", {sequence, body.IntList({-1})});
    return Append(body, Append(body, shorter, last), last);
  });
}

TEST(Allocations, OfALoopsRoundDoNotGrowWithASequenceInSubgraphs) {
  ExpectSteadyRounds([](GraphCase& body, ValueId sequence, ValueId /*tensor*/) {
    GraphCase branch;
    const ValueId captured = branch.Input();
    branch.Output(Append(branch, captured, branch.Constant(Counting({2}))));
    const ValueId yes = body.Constant(Tensor::From<bool>({}, {true}));
    return body.AddWithSubgraphs("If", 1, {yes}, {{"then_branch", branch}, {"else_branch", branch}}, {sequence})[0];
  });
  ExpectSteadyRounds([](GraphCase& body, ValueId sequence, ValueId /*tensor*/) {
    return AddLoop(body, 1, sequence, BodyThat(Append));
  });
  ExpectSteadyRounds([](GraphCase& body, ValueId sequence, ValueId tensor) {
    const GraphCase reader = BodyThat([](GraphCase& inner, ValueId /*carried*/, ValueId /*tensor*/) {
      const ValueId captured = inner.Input();
      return inner.Add("SequenceAt", {captured, inner.IntList({-1})});
    });
    return Append(body, sequence, AddLoop(body, 2, tensor, reader, {sequence}));
  });
}

// Arenas are mapped, and do not come from the heap.
void ExpectSmallPlan(const ModelCase& model, const Shape& input) {
  const Tensor x(DType::kFloat32, input);
  const Tensor y = Session(model.Load(), {.threads = 1}).Run({x})[0].tensor();
  Session session(model.Load(), {.threads = 1});
  EXPECT_LT(BytesAllocatedBy([&] { session.RunInto({x}, {y}); }), 256 << 10) << ToString(input);
}

TEST(Allocations, OfAPlanDoNotGrowWithAnAxis) {
  if (AvailableIsas().empty()) GTEST_SKIP() << "the reference kernels allocate as they run";
  constexpr int64_t kLong = 200'000;
  for (const Shape& shape : {Shape{1, 1, kLong}, Shape{1, 8, kLong}, Shape{kLong, 1, 4}}) {
    for (const char* mode : {"nearest", "linear", "cubic"}) {
      ModelCase model;
      const std::string scales = model.Constant(Tensor::From<float>({3}, {1, 1, 1.5}));
      ExpectSmallPlan(model.Output(model.Add("Resize", {model.Input("x"), "", scales}, {{"mode", mode}})), shape);
    }
    for (const char* op_type : {"MaxPool", "AveragePool"}) {
      for (const int64_t stride : {1, 5}) {
        ModelCase model;
        const Attributes window = {{"kernel_shape", Ints{3}}, {"pads", Ints{1, 1}}, {"strides", Ints{stride}}};
        ExpectSmallPlan(model.Output(model.Add(op_type, {model.Input("x")}, window)), shape);
      }
    }
  }
}

int64_t HeapBytes() {
#if defined(_WIN32)
  size_t bytes = 0;
  for (_HEAPINFO block{}; _heapwalk(&block) == _HEAPOK;) bytes += block._useflag == _USEDENTRY ? block._size : 0;
#else
  const size_t bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
  return static_cast<int64_t>(bytes);
}

TEST(Allocations, ThatAPlanKeepsDoNotGrowWithTheInputsOfAConvolution) {
  constexpr int64_t kLong = 100'000;
  for (const bool pads : {true, false}) {
    ModelCase model;
    const std::string x = model.Input("x");
    const std::string longer = pads ? model.Add("Pad", {x, model.IntList({0, 0, 0, 0, 0, kLong})})
                                    : model.Add("Concat", {x, x}, {{"axis", 2}});
    const Model loaded = model.Output(model.Add("Conv", {longer, model.Constant(Random({1, 1, 3}))})).Load();
    const int64_t before = HeapBytes();
    Session(loaded, {.threads = 1}).Run({Tensor(DType::kFloat32, {1, 1, kLong})});
    EXPECT_LT(HeapBytes() - before, 256 << 10);
  }
}

TEST(Allocations, OfNonZeroAndCompressAreTheirResults) {
  constexpr int64_t kLong = 1 << 20;
  constexpr int64_t kSlack = 64 << 10;
  Tensor mask(DType::kBool, {kLong});
  mask.values<bool>().back() = true;
  ModelCase non_zero;
  Session finder(non_zero.Output(non_zero.Add("NonZero", {non_zero.Input("x")})).Load(), {.threads = 1});
  EXPECT_LT(BytesAllocatedBy([&] { finder.Run({mask}); }), kSlack);

  std::ranges::fill(mask.values<bool>(), true);
  ModelCase compress;
  const std::string x = compress.Input("x");
  Session compressor(compress.Output(compress.Add("Compress", {x, x})).Load(), {.threads = 1});
  EXPECT_LT(BytesAllocatedBy([&] { compressor.Run({mask}); }), kLong + kSlack);
}

}  // namespace
}  // namespace ortlite::testing
#endif
