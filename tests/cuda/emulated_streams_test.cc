// The order between the caller's stream and a session's, what a run costs the host, and what crosses the bus. Planted
// faults leave waits out.
#include <algorithm>
#include <thread>

#include "tests/cuda/device_data.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/runtime_api.h"
#include "tests/harness/cache_models.h"
#include "tests/harness/expect_fails.h"

namespace ortlite::testing {
namespace {

using emulator::Counters;
using emulator::counters;
using emulator::settings;

// Of float32, the fewest whose copies go aside.
constexpr int64_t kLarge = 1 << 16;

Tensor Filled(int64_t size, float value) {
  Tensor tensor(DType::kFloat32, {size});
  std::ranges::fill(tensor.values<float>(), value);
  return tensor;
}

bool IsFilled(const Tensor& tensor, float value) {
  return std::ranges::count(tensor.values<float>(), value) == tensor.size();
}

class CudaStreams : public ::testing::Test {
 protected:
  CudaStreams() {
    AddChain(chain_);
    negation_.Output(negation_.Add("Neg", {negation_.Input("x")}));
  }
  ~CudaStreams() override { settings() = usual_; }

  void StartCounting() { before_ = counters(); }
  int64_t Counted(int64_t Counters::*count) const { return counters().*count - before_.*count; }

  // The caller fills the input, enqueues a run, overwrites the input and reads the output, all on one stream.
  bool IsRightOn(void* stream) {
    Session session(chain_.Load(CudaOnly()));
    const Tensor x = OnGpu(Random({5, 8}));
    const Tensor y = OnGpu(Random({5, 8}));
    const Tensor fresh = Pinned(Random({5, 8}, 1));
    const Tensor other = Pinned(Random({5, 8}, 2));
    for (int run = 0; run < 3; ++run) session.RunInto({x}, {y});
    StartCounting();
    CopyTensor(fresh, x, stream);
    session.Enqueue({x}, {y}, {.stream = stream});
    CopyTensor(other, x, stream);
    EXPECT_EQ(Counted(&Counters::synchronizations), 0);
    const Tensor got = OnHost(y, stream);
    EXPECT_EQ(Counted(&Counters::device_synchronizations), 0);
    return Mismatch(got, Reference(chain_, {fresh})[0], 1e-5).empty();
  }

  ModelCase chain_;
  ModelCase negation_;
  std::shared_ptr<void> stream_ = MakeStream(0);
  RunOptions on_stream_{.stream = stream_.get()};

