#include "backends/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels/epilogue.h"
#include "backends/cuda/recording.h"
#include "core/error.h"

namespace ortlite::cuda {

std::string Describe(const Fault& fault) {
  if (fault.kind == Fault::kDivision) return fmt::format("integer division by zero: {} / 0", fault.value);
  if (fault.kind == Fault::kIndex) {
    return fmt::format("index {} is out of range for axis {} of size {}", fault.value, fault.axis, fault.size);
  }
  if (fault.kind == Fault::kLength) {
    return fmt::format("the input of valid lengths holds {}, but must lie between {} and {}", fault.value, fault.axis,
                       fault.size);
  }
  if (fault.kind == Fault::kPosition)
    return fmt::format("the position {} is outside cos_cache, which has {} rows", fault.value, fault.size);
  if (fault.kind == Fault::kRegion) {
    return fault.axis == 0
               ? fmt::format("a region names image {} of a batch of {}", fault.value, fault.size)
               : fmt::format("region {} is not finite, or needs over {} samples across a bin", fault.value, fault.size);
  }
  const auto type = static_cast<DType>(fault.size);
  return fmt::format("a value of magnitude {:g} overflows {}; choose --precision {}",
                     std::bit_cast<float>(static_cast<uint32_t>(fault.value)), Name(type),
                     type == DType::kFloat16 ? "bf16 or fp32" : "fp32");
}

Queue::Queue(int device)
    : device_(device),
      arrivals_(AllocateDevice(kMostSplitTiles * sizeof(int))),
      fault_(AllocateDevice(sizeof(Fault))),
      fault_copy_(AllocatePinnedBytes(sizeof(Fault))) {
  *static_cast<Fault*>(fault_copy_.get()) = {};
  Check(cudaMemsetAsync(arrivals_.get(), 0, kMostSplitTiles * sizeof(int), stream()), "clear the GPU's memory");
  Check(cudaMemsetAsync(fault_.get(), 0, sizeof(Fault), stream()), "clear the GPU's memory");
}

void Queue::Begin(const Sharing& sharing) {
  const OnDevice scope(device_);
  sharing_ = sharing;
  downloaded_aside_ = false;
  pinned_in_use_ = sharing.pinned_memory && (sharing.stream || main_.busy());
  if (!main_.busy()) {
    area_ = 0;
    for (TransitArea& area : areas_) area.in_use = false;
  }
  if (sharing.stream) {
    FollowCaller(static_cast<cudaStream_t>(*sharing.stream));
  } else if (sharing.device_memory) {
    Check(cudaDeviceSynchronize(), "wait for the work on a tensor in the GPU's memory");
  }
  // The card may be writing this copy now, so it only tells whether a wait would find something.
  if (static_cast<const volatile Fault*>(fault_copy_.get())->kind != Fault::kNone) Finish();
}

// The lanes do not block, so only events order them with the legacy default stream too.
void Queue::FollowCaller(cudaStream_t stream) {
  RecordOnGivenStream(callers_work_.get(), stream);
  main_.Follow(callers_work_.get());
}

void Queue::FetchFault() {
  if (!watches_faults_) return;
  Check(cudaMemcpyAsync(fault_copy_.get(), fault_.get(), sizeof(Fault), cudaMemcpyDeviceToHost, stream()),
        "copy from the GPU");
}

void Queue::Finish() {
  const OnDevice scope(device_);
  if (main_.busy()) FetchFault();
  for (Lane* lane : {&downloads_, &main_, &uploads_}) lane->Finish();
  downloaded_aside_ = pinned_in_use_ = false;
  pinned_writes_.clear();
  const Fault fault = std::exchange(*static_cast<Fault*>(fault_copy_.get()), {});
  if (fault.kind == Fault::kNone) return;
  Check(cudaMemsetAsync(fault_.get(), 0, sizeof(Fault), stream()), "clear the GPU's memory");
  throw KernelFault(thrown_.emplace(static_cast<const Kernel*>(fault.kernel), Describe(fault)));
}

void Queue::Detach() {
  Deliver();
  if (!main_.busy()) return;
  const OnDevice scope(device_);
  FetchFault();
  if (!sharing_.stream) return;
  // Every upload has been waited for by the main lane.
  const auto caller = static_cast<cudaStream_t>(*sharing_.stream);
  Check(cudaStreamWaitEvent(caller, main_.Mark(), 0), "order its work");
  if (downloaded_aside_) Check(cudaStreamWaitEvent(caller, downloads_.Mark(), 0), "order its work");
}

std::optional<KernelFault> Queue::Abandon() {
  main_.DropDeliveries();
  downloads_.DropDeliveries();
  std::optional<KernelFault> first = std::exchange(thrown_, std::nullopt);
  try {
    Finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a fault is kept, and a lasting error comes again.
  }
  std::optional<KernelFault> found = std::exchange(thrown_, std::nullopt);
  return first ? first : found;
}

void Queue::Deliver() {
  if (main_.has_deliveries() || downloads_.has_deliveries()) Finish();
}

void Queue::Copy(const void* from, int64_t bytes, void* to) {
  const OnDevice scope(device_);
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()), "copy within the GPU");
}

