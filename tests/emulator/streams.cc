// Streams and events. A stream's work is done only when the host waits for it, or for work that follows it, so that a
// missing wait leaves stale data.
#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "tests/emulator/calls.h"
#include "tests/emulator/machine.h"

namespace ortlite::emulator {
namespace {

struct Timeline;

// The first `count` pieces of a stream's work.
struct Mark {
  std::shared_ptr<Timeline> timeline;
  int64_t count = 0;

  bool reached() const;
};

struct Work {
  Mark after;
  std::function<void()> run;
};

// It outlives its stream for as long as work is left.
struct Timeline {
  int device = 0;
  bool blocking = true;  // Whether it and the legacy default stream wait for each other.
  unsigned long long id = 0;
  bool capturing = false;
  int64_t done = 0;
  std::deque<Work> work;
};

bool Mark::reached() const { return timeline == nullptr || timeline->done >= count; }

}  // namespace
}  // namespace ortlite::emulator

struct CUstream_st {
  std::shared_ptr<ortlite::emulator::Timeline> timeline;
};

struct CUevent_st {
  int device = 0;
  bool timed = true;
  cudaStream_t stream = nullptr;
  ortlite::emulator::Mark mark;

  // The card's clock, once the stream's work has come so far. Shared with that work, which may outlive the event.
  std::shared_ptr<std::optional<double>> microseconds;
};

namespace ortlite::emulator {
namespace {

using TimelinesByCard = std::map<int, std::shared_ptr<Timeline>>;

struct Streams {
  std::list<std::shared_ptr<Timeline>> timelines;
  std::set<cudaStream_t> created;
  std::vector<cudaStream_t> destroyed;  // Their handles are given out again, as CUDA's are.
  TimelinesByCard legacy;
  unsigned long long last_id = 0;
};

Streams& streams() {
  static auto* instance = new Streams;
  return *instance;
}

std::shared_ptr<Timeline> NewTimeline(bool blocking) {
  streams().timelines.remove_if(
      [](const auto& timeline) { return timeline.use_count() == 1 && timeline->work.empty(); });
  return streams().timelines.emplace_back(
      std::make_shared<Timeline>(Timeline{CurrentCard(), blocking, ++streams().last_id}));
}

bool IsLegacy(cudaStream_t stream) { return stream == nullptr || stream == cudaStreamLegacy; }

std::shared_ptr<Timeline> TimelineOf(cudaStream_t stream) {
  if (IsLegacy(stream) || stream == cudaStreamPerThread) {
    thread_local TimelinesByCard per_thread;
    std::shared_ptr<Timeline>& timeline = (IsLegacy(stream) ? streams().legacy : per_thread)[CurrentCard()];
    if (timeline == nullptr) timeline = NewTimeline(true);
    return timeline;
  }
  if (!streams().created.contains(stream)) Fault("a stream was used after its destruction");
  return stream->timeline;
}

Mark EndOf(const std::shared_ptr<Timeline>& timeline) {
  return {timeline, timeline->done + std::ssize(timeline->work)};
}

// Gives the end of the stream's work.
Mark Append(cudaStream_t stream, Work work) {
  if (cuda::launch_collector != nullptr) Fault("a step did something other than a launch, which its graph would lack");
  const std::shared_ptr<Timeline> timeline = TimelineOf(stream);
  if (timeline->capturing) Fault("work was added to a stream that the application is capturing");
  const std::shared_ptr<Timeline> legacy = TimelineOf(cudaStreamLegacy);
  for (const std::shared_ptr<Timeline>& other : streams().timelines) {
    const bool meet = other != timeline && other->device == timeline->device && other->blocking && timeline->blocking &&
                      (other == legacy || timeline == legacy);
    if (meet && !other->work.empty()) timeline->work.push_back({EndOf(other)});
  }
  timeline->work.push_back(std::move(work));
  return EndOf(timeline);
}

// Whether there was work that waits for nothing.
bool Step(Timeline& timeline) {
  if (timeline.work.empty() || !timeline.work.front().after.reached()) return false;
  if (timeline.work.front().run) timeline.work.front().run();
  timeline.work.pop_front();
  ++timeline.done;
  return true;
}

void RunAheadOf(const Timeline& awaited) {
  for (bool moved = true; std::exchange(moved, false);) {
    for (const std::shared_ptr<Timeline>& other : streams().timelines) {
      while (other.get() != &awaited && Step(*other)) moved = true;
    }
  }
}

void Reach(const Mark& mark) {
  while (!mark.reached()) {
    if (settings().streams_run_ahead) RunAheadOf(*mark.timeline);
    if (!Step(*mark.timeline)) Reach(Mark(mark.timeline->work.front().after));
  }
}

void Await(const Mark& mark) {
  Reach(mark);
  runtime().memory.Close();
}

bool IsAnyCaptured() {
  return std::ranges::any_of(streams().timelines, [](const std::shared_ptr<Timeline>& timeline) {
    return timeline->device == CurrentCard() && timeline->capturing;
  });
}

constexpr int kRelaxedMode = 2;
thread_local int capture_mode = 0;

}  // namespace

cudaError_t UnsafeCall(const std::function<cudaError_t()>& body) {
  return Call(
      [&] { return capture_mode != kRelaxedMode && IsAnyCaptured() ? cudaErrorStreamCaptureUnsupported : body(); });
}

int ExchangeCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}