 private:
  emulator::Settings usual_ = settings();
  Counters before_;
};

TEST_F(CudaStreams, ARunTakesItsTurnOnTheCallersStream) {
  for (void* stream : std::vector<void*>{stream_.get(), nullptr, cudaStreamLegacy, cudaStreamPerThread}) {
    settings().ignores_wait = nullptr;
    for (const int ahead : {0, 1}) {
      settings().streams_run_ahead = ahead;
      EXPECT_TRUE(IsRightOn(stream));
    }
    settings().streams_run_ahead = 1;
    settings().ignores_wait = [&](const void*, const void* recorded_on) { return recorded_on == stream; };
    EXPECT_FALSE(IsRightOn(stream)) << "the run need not wait for the caller";
    settings().streams_run_ahead = 0;
    settings().ignores_wait = [&](const void* waiting, const void*) { return waiting == stream; };
    EXPECT_FALSE(IsRightOn(stream)) << "the caller need not wait for the run";
  }
}

TEST_F(CudaStreams, ARunLeavesOtherStreamsAlone) {
  Session session(negation_.Load(CudaOnly()));
  const Tensor x = OnGpu(Filled(8, 1));
  const Tensor two = Pinned(Filled(8, 2));
  const std::shared_ptr<void> other = MakeStream(0);
  CopyTensor(two, x, other.get());
  EXPECT_TRUE(IsFilled(session.Run({x}, on_stream_)[0].tensor(), -1));
  OrderStreams(other.get(), stream_.get(), 0);
  EXPECT_TRUE(IsFilled(session.Run({x}, on_stream_)[0].tensor(), -2));
}

TEST_F(CudaStreams, PinnedMemoryIsUsedAsItIsAndInTheStreamsOrder) {
  Session session(negation_.Load(CudaOnly()));
  for (const int64_t size : {int64_t{8}, kLarge}) {
    const Tensor x = Pinned(Filled(size, 0));
    const Tensor y = Pinned(Filled(size, 0));
    const Tensor source = OnGpu(Filled(size, 3));
    for (int run = 0; run < 2; ++run) session.RunInto({x}, {y});
    StartCounting();
    CopyTensor(source, x, stream_.get());
    session.Enqueue({x}, {y}, on_stream_);
    EXPECT_EQ(Counted(&Counters::synchronizations), 0);
    WaitForGpu(0, stream_.get());
    EXPECT_TRUE(IsFilled(y, -3));
  }
}

TEST_F(CudaStreams, TheHostWaitsBeforeItReadsPinnedMemory) {
  ModelCase reshape;
  const std::string data = reshape.Input("x");
  reshape.Output(reshape.Add("Reshape", {data, reshape.Input("shape")}));
  const Tensor shape = Pinned(IntsTensor({2, 6}));
  const Tensor wanted = OnGpu(IntsTensor({3, 4}));
  Session session(reshape.Load(CudaOnly()));
  CopyTensor(wanted, shape, stream_.get());
  EXPECT_EQ(session.Run({Random({12}), shape}, on_stream_)[0].tensor().shape(), (Shape{3, 4}));

  for (const char* op_type : {"Det", "Unique"}) {
    ModelCase model;
    model.Output(model.Add(op_type, {model.Input("x")}));
    Session on_host(model.Load({.device = Device::kCuda, .on_warning = [](std::string_view) {}}));
    const Tensor x = Pinned(Random({3, 3}));
    const Tensor source = OnGpu(Random({3, 3}, 1));
    CopyTensor(source, x, stream_.get());
    EXPECT_EQ(Mismatch(on_host.Run({x}, on_stream_)[0], Reference(model, {Random({3, 3}, 1)})[0], 1e-5), "");
  }
}

TEST_F(CudaStreams, ADeadResultIsNotOverwrittenWhileTheCallerReadsIt) {
  Session session(negation_.Load(CudaOnly()));
  const Tensor copy = Pinned(Filled(8, 0));
  for (const RunOptions& options :
       {RunOptions{.results = Device::kCuda}, {.stream = stream_.get(), .results = Device::kCuda}}) {
    for (const float value : {1.0F, 2.0F}) {
      CopyTensor(session.Run({Filled(8, value)}, options)[0].tensor(), copy, stream_.get());
      session.Run({Filled(8, 9)}, options);
      WaitForGpu(0, stream_.get());
      EXPECT_TRUE(IsFilled(copy, -value));
    }
  }
}

TEST_F(CudaStreams, ADeadResultIsNotOverwrittenByARunOnAnotherStream) {
  const std::shared_ptr<void> other = MakeStream(0);
  const std::vector<std::pair<std::optional<void*>, void*>> streams = {
      {stream_.get(), other.get()}, {std::nullopt, other.get()}, {cudaStreamPerThread, cudaStreamPerThread}};
  for (const auto& [first, second] : streams) {
    Session session(negation_.Load(CudaOnly()));
    const Tensor copy = Pinned(Filled(8, 0));
    void* const reader = first.value_or(stream_.get());
    CopyTensor(session.Run({Filled(8, 1)}, {.stream = first, .results = Device::kCuda})[0].tensor(), copy, reader);
    const RunOptions later{.stream = second, .results = Device::kCuda};
    std::thread([&] { session.Run({Filled(8, 9)}, later); }).join();
    WaitForGpu(0, reader);
    EXPECT_TRUE(IsFilled(copy, -1));
  }
}

TEST_F(CudaStreams, ADeadResultIsNotOverwrittenThroughAHandleThatIsGivenOutAgain) {
  Session session(negation_.Load(CudaOnly()));
  const Tensor copy = Pinned(Filled(8, 0));
  void* const handle = stream_.get();
  const RunOptions options{.stream = handle, .results = Device::kCuda};
  CopyTensor(session.Run({Filled(8, 1)}, options)[0].tensor(), copy, handle);
  stream_ = nullptr;
  stream_ = MakeStream(0);
  ASSERT_EQ(stream_.get(), handle);
  session.Run({Filled(8, 9)}, options);
  WaitForGpu(0);
  EXPECT_TRUE(IsFilled(copy, -1));
}

TEST_F(CudaStreams, DeadResultsServeTheirOwnStreamsAndDoNotPileUp) {
  constexpr int64_t kBytes = 4 * kLarge;
  const Tensor x = OnGpu(Filled(kLarge, 1));
  std::vector<std::shared_ptr<void>> streams(20);
  std::ranges::generate(streams, [] { return MakeStream(0); });
  const auto run = [&](Session& session, size_t stream) {
    session.Run({x}, {.stream = streams[stream].get(), .results = Device::kCuda});
  };
  Session session(negation_.Load(CudaOnly()));
  for (size_t turn = 0; turn < 24; ++turn) {
    if (turn == 4) StartCounting();
    run(session, turn % 2);
  }
  EXPECT_EQ(Counted(&Counters::device_synchronizations), 0);
  EXPECT_EQ(Counted(&Counters::allocated_bytes), 0);

  ModelOptions options = CudaOnly();
  options.gpu_memory_limit = 2 * kBytes;
  Session limited(negation_.Load(options));
  for (size_t stream = 0; stream < streams.size(); ++stream) {
    run(session, stream);
    run(limited, stream);
    EXPECT_LE(Counted(&Counters::allocated_bytes), 10 * kBytes);
  }
}

TEST_F(CudaStreams, AStreamOrTensorOfAnotherCardIsAnError) {
  settings().devices = 2;
  ModelOptions options = CudaOnly();
  options.device_id = 1;
  Session session(negation_.Load(options));
  const Tensor x = OnGpu(Filled(8, 1), 1);
  const Tensor y = session.Run({x}, {.stream = cudaStreamPerThread, .results = Device::kCuda})[0].tensor();
  EXPECT_EQ(PlaceOf(y.data()).device_id, 1);
  EXPECT_EQ(CurrentGpu(), 0);
  const Tensor elsewhere = OnGpu(y, 0);
  EXPECT_TRUE(IsFilled(OnHost(elsewhere), -1));
  ExpectThrows([&] { session.Run({elsewhere}); }, "the input \"x\" lies on GPU 0, but the model was loaded for GPU 1");
  ExpectThrows([&] { session.RunInto({x}, {elsewhere}); }, "lies on GPU 0");
  ExpectThrows([&] { session.Run({x}, on_stream_); }, "the stream that was given is not one of GPU 1");
}

TEST_F(CudaStreams, AStreamThatIsBeingCapturedIsRefused) {
  Session session(negation_.Load(CudaOnly()));
  emulator::PretendCapture(static_cast<cudaStream_t>(stream_.get()), true);
  ExpectThrows([&] { session.Run({Filled(8, 1)}, on_stream_); }, "being captured", ErrorKind::kUnsupported);
  emulator::PretendCapture(static_cast<cudaStream_t>(stream_.get()), false);
  EXPECT_TRUE(IsFilled(session.Run({Filled(8, 1)}, on_stream_)[0].tensor(), -1));
}

TEST_F(CudaStreams, ACaptureOfAnotherStreamIsNotDisturbed) {
  const std::shared_ptr<void> captured = MakeStream(0);
  StartCounting();
  emulator::PretendCapture(static_cast<cudaStream_t>(captured.get()), true);
  EXPECT_NO_THROW({
    Session session(negation_.Load(CudaOnly()));
    for (int run = 0; run < 3; ++run)
      EXPECT_TRUE(IsFilled(session.Run({Filled(8 * kLarge, 1)}, on_stream_)[0].tensor(), -1));
    AllocateOnGpu(DType::kFloat32, {8}, 0);
  });
  EXPECT_EQ(Counted(&Counters::allocated_bytes), 0);
  void* refused = nullptr;
  EXPECT_EQ(cudaMalloc(&refused, 1), cudaErrorStreamCaptureUnsupported) << "the thread has its own mode back";
  cudaGetLastError();
  emulator::PretendCapture(static_cast<cudaStream_t>(captured.get()), false);
}

TEST_F(CudaStreams, OneGraphFollowsChangingAddresses) {
  Session session(chain_.Load(CudaOnly()));
  std::vector<Tensor> xs, ys;
  for (int run = 0; run < 5; ++run) {
    xs.push_back(OnGpu(Random({5, 8}, run)));
    ys.push_back(OnGpu(Random({5, 8})));
  }
  for (int run = 0; run < 3; ++run) session.RunInto({xs[0]}, {ys[0]});
  StartCounting();
  session.Enqueue({xs[0]}, {ys[0]}, on_stream_);
  // Two events with their waits, the question whether the stream is captured, the graph, and which card is current.
  EXPECT_LE(Counted(&Counters::runtime_calls), 10);
  for (int run = 1; run < 5; ++run) session.Enqueue({xs[run]}, {ys[run]}, on_stream_);
  EXPECT_EQ(Counted(&Counters::synchronizations), 0);
  session.Synchronize();
  EXPECT_EQ(Counted(&Counters::graph_launches), 5);
  EXPECT_EQ(Counted(&Counters::graph_updates), 4 * 2);
  for (const auto count :
       {&Counters::plain_launches, &Counters::graphs_instantiated, &Counters::uploads, &Counters::downloads,
        &Counters::bytes_copied_on_device, &Counters::device_synchronizations}) {
    EXPECT_EQ(Counted(count), 0);
  }
  for (int run = 0; run < 5; ++run)
    EXPECT_EQ(Mismatch(OnHost(ys[run]), Reference(chain_, {Random({5, 8}, run)})[0], 1e-5), "");
}

TEST_F(CudaStreams, OneGraphServesSizesThatComeOnce) {
  ModelCase model;
  const std::string sums = model.Add("CumSum", {model.Input("x"), model.Constant(ScalarTensor(DType::kInt64, 1))});
  model.Output(model.Add("Add", {model.Add("Softmax", {sums}), model.Input("late")}));
  Session session(model.Load(CudaOnly()));
  for (int64_t rows = 3; rows < 30; ++rows) {
    if (rows == 6) StartCounting();
    const std::vector<NamedValue> inputs = {Random({rows, 8}), Random({rows, 8}, 1)};
    EXPECT_EQ(Mismatch(session.Run(inputs)[0], Reference(model, inputs)[0], 1e-5), "");
  }
  EXPECT_EQ(Counted(&Counters::graph_launches), 24);
  EXPECT_EQ(Counted(&Counters::graphs_instantiated), 0);
  EXPECT_EQ(Counted(&Counters::plain_launches), 0);
}

TEST_F(CudaStreams, ABoundCacheIsInOneGraphForEveryLength) {
  constexpr int64_t kDepth = 16;
  Session session(CachedAttentionModel(2, 1, false, CudaOnly()));
  Session reference(CachedAttentionModel(2, 1, false, {.optimize = false}));
  const Tensor keys = Random({1, 1, 64, kDepth}, 1), values = Random({1, 1, 64, kDepth}, 2);
  const Tensor device_keys = OnGpu(keys), device_values = OnGpu(values);
  const Tensor got(DType::kFloat32, {1, 1, 2 * kDepth}), want = got.Clone();
  constexpr int kFirstCounted = 6, kTokens = 30;
  for (int32_t length = 1; length <= kTokens; ++length) {
    if (length == kFirstCounted) StartCounting();
    const auto inputs = [&](const Tensor& past_keys, const Tensor& past_values) -> std::vector<NamedValue> {
      return {Random({1, 1, 2 * kDepth}, length),
              Random({1, 1, kDepth}, 100 + length),
              Random({1, 1, kDepth}, 200 + length),
              past_keys,
              past_values,
              Tensor::From<int32_t>({1}, {length - 1}),
              Tensor::From<int32_t>({1}, {length})};
    };
    session.RunInto(inputs(device_keys, device_values), {got, device_keys, device_values}, on_stream_);
    reference.RunInto(inputs(keys, values), {want, keys, values});
    EXPECT_EQ(Mismatch(got, want, 1e-4), "") << length;
  }
  constexpr int kCounted = kTokens - kFirstCounted + 1;
  EXPECT_EQ(Counted(&Counters::graph_launches), kCounted);
  EXPECT_EQ(Counted(&Counters::graphs_instantiated) + Counted(&Counters::plain_launches), 0);
  EXPECT_LT(Counted(&Counters::uploaded_bytes) + Counted(&Counters::downloaded_bytes), kCounted * keys.byte_size() / 8);
  EXPECT_EQ(Counted(&Counters::bytes_copied_on_device), 0);
}

TEST_F(CudaStreams, UnalignedDataAndResultsStayOnTheCard) {
  Session session(chain_.Load(CudaOnly()));
  const auto shifted = [](const Tensor& flat) {
    return Tensor::Borrow(flat.dtype(), {5, 8}, static_cast<const float*>(flat.data()) + 1, flat.device(),
                          flat.owner());
  };
  const Tensor flat = Random({41});
  const Tensor x = shifted(OnGpu(flat));
  const Tensor y = shifted(OnGpu(flat));
  StartCounting();
  for (int run = 0; run < 4; ++run) session.Enqueue({x}, {y}, on_stream_);
  const Tensor left = session.Run({x}, {.results = Device::kCuda})[0].tensor();
  EXPECT_EQ(Counted(&Counters::uploads) + Counted(&Counters::downloads), 0);
  for (const Tensor& got : {y, left}) EXPECT_EQ(Mismatch(OnHost(got), Reference(chain_, {shifted(flat)})[0], 1e-5), "");
}

TEST_F(CudaStreams, ALoopIsQueuedWholeUnlessItMayBeCancelled) {
  ModelCase body;
  body.Input("round");
  body.Output(body.Add("Identity", {body.Input("go")})).Output(body.Add("Neg", {body.Input("state")}));
  ModelCase model;
  const std::string rounds = model.Constant(ScalarTensor(DType::kInt64, 101));
  Session session(
      model.Output(model.Add("Loop", {rounds, "", model.Input("x")}, {}, {{"body", &body}})).Load(CudaOnly()));
  const Tensor x = OnGpu(Filled(8, 1));
  const Tensor y = OnGpu(Filled(8, 0));
  for (int run = 0; run < 2; ++run) session.RunInto({x}, {y});
  StartCounting();
  session.Enqueue({x}, {y}, on_stream_);
  EXPECT_EQ(Counted(&Counters::synchronizations), 0);
  EXPECT_TRUE(IsFilled(OnHost(y, stream_.get()), -1));

  StartCounting();
  const RunOptions impatient{.cancelled = [&] { return Counted(&Counters::kernels) > 0; }};
  ExpectThrows([&] { session.RunInto({x}, {y}, impatient); }, "cancelled", ErrorKind::kCancelled);
  EXPECT_LE(Counted(&Counters::kernels), 8);
}

// Notes what has been copied when each kernel runs.
class CudaOverlap : public CudaStreams {
 protected:
  void Watch(bool run_ahead) {
    StartCounting();
    settings().streams_run_ahead = run_ahead ? 1 : 0;
    settings().microseconds_of_launch = [this](unsigned, unsigned, int) {
      uploaded_.push_back(Counted(&Counters::uploaded_bytes) / (4 * kLarge));
      downloaded_.push_back(Counted(&Counters::downloaded_bytes) / (4 * kLarge));
      return 1e6;
    };
  }