bool Queue::TakePinned(Lane& lane, const void* host, int64_t bytes, bool writes) {
  const auto pageable = [&](int64_t offset) {
    return FindPlace(static_cast<const std::byte*>(host) + offset).kind == MemoryKind::kPageable;
  };
  if (!sharing_.pinned_memory || pageable(0) || pageable(bytes - 1)) return false;
  pinned_in_use_ = true;

  // The other two lanes come behind the caller's stream anyway.
  if (&lane == &uploads_ && sharing_.stream) lane.Follow(callers_work_.get());

  // One run's output may be the next one's input. A write needs no wait for earlier reads: it follows their readers.
  const auto begin = reinterpret_cast<uintptr_t>(host);
  const PinnedWrite range{begin, begin + static_cast<uintptr_t>(bytes), &lane};
  for (Lane* other : {&main_, &downloads_}) {
    const auto overlaps = [&](const PinnedWrite& write) {
      return write.lane == other && write.begin < range.end && range.begin < write.end;
    };
    if (other != &lane && std::ranges::any_of(pinned_writes_, overlaps)) lane.Follow(other->Mark());
  }
  if (!writes || std::ranges::count(pinned_writes_, range) > 0) return true;
  constexpr size_t kMostWrites = 1024;
  if (pinned_writes_.size() == kMostWrites) pinned_writes_ = {{0, UINTPTR_MAX, &main_}, {0, UINTPTR_MAX, &downloads_}};
  pinned_writes_.push_back(range);
  return true;
}

void Queue::UploadOn(Lane& lane, const void* host, int64_t bytes, void* device) {
  if (bytes == 0) return;
  const OnDevice scope(device_);
  if (TakePinned(lane, host, bytes, false))
    return Check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, lane.stream()), "copy to the GPU");
  lane.StageUpload(host, bytes, device);
}

void Queue::DownloadOn(Lane& lane, const void* device, int64_t bytes, void* host) {
  if (bytes == 0) return;
  const OnDevice scope(device_);
  if (TakePinned(lane, host, bytes, true))
    return Check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, lane.stream()), "copy from the GPU");
  lane.StageDownload(device, bytes, host);
}

int Queue::ClaimTransitArea() {
  if (!std::exchange(areas_[area_].in_use, true)) return area_;
  const OnDevice scope(device_);
  Check(cudaEventRecord(areas_[area_].computed.get(), main_.stream()), "order its work");
  Check(cudaEventRecord(areas_[area_].downloaded.get(), downloads_.stream()), "order its work");
  area_ = 1 - area_;
  TransitArea& area = areas_[area_];
  if (!std::exchange(area.in_use, true)) return area_;
  uploads_.Follow(area.computed.get());
  uploads_.Follow(area.downloaded.get());
  main_.Follow(area.downloaded.get());
  return area_;
}

void Queue::UploadAside(const void* host, int64_t bytes, void* device) {
  const OnDevice scope(device_);
  UploadOn(uploads_, host, bytes, device);
  main_.Follow(uploads_.Mark());
}

void Queue::DownloadAside(const void* device, int64_t bytes, void* host) {
  const OnDevice scope(device_);
  downloads_.Follow(main_.Mark());
  DownloadOn(downloads_, device, bytes, host);
  downloaded_aside_ = true;
}

std::unique_ptr<Recording> Queue::NewRecording() { return MakeRecording(device_, *this); }

void Queue::Tune(FunctionRef<void()> run_kernels) {
  // Shapes may come and go for as long as a session lives, and kernels keep their own choices.
  constexpr size_t kMostChoices = 4096;
  if (tuning_.choices.size() > kMostChoices) tuning_.choices.clear();
  tuning_.microseconds_left = Tuning::kBudgetMicroseconds;
  const std::unique_ptr<bool, void (*)(bool*)> scope(&tunes_, [](bool* tunes) { *tunes = false; });
  tunes_ = true;
  run_kernels();
}

double Queue::Time(FunctionRef<void()> send) {
  const OnDevice scope(device_);
  const Event start = MakeEvent(cudaEventDefault);
  const Event end = MakeEvent(cudaEventDefault);
  Check(cudaEventRecord(start.get(), stream()), "time a kernel");
  send();
  Check(cudaEventRecord(end.get(), stream()), "time a kernel");
  Check(cudaStreamSynchronize(stream()), "finish its work");
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "time a kernel");
  return 1000.0 * milliseconds;
}

}  // namespace ortlite::cuda
