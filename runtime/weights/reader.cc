#include "runtime/weights/reader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>

#include "backends/cpu/bfloat16/pair_panels.h"
#include "backends/cpu/gemm/narrowing.h"
#include "backends/cpu/gemm/panel_packing.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/integer/filters.h"
#include "core/system/allocator.h"
#include "core/system/platform.h"
#include "ops/quantization/quantize.h"
#include "runtime/onnx/stored_tensor.h"

namespace ortlite {
namespace {

constexpr int64_t kPlainBlockBytes = 512 << 10;

// The float32 elements that are read at a time on their way to 16 bits.
constexpr int64_t kNarrowedAtOnce = 16 << 10;

// A smaller table would save too little to repay its slower Gather.
constexpr int64_t kLeastNarrowedTableBytes = 1 << 20;

// A guess from the middle of the weight, since the first rows of a table are often zeros.
std::optional<DType> GuessNarrowType(const WeightRequest& request, std::optional<Isa> isa) {
  const Tensor& source = request.source;
  const bool pays = request.panel_axis || (request.is_table && source.byte_size() >= kLeastNarrowedTableBytes);
  if (!isa || !pays || request.as_pairs || source.dtype() != DType::kFloat32 || source.rank() != 2) return std::nullopt;
  std::array<float, 256> sample;
  static_assert(2 * sizeof(sample) <= kLargeTensorBytes);
  ByteSource(source).Read(ByteCount(DType::kFloat32, source.size() / 2), sizeof(sample), sample.data());
  return cpu::NarrowTypeOf(*isa, sample);
}

// Fills the result of one request, block by block.
class Job {
 public:
  Job(const WeightRequest& request, std::optional<DType> narrow_type, std::optional<Isa> isa, MemoryMode memory,
      int64_t place)
      : source_(request.source),
        dtype_(narrow_type.value_or(source_.dtype())),
        isa_(isa),
        as_pairs_(request.as_pairs),
        place_(place) {
    if (request.panel_axis && isa)
      packer_.emplace(*isa, dtype_, source_.shape(), *request.panel_axis, memory, as_pairs_);
  }

  int64_t bytes() const { return packer_ ? packer_->bytes() : ByteCount(dtype_, source_.size()); }
  int64_t blocks() const { return packer_ ? packer_->blocks() : CeilDiv(bytes(), kPlainBlockBytes); }
  int64_t scratch_floats() const { return NarrowingFloats() + (packer_ ? packer_->scratch_floats() : 0); }

  // Whether an element did not fit the narrow type, which leaves the result unusable.
  bool inexact() const { return inexact_; }

  void Run(int64_t begin, int64_t end, float* scratch, std::byte* memory) {
    const ByteSource source(source_);
    const auto read = [&](int64_t offset, int64_t bytes, void* to) {
      narrows() ? ReadNarrowed(source, offset / 2, bytes / 2, scratch, static_cast<uint16_t*>(to))
                : source.Read(offset, bytes, to);
    };
    if (!packer_) {
      const int64_t offset = begin * kPlainBlockBytes;
      return read(offset, std::min(end * kPlainBlockBytes, bytes()) - offset, memory + place_ + offset);
    }
    const int64_t width = ByteCount(dtype_, 1);
    const auto elements = [&](int64_t first, int64_t count, void* to) { read(first * width, count * width, to); };
    for (int64_t block = begin; block < end && !inexact_; ++block)
      packer_->Pack(block, elements, scratch + NarrowingFloats(), memory + place_);
  }

  Tensor Result(const std::shared_ptr<void>& memory) const {
    const std::shared_ptr<void> own(memory, static_cast<std::byte*>(memory.get()) + place_);
    if (!packer_ && !narrows()) return Tensor::Borrow(dtype_, source_.shape(), own.get(), Device::kCpu, own);
    const PanelFormat format = packer_ ? packer_->format() : PanelFormat{1, {0}, source_.shape()[1], 1};
    if (as_pairs_) return std::make_shared<cpu::PairPanels>(TypeOf(source_), format, own)->AsTensor();
    return std::make_shared<Panels>(TypeOf(source_), format, packer_ ? packer_->storage() : dtype_, own)->AsTensor();
  }

 private:
  bool narrows() const { return dtype_ != source_.dtype(); }
  int64_t NarrowingFloats() const { return narrows() ? kNarrowedAtOnce : 0; }

  void ReadNarrowed(const ByteSource& source, int64_t first, int64_t count, float* scratch, uint16_t* to) {
    for (int64_t done = 0; done < count && !inexact_; done += kNarrowedAtOnce) {
      const std::span floats(scratch, std::min(kNarrowedAtOnce, count - done));
      source.Read(ByteCount(DType::kFloat32, first + done), static_cast<int64_t>(floats.size_bytes()), scratch);
      if (!cpu::NarrowExactly(isa_.value(), dtype_, floats, to + done)) inexact_ = true;
    }
  }