  // How many large tensors had been copied when each kernel ran.
  Ints uploaded_;
  Ints downloaded_;
};

TEST_F(CudaOverlap, AKernelWaitsOnlyForItsOwnInputAndADownloadForItsOwnValue) {
  ModelCase model;
  const std::string first = model.Add("Neg", {model.Input("x")});
  model.Output(first).Output(model.Add("ReduceMax", {model.Input("late")}));
  Session session(model.Load(CudaOnly()));
  const std::vector<NamedValue> inputs = {Filled(kLarge, 1), Filled(kLarge, 2)};
  session.Run(inputs);
  Watch(false);
  const std::vector<Value> results = session.Run(inputs);
  EXPECT_TRUE(IsFilled(results[0].tensor(), -1) && IsFilled(results[1].tensor(), 2));
  EXPECT_EQ(uploaded_.front(), 1);
  EXPECT_EQ(uploaded_.back(), 2);
  EXPECT_EQ(downloaded_.back(), 1);
}

// Four runs on pinned memory that are enqueued at once, each with a large result.
class Pipeline {
 public:
  explicit Pipeline(int64_t input_size) : session_(Load()) {
    for (const float value : {1.0F, 2.0F, 3.0F, 4.0F})
      runs_.push_back({value, Pinned(Filled(input_size, value)), Pinned(Filled(kLarge, 0))});
    EXPECT_TRUE(IsRight());
  }

