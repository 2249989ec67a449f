#include "runtime/places.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cuda/entry.h"
#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "runtime/plan/steps.h"

namespace ortlite {

bool IsUsableInPlace(const Tensor& tensor) {
  const auto address = reinterpret_cast<uintptr_t>(tensor.data());
  if (tensor.device() == Device::kCpu) return address % std::clamp(BitWidth(tensor.dtype()) / 8, 1, 8) == 0;
  // The device's kernels take the start of a buffer to be aligned as in an arena.
  return tensor.size() > 0 && IsPlain(tensor.dtype()) && address % kAlignment == 0;
}

void Places::StartRun(PlanningContext& context, Sharing sharing) {
  context_ = &context;
  if (queue_ == nullptr) queue_ = device().OpenQueue();
  if (queue_ == nullptr) return;
  LentResults::Stream stream;
  if (sharing.stream) stream = static_cast<const SharedDeviceBackend&>(device()).IdOf(*sharing.stream);
  LentResults::Blocks returned = lent_.StartRun(stream);
  if (lent_.has_stranded()) FreeIdleOnDevice();
  sharing.device_memory = sharing.device_memory || !returned.empty();
  try {
    queue_->Begin(sharing);
  } catch (...) {
    returned.clear();
    FreeIdleOnDevice();
    throw;
  }
}

void Places::FinishRun(bool waits) {
  if (queue_ != nullptr) waits ? queue_->Finish() : queue_->Detach();
  host_pool_.FinishRun();
  if (device().device() != Device::kCpu) device_pool_.FinishRun();
}

void Places::ReleaseIdle() {
  host_pool_.Release();
  FreeIdleOnDevice();
}

// The caller's kernels may still read that memory, but freeing it waits for them.
void Places::FreeIdleOnDevice() {
  lent_.TakeReturned();
  device_pool_.Release();
}

std::shared_ptr<void> Places::AllocateBytes(int64_t bytes, Device place) {
  if (place == Device::kCpu) return host_pool_.Allocate(bytes, [](int64_t size) { return AllocateHost(size); });
  const auto allocate = [&](int64_t size) { return device().Allocate(size); };
  try {
    return device_pool_.Allocate(bytes, allocate);
  } catch (const Error&) {
    FreeIdleOnDevice();  // The pool does not know the dead results of other streams.
    return device_pool_.Allocate(bytes, allocate);
  }
}

Tensor Places::Allocate(const TensorType& type, Device place) {
  if (place == Device::kCpu && !IsPlain(type.dtype)) return UninitializedTensor(type.dtype, type.shape);
  std::shared_ptr<void> memory = AllocateBytes(ByteCount(type.dtype, ElementCount(type.shape)), place);
  const void* data = memory.get();
  return Tensor::Borrow(type.dtype, type.shape, data, place, std::move(memory));
}

Tensor Places::CopyIn(const Tensor& tensor, Device place) {
  Tensor copy = Allocate(TypeOf(tensor), place);
  Copy(tensor, copy);
  if (place == Device::kCpu && queue_ != nullptr) queue_->Deliver();
  return copy;
}

Tensor Places::MovedTo(const Tensor& tensor, Device place) {
  return tensor.device() == place ? tensor : CopyIn(tensor, place);
}

std::optional<Value> Places::StandInFor(const Value& input) {
  if (input.kind() == ValueKind::kNone) return std::nullopt;
  if (input.kind() == ValueKind::kTensor) {
    const Tensor& tensor = input.tensor();
    if (IsUsableInPlace(tensor)) return std::nullopt;
    return CopyIn(tensor, tensor.size() > 0 && IsPlain(tensor.dtype()) ? tensor.device() : Device::kCpu);
  }
  const auto usable = [](const Tensor& tensor) { return tensor.device() == Device::kCpu && IsUsableInPlace(tensor); };
  if (std::ranges::all_of(TensorsOf(input), usable)) return std::nullopt;
  std::vector<Tensor> tensors;
  for (const Tensor& tensor : TensorsOf(input))
    tensors.push_back(usable(tensor) ? tensor : CopyIn(tensor, Device::kCpu));
  return ValueOf(input.kind(), input.dtype(), std::move(tensors));
}

Value Places::LeaveOnDevice(Value result) {
  if (result.kind() == ValueKind::kNone || HoldsMaps(result.kind()) || result.dtype() == DType::kString) return result;
  const auto leave = [&](const Tensor& tensor) {
    const bool its_own = tensor.device() != Device::kCpu && tensor.owner().use_count() == 1;
    return its_own ? lent_.Lend(tensor) : lent_.Lend(CopyIn(tensor, Device::kCuda));
  };
  if (result.kind() == ValueKind::kTensor) return leave(result.tensor());
  std::vector<Tensor> tensors;
  for (const Tensor& tensor : result.sequence()) tensors.push_back(leave(tensor));
  return {result.dtype(), std::move(tensors)};
}

void Places::Copy(const Tensor& from, Tensor& to) {
  if (from.size() == 0) return;
  if (from.device() == Device::kCpu && to.device() == Device::kCpu) {
    AwaitHostMemory();
    return CopyElements(from, 0, to, 0, from.size());
  }
  if (from.device() == to.device()) {
    if (queue_ != nullptr) return queue_->Copy(from.data(), from.byte_size(), to.data());
    return CopyStrided({from.size()}, from, {0, {1}}, to, {0, {1}});
  }
  const bool upload = from.device() == Device::kCpu;
  const auto start = monitor_.StartStep();
  Transfer(device(), queue(), upload, from.data(), from.byte_size(), to.data());
  if (!monitor_.profiles()) return;
  if (queue_ != nullptr) queue_->Finish();
  monitor_.Record({upload ? "upload" : "download", {}, {}, from.shape(), 0, 0, 0, 2 * from.byte_size()}, {}, start);
}

void Places::CopyStrided(const Shape& shape, const Tensor& from, const Layout& from_layout, Tensor& to,
                         const Layout& to_layout) {
  if (from.device() == Device::kCpu) return ortlite::CopyStrided(shape, from, from_layout, to, to_layout);
  static const OpPointer copy = std::make_shared<CopyOp>();
  const auto operand = [&](const Layout& layout) {
    return Operand{.tensor = Placeholder(from.dtype(), shape),
                   .strides = layout.strides,
                   .storage = from.dtype(),
                   .offset = layout.offset};
  };
  const Operands operands{{operand(from_layout)}, {operand(to_layout)}};
  const std::optional<Offer> offer = device().Consider(copy, operands);
  if (!offer) Unsupported("a backend cannot copy {}", ToString(TypeOf(from)));
  const void* input = static_cast<const std::byte*>(from.data()) + ByteCount(from.dtype(), from_layout.offset);
  void* output = static_cast<std::byte*>(to.data()) + ByteCount(to.dtype(), to_layout.offset);
  offer->prepare(operands, context_->weights)->Run({&input, &output, nullptr, nullptr, 0, run_, queue()});
}

}  // namespace ortlite