int GetStreamId(cudaStream_t stream, unsigned long long* id) {
  const std::lock_guard lock(runtime().mutex);
  if (TimelineOf(stream)->capturing) Fault("a stream was asked for its number while the application captures it");
  *id = TimelineOf(stream)->id;
  return 0;
}

cudaError_t AddWork(cudaStream_t stream, std::function<void()> work) {
  Append(stream, {{}, std::move(work)});
  return cudaSuccess;
}

int CardOf(cudaStream_t stream) { return TimelineOf(stream)->device; }

void FinishAllWork() {
  for (const std::shared_ptr<Timeline>& timeline : streams().timelines) {
    if (timeline->device == CurrentCard() && !timeline->work.empty()) Await(EndOf(timeline));
  }
  ++counters().device_synchronizations;
}

}  // namespace ortlite::emulator

using namespace ortlite::emulator;  // NOLINT(google-build-using-namespace): CUDA's names are global.

cudaError_t cudaDeviceSynchronize() {
  return Call([&] {
    if (IsAnyCaptured()) return cudaErrorStreamCaptureUnsupported;
    FinishAllWork();
    ++counters().synchronizations;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Call([&] {
    if (flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
    if (streams().destroyed.empty()) streams().destroyed.push_back(new CUstream_st);
    *stream = streams().destroyed.back();
    streams().destroyed.pop_back();
    (*stream)->timeline = NewTimeline(flags != cudaStreamNonBlocking);
    streams().created.insert(*stream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call([&] {
    if (streams().created.erase(stream) == 0) return cudaErrorInvalidResourceHandle;
    stream->timeline = nullptr;
    streams().destroyed.push_back(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return UnsafeCall([&] {
    Await(Append(stream, {}));
    ++counters().synchronizations;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Call([&] {
    if (flags != 0) return cudaErrorInvalidValue;
    if (!settings().ignores_wait || !settings().ignores_wait(stream, event->stream)) Append(stream, {event->mark});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return Call([&] {
    *status = TimelineOf(stream)->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

void ortlite::emulator::PretendCapture(cudaStream_t stream, bool capturing) {
  const std::lock_guard lock(runtime().mutex);
  TimelineOf(stream)->capturing = capturing;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Call([&] {
    if (flags != cudaEventDefault && flags != cudaEventDisableTiming) return cudaErrorInvalidValue;
    *event = new CUevent_st{CurrentCard(), flags == cudaEventDefault};
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call([&] {
    delete event;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&] {
    if (CardOf(stream) != event->device) return cudaErrorInvalidResourceHandle;
    event->stream = stream;
    event->microseconds = std::make_shared<std::optional<double>>();
    event->mark = Append(stream, {{}, [time = event->microseconds] { *time = runtime().microseconds; }});
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return UnsafeCall([&] { return event->mark.reached() ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return UnsafeCall([&] {
    if (event->mark.reached()) return cudaSuccess;
    Await(event->mark);
    ++counters().synchronizations;
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Call([&] {
    if (!start->timed || !end->timed || start->microseconds == nullptr || end->microseconds == nullptr)
      return cudaErrorInvalidResourceHandle;
    const std::optional<double> from = *start->microseconds, to = *end->microseconds;
    if (!from || !to) return cudaErrorNotReady;
    *milliseconds = static_cast<float>((*to - *from) / 1000);
    return cudaSuccess;
  });
}