  bool IsRight() {
    for (const Run& run : runs_) {
      CopyTensor(Filled(kLarge, 0), run.y);
      session_.Enqueue({run.x}, {run.y});
    }
    session_.Synchronize();
    return std::ranges::all_of(runs_, [](const Run& run) { return IsFilled(run.y, run.value + 1); });
  }

  // The session's streams, in the order in which each first waits or is waited for.
  std::vector<const void*> Streams() {
    std::vector<const void*> streams;
    settings().ignores_wait = [&](const void* waiting, const void* recorded_on) {
      for (const void* stream : {recorded_on, waiting}) {
        if (std::ranges::count(streams, stream) == 0) streams.push_back(stream);
      }
      return false;
    };
    EXPECT_TRUE(IsRight());
    settings().ignores_wait = nullptr;
    return streams;
  }

  bool IsWrongUnlessItWaits(const void* stream, bool run_ahead) {
    settings().streams_run_ahead = run_ahead ? 1 : 0;
    settings().ignores_wait = nullptr;
    EXPECT_TRUE(IsRight());
    settings().ignores_wait = [stream](const void* waiting, const void*) { return waiting == stream; };
    return !IsRight();
  }

 private:
  struct Run {
    float value;
    Tensor x, y;
  };

  static Model Load() {
    ModelCase model;
    return model.Output(model.Add("Add", {model.Input("x"), model.Constant(Filled(kLarge, 1))})).Load(CudaOnly());
  }