  const Tensor& source_;
  DType dtype_;  // Of what is read from the source.
  std::optional<Isa> isa_;
  bool as_pairs_;
  int64_t place_;  // In the block that all results share.
  std::optional<PanelPacker> packer_;
  std::atomic<bool> inexact_ = false;
};

// The threads that fill the huge pages at the front of a block also clear them.
void PopulateSmallPages(void* memory, int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t tail = bytes % kHugePage;
  if (tail > 0) PopulatePages(static_cast<std::byte*>(memory) + bytes - tail, tail);
}

}  // namespace

DType WeightReader::StorageOfPanels(const Tensor& floats) const {
  return isa_ ? PanelPacker(*isa_, floats.dtype(), floats.shape(), 0, memory_).storage() : floats.dtype();
}

Threads& WeightReader::ThreadsFor(int64_t bytes) {
  constexpr int64_t kBytesWorthAThread = 2 << 20;
  int64_t wanted = bytes / kBytesWorthAThread;
  if (most_threads_ > 0) wanted = std::min<int64_t>(wanted, most_threads_);
  if (wanted > threads_->count()) wanted = std::min<int64_t>(wanted, AvailableCores());
  if (wanted > threads_->count()) threads_ = Threads::Create(static_cast<int>(wanted));
  return *threads_;
}

std::vector<Tensor> WeightReader::Read(std::span<const WeightRequest> requests) {
  std::vector<Tensor> results(requests.size());
  std::vector<WeightRequest> others;
  for (size_t index = 0; index < requests.size(); ++index) {
    const Tensor& source = requests[index].source;
    if (isa_ && requests[index].panel_axis && kInt8Types.Has(source.dtype())) {
      const Tensor matrix = HasElements(source) ? source : ReadTogether({{{.source = source}}})[0];
      results[index] = std::make_shared<cpu::IntegerPanels>(*isa_, matrix, slabs_)->AsTensor();
    } else {
      others.push_back(requests[index]);
    }
  }
  auto place = results.begin();
  for (Tensor& tensor : ReadTogether(others)) {
    while (place->dtype() != DType::kUndefined) ++place;
    *place = std::move(tensor);
  }
  return results;
}

std::vector<Tensor> WeightReader::ReadTogether(std::span<const WeightRequest> requests) {
  if (requests.empty()) return {};
  std::vector<std::optional<DType>> narrow_types;
  for (const WeightRequest& request : requests) narrow_types.push_back(GuessNarrowType(request, isa_));
  // Guesses seldom fail, and one try finds all that do. Starting again leaves no holes in the memory.
  for (;;) {
    if (std::optional<std::vector<Tensor>> results = TryToRead(requests, narrow_types)) return *std::move(results);
  }
}

std::optional<std::vector<Tensor>> WeightReader::TryToRead(std::span<const WeightRequest> requests,
                                                           std::span<std::optional<DType>> narrow_types) {
  std::deque<Job> jobs;
  std::vector<int64_t> first_blocks = {0};
  int64_t bytes = 0;
  int64_t scratch_pitch = 0;
  for (const WeightRequest& request : requests) {
    const Job& job = jobs.emplace_back(request, narrow_types[jobs.size()], isa_, memory_, bytes);
    bytes = CheckedAdd(bytes, RoundUp(job.bytes(), kAlignment));
    first_blocks.push_back(first_blocks.back() + job.blocks());
    scratch_pitch = std::max(scratch_pitch, RoundUp(ByteCount(DType::kFloat32, job.scratch_floats()), kAlignment));
  }
  const std::shared_ptr<void> memory = AllocateLasting(bytes);
  PopulateSmallPages(memory.get(), bytes);
  Threads& threads = ThreadsFor(bytes);
  const std::shared_ptr<void> scratch = AllocateLasting(CheckedMultiply(scratch_pitch, threads.count()));

  // Blocks go in the order of their places, so threads seldom meet in a page that is yet to be cleared.
  const int64_t blocks = first_blocks.back();
  threads.ParallelFor(blocks, bytes / blocks, [&](int64_t begin, int64_t end, int worker) {
    for (size_t index = std::ranges::upper_bound(first_blocks, begin) - first_blocks.begin() - 1; begin < end;
         ++index) {
      const int64_t stop = std::min(end, first_blocks[index + 1]);
      jobs[index].Run(begin - first_blocks[index], stop - first_blocks[index],
                      reinterpret_cast<float*>(static_cast<std::byte*>(scratch.get()) + worker * scratch_pitch),
                      static_cast<std::byte*>(memory.get()));
      begin = stop;
    }
  });
  if (std::ranges::any_of(jobs, &Job::inexact)) {
    for (size_t index = 0; index < jobs.size(); ++index) {
      if (jobs[index].inexact()) narrow_types[index].reset();
    }
    return std::nullopt;
  }
  std::vector<Tensor> results;
  results.reserve(jobs.size());
  for (const Job& job : jobs) results.push_back(job.Result(memory));
  return results;
}

}  // namespace ortlite
