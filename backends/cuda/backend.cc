#include <algorithm>
#include <utility>

#include "backends/cuda/driver.h"
#include "backends/cuda/entry.h"
#include "backends/cuda/gpus.h"
#include "backends/cuda/irregular.h"
#include "backends/cuda/offers.h"
#include "backends/cuda/precision.h"
#include "backends/cuda/quantized/offers.h"
#include "backends/cuda/summary.h"
#include "ops/fused/add_norm.h"

namespace ortlite {
namespace cuda {
namespace {

// One axis is left over for a kernel to split another.
bool FitsNest(const Operand& operand) {
  return std::ranges::count_if(operand.shape(), [](int64_t size) { return size > 1; }) < kMostAxes;
}

class KernelOnDevice final : public Kernel {
 public:
  KernelOnDevice(int device, std::shared_ptr<MemoryAccount> account, std::unique_ptr<Kernel> kernel)
      : device_(device), account_(std::move(account)), kernel_(std::move(kernel)) {
    info_ = kernel_->info();
  }

  void Run(const KernelContext& context) const override {
    const OnDevice scope(device_);
    const ChargeScope charge(account_);
    static_cast<Queue&>(*context.queue).set_kernel(this);
    kernel_->Run(context);
  }

 private:
  int device_;
  std::shared_ptr<MemoryAccount> account_;
  std::unique_ptr<Kernel> kernel_;
};

class CudaBackend final : public SharedDeviceBackend {
 public:
  CudaBackend(const GpuOptions& options, FunctionRef<void(std::string_view)> warn)
      : target_{Gpu(options.device_id), options.precision} {
    account_->limit = options.memory_limit;
    const Arithmetic wanted = ArithmeticOf(options.precision);
    if (const int capability = target_.gpu.capability(); capability < CapabilityFor(wanted)) {
      warn(fmt::format("tensor cores for {} need sm_{}, but the kernels run as sm_{}, and so multiply in float32",
                       Name(wanted), CapabilityFor(wanted), capability));
    }
  }

  std::optional<Offer> Consider(const OpPointer& op, const Operands& operands) const override {
    std::optional<Offer> offer = Choose(op, operands);
    if (!offer) return offer;
    offer->prepare = [device = target_.gpu.device(), account = account_, prepare = std::move(offer->prepare)](
                         const Operands& placed, WeightCache& cache) {
      const OnDevice scope(device);
      const ChargeScope charge(account);
      return std::make_unique<KernelOnDevice>(device, account, prepare(placed, cache));
    };
    return offer;
  }

  // Converting needs no tensor cores, so every card stores alike.
  DType StorageFor(DType declared) const override {
    if (target_.precision == Precision::kAuto) return declared;
    if (target_.precision == Precision::kFloat16) return DType::kFloat16;
    return target_.precision == Precision::kBfloat16 ? DType::kBfloat16 : DType::kFloat32;
  }

  Device device() const override { return Device::kCuda; }
  std::shared_ptr<void> Allocate(int64_t bytes) const override {
    const OnDevice scope(target_.gpu.device());
    const ChargeScope charge(account_);
    return AllocateDevice(bytes);
  }
  void Upload(const void* host, int64_t bytes, void* device) const override { target_.gpu.Upload(host, bytes, device); }
  void Download(const void* device, int64_t bytes, void* host) const override {
    target_.gpu.Download(device, bytes, host);
  }
  std::unique_ptr<DeviceQueue> OpenQueue() const override {
    const OnDevice scope(target_.gpu.device());
    const ChargeScope charge(account_);
    return std::make_unique<Queue>(target_.gpu.device());
  }

  int device_id() const override { return target_.gpu.device(); }
  MemoryPlace PlaceOf(const void* address) const override { return FindPlace(address); }

  uint64_t IdOf(void* stream) const override {
    const OnDevice scope(target_.gpu.device());
    // Every run with a stream starts here. The application's graph would keep addresses that a session is free to move.
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    Check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture), "use the stream that it was given");
    if (capture != cudaStreamCaptureStatusNone) Unsupported("a run cannot join a stream that is being captured");
    return StreamId(stream);
  }

 private:
  std::optional<Offer> Choose(const OpPointer& op, const Operands& operands) const {
    if (auto offer = OfferAttention(target_, *op, operands)) return offer;
    if (auto offer = OfferWeightProduct(target_, *op, operands)) return offer;
    if (auto offer = OfferQuantizedGather(target_, *op, operands)) return offer;
    if (auto offer = OfferIntegerProduct(target_, *op, operands)) return offer;
    if (auto offer = OfferQuantization(*op, operands)) return offer;
    if (std::ranges::all_of(operands.inputs, FitsNest) && std::ranges::all_of(operands.outputs, FitsNest)) {
      if (auto offer = OfferIrregular(target_.gpu, *op, operands)) return offer;
    }
    const bool one_result = operands.outputs.size() == 1 || dynamic_cast<const AddNormOp*>(op.get()) != nullptr;
    if (operands.inputs.empty() || !one_result) return std::nullopt;
    if (!IsPlain(operands.outputs[0].dtype())) return std::nullopt;
    if (auto offer = OfferMove(*op, operands)) return offer;
    if (!std::ranges::all_of(operands.inputs, FitsNest) || !FitsNest(operands.outputs[0])) return std::nullopt;
    if (operands.inputs[0].tensor.size() == 0) return std::nullopt;
    if (auto offer = OfferPatchConv(target_, *op, operands)) return offer;
    if (auto offer = OfferProduct(target_, *op, operands)) return offer;
    if (auto offer = OfferElementwise(*op, operands)) return offer;
    if (auto offer = OfferGroups(target_, *op, operands)) {
      ReadSummary(target_.gpu, *op, operands, *offer);
      return offer;
    }
    if (auto offer = OfferSampling(target_, *op, operands)) return offer;
    return OfferGather(*op, operands);
  }

  Target target_;
  std::shared_ptr<MemoryAccount> account_ = std::make_shared<MemoryAccount>();
};

std::shared_ptr<const SharedDeviceBackend> MakeBackend(const GpuOptions& options,
                                                       FunctionRef<void(std::string_view)> warn) {
  return std::make_shared<CudaBackend>(options, warn);
}

}  // namespace
}  // namespace cuda

const CudaModule* OrtliteCudaModule() {
  static constexpr CudaModule kModule{cuda::FindsGpu, cuda::MakeBackend, cuda::TheGpus};
  return &kModule;
}

}  // namespace ortlite