  Session session_;
  std::vector<Run> runs_;
};

TEST_F(CudaOverlap, EnqueuedRunsOverlapWithEachOthersCopies) {
  Pipeline pipeline(kLarge);
  Watch(true);
  EXPECT_TRUE(pipeline.IsRight());
  EXPECT_EQ(uploaded_.front(), 2);  // The next run's input is there, and the one after that waits for room.
  EXPECT_EQ(downloaded_[1], 0);     // The second run does not wait for the first one's result to leave.
  EXPECT_EQ(Counted(&Counters::device_synchronizations), 0);
}

TEST_F(CudaOverlap, EachStreamNeedsItsWaits) {
  Pipeline pipeline(kLarge);
  const std::vector<const void*> streams = pipeline.Streams();
  ASSERT_EQ(streams.size(), 3);
  EXPECT_TRUE(pipeline.IsWrongUnlessItWaits(streams[0], true)) << "an upload, for the area's earlier readers";
  EXPECT_TRUE(pipeline.IsWrongUnlessItWaits(streams[1], false)) << "a kernel, for its upload";
  EXPECT_TRUE(pipeline.IsWrongUnlessItWaits(streams[2], false)) << "a download, for its kernel";

  Pipeline from_scalars(1);
  EXPECT_TRUE(from_scalars.IsWrongUnlessItWaits(from_scalars.Streams()[0], true))
      << "a kernel, for an earlier download";
}

}  // namespace
}  // namespace ortlite::testing
