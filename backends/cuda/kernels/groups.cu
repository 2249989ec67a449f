#include <cstring>
#include <type_traits>

#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/groups.h"
#include "backends/cuda/kernels/nest.cuh"
#include "backends/cuda/kernels/numbers.cuh"

namespace ortlite::cuda {
namespace {

constexpr int kThreads = Grouping::kThreads;
constexpr int kBatch = 4;  // Loads that a thread has under way at once.

using Place = Offsets<Grouping::kArrays>;

// All in one launch; or first the total of each share, and then all the rest.
enum class Stage : uint8_t { kWhole, kShares, kRest };

// One thread's part in a group.
class Lane {
 public:
  __device__ __forceinline__ explicit Lane(const Grouping& grouping) : grouping_(grouping) {
    const unsigned lanes = grouping.lanes;
    const unsigned groups_per_block = kThreads / lanes;
    index_ = grouping.lanes_adjacent ? threadIdx.x % lanes : threadIdx.x / groups_per_block;
    group_ = int64_t{blockIdx.x} * groups_per_block +
             (grouping.lanes_adjacent ? threadIdx.x / lanes : threadIdx.x % groups_per_block);
    // A thread past the last group must still meet the barriers.
    active_ = group_ < grouping.groups.count;
    first_ = Locate(grouping.groups, active_ ? group_ : 0);
  }

  __device__ __forceinline__ bool leads() const { return active_ && index_ == 0; }
  __device__ __forceinline__ const Place& first() const { return first_; }

  // Calls visit(load(place), place) for this lane's members of the block's share.
  template <typename Load, typename Visit>
  __device__ __forceinline__ void ForEachMember(Load load, Visit visit) const {
    const int64_t begin = blockIdx.y * grouping_.members_per_share;
    const int64_t end = active_ ? Least(begin + grouping_.members_per_share, grouping_.members.count) : 0;
    for (int64_t member = begin + index_; member < end; member += kBatch * grouping_.lanes) {
      Place places[kBatch];
      decltype(load(first_)) values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        places[i] = Locate(grouping_.members, Least(member + i * grouping_.lanes, end - 1), first_);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) values[i] = load(places[i]);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (member + i * grouping_.lanes < end) visit(values[i], places[i]);
      }
    }
  }

  template <typename T>
  __device__ __forceinline__ void SetShare(const T& total) const {
    if (leads()) static_cast<T*>(grouping_.partial)[blockIdx.y * grouping_.groups.count + group_] = total;
  }

  template <typename T, typename Combine>
  __device__ __forceinline__ T CombineShares(T total, Combine combine) const {
#pragma unroll 4
    for (int share = index_; share < (active_ ? grouping_.shares : 0); share += grouping_.lanes) {
      total = combine(total, static_cast<const T*>(grouping_.partial)[share * grouping_.groups.count + group_]);
    }
    return total;
  }

  // Gives every lane of a group the combination of their values. The whole block must call it.
  template <typename T, typename Combine>
  __device__ __forceinline__ T CombineLanes(T value, Combine combine) const {
    const int first_mask = grouping_.lanes_adjacent ? 1 : kThreads / grouping_.lanes;
    for (int mask = first_mask; mask < first_mask * grouping_.lanes; mask *= 2) {
      T other;
      if (mask < kWarp) {
        float words[sizeof(T) / sizeof(float)];
        memcpy(words, &value, sizeof(T));
#pragma unroll
        for (float& word : words) word = ShuffleXor(word, mask);
        memcpy(&other, words, sizeof(T));
      } else {
        T* shared = reinterpret_cast<T*>(SharedMemory());
        shared[threadIdx.x] = value;
        __syncthreads();
        other = shared[threadIdx.x ^ mask];
        __syncthreads();
      }
      value = combine(value, other);
    }
    return value;
  }

 private:
  const Grouping& grouping_;
  int64_t group_;
  int index_;
  bool active_;
  Place first_;
};

template <typename Wide>
__device__ __forceinline__ Wide LoadWide(const void* data, DType type, int64_t offset) {
  if constexpr (std::is_same_v<Wide, double>) {
    return ElementAt<float>(data, offset);
  } else {
    return LoadInteger(data, type, offset);
  }
}

__device__ __forceinline__ void StoreWide(void* data, DType /*type*/, int64_t offset, double value) {
  SetElement<float>(data, offset, value);
}
__device__ __forceinline__ void StoreWide(void* data, DType type, int64_t offset, int64_t value) {
  StoreInteger(data, type, offset, value);
}

template <typename Wide>
__device__ __forceinline__ Wide Neutral(ReduceArguments::Combination combination) {
  using Combination = ReduceArguments::Combination;
  if (combination == Combination::kSum) return 0;
  if (combination == Combination::kProduct) return 1;
  if constexpr (std::is_same_v<Wide, double>) {
    return combination == Combination::kMax ? -INFINITY : INFINITY;
  } else {
    return combination == Combination::kMax ? INT64_MIN : INT64_MAX;
  }
}

template <typename Wide, Stage kStage>
__global__ void __launch_bounds__(kThreads) Reduce(const ReduceArguments arguments) {
  using Combination = ReduceArguments::Combination;
  using Term = ReduceArguments::Term;
  using Result = ReduceArguments::Result;
  const auto combine = [&](Wide a, Wide b) {
    if (arguments.combination == Combination::kSum) return Plus(a, b);
    if (arguments.combination == Combination::kProduct) return Times(a, b);
    return arguments.combination == Combination::kMax ? Larger(a, b) : Smaller(a, b);
  };
  const Lane lane(arguments.grouping);
  Wide total = Neutral<Wide>(arguments.combination);
  if constexpr (kStage == Stage::kRest) {
    total = lane.CombineShares(total, combine);
  } else {
    lane.ForEachMember(
        [&](const Place& at) { return LoadWide<Wide>(arguments.input, arguments.type, at.of[Grouping::kInput]); },
        [&](Wide x, const Place&) {
          if (arguments.term == Term::kMagnitude && x < 0) x = Negated(x);
          total = combine(total, arguments.term == Term::kSquare ? Times(x, x) : x);
        });
  }
  total = lane.CombineLanes(total, combine);
  if constexpr (kStage == Stage::kShares) {
    lane.SetShare(total);
  } else if (lane.leads()) {
    if (arguments.result == Result::kMean) total /= static_cast<Wide>(arguments.grouping.members.count);
    if constexpr (std::is_same_v<Wide, double>) {
      if (arguments.result == Result::kRoot) total = sqrt(total);
      if (arguments.result == Result::kLogarithm) total = log(total);
    }
    StoreWide(arguments.output, arguments.type, lane.first().of[Grouping::kOutput], total);
  }
}

// Of the distances from the group's first member, so that a large mean does not swallow the variance.
struct alignas(16) Moments {
  double sum;
  double squares;
};

template <Stage kStage>
__global__ void __launch_bounds__(kThreads) Norm(const NormArguments arguments) {
  const auto combine = [](const Moments& a, const Moments& b) { return Moments{a.sum + b.sum, a.squares + b.squares}; };
  const auto load = [&](const Place& at) { return arguments.input[at.of[Grouping::kInput]]; };
  const Lane lane(arguments.grouping);
  const double origin = arguments.centred ? load(lane.first()) : 0;
  Moments moments{0, 0};
  if constexpr (kStage == Stage::kRest) {
    moments = lane.CombineShares(moments, combine);
  } else {
    lane.ForEachMember(load, [&](float x, const Place&) {
      const double distance = x - origin;
      moments = combine(moments, {distance, distance * distance});
    });
  }
  moments = lane.CombineLanes(moments, combine);
  if constexpr (kStage == Stage::kShares) {
    lane.SetShare(moments);
  } else {
    const double share = 1 / static_cast<double>(arguments.grouping.members.count);
    const double offset = arguments.centred ? moments.sum * share : 0;
    const double variance = Larger(moments.squares * share - offset * offset, 0.0);
    // A power of two brings extreme data into a range in which neither x - mean nor the factor overflows.
    const double spread = variance + arguments.epsilon;
    const float zoom = spread > 1e60 ? 0x1p-32F : (spread < 1e-60 ? 0x1p32F : 1);
    const auto factor = static_cast<float>(1 / (sqrt(spread) * zoom));
    const auto mean = static_cast<float>((origin + offset) * zoom);
    const auto mean_rest = static_cast<float>(origin * zoom - mean + offset * zoom);
    const DeviceEpilogue& epilogue = arguments.epilogue;
    struct Loaded {
      float x;
      float residual;
      ChannelTerms terms;
    };
    lane.ForEachMember(
        [&](const Place& at) {
          return Loaded{load(at), epilogue.residual != nullptr ? epilogue.residual[at.of[Grouping::kResidual]] : 0,
                        TermsOf(epilogue, at.of[Grouping::kChannel])};
        },
        [&](const Loaded& loaded, const Place& at) {
          float y[1] = {
              ApplyEpilogue(epilogue, loaded.terms, (loaded.x * zoom - mean - mean_rest) * factor, loaded.residual)};
          if (epilogue.activation.kind == Activation::Kind::kSteps) Interpret(epilogue.activation, y);
          arguments.output[at.of[Grouping::kOutput]] = y[0];
        });
  }
}

__global__ void __launch_bounds__(kThreads) Softmax(const SoftmaxArguments arguments) {
  const auto load = [&](const Place& at) { return arguments.input[at.of[Grouping::kInput]]; };
  const Lane lane(arguments.grouping);
  float largest = -INFINITY;
  lane.ForEachMember(load, [&](float x, const Place&) { largest = fmaxf(largest, x); });
  largest = lane.CombineLanes(largest, [](float a, float b) { return fmaxf(a, b); });
  double sum = 0;
  lane.ForEachMember(load, [&](float x, const Place&) { sum += expf(x - largest); });
  const double total = lane.CombineLanes(sum, [](double a, double b) { return a + b; });
  // As a float, a total near 1 would lose what the other elements add to the largest one's 1.
  const float correction = arguments.logarithm ? log1pf(static_cast<float>(total - 1)) : 1 / static_cast<float>(total);
  lane.ForEachMember(load, [&](float x, const Place& at) {
    arguments.output[at.of[Grouping::kOutput]] =
        arguments.logarithm ? x - largest - correction : expf(x - largest) * correction;
  });
}

template <typename Wide>
__global__ void __launch_bounds__(kItemThreads) Scan(const ScanArguments arguments) {
  const Grouping& grouping = arguments.grouping;
  const int64_t count = grouping.members.count;
  for (int64_t group = FirstItem(); group < grouping.groups.count; group += ItemStep()) {
    const Place first = Locate(grouping.groups, group);
    Wide total = arguments.product ? 1 : 0;
    for (int64_t step = 0; step < count; ++step) {
      const Place at = Locate(grouping.members, arguments.reverse ? count - 1 - step : step, first);
      const Wide x = LoadWide<Wide>(arguments.input, arguments.type, at.of[Grouping::kInput]);
      const Wide next = arguments.product ? Times(total, x) : Plus(total, x);
      StoreWide(arguments.output, arguments.type, at.of[Grouping::kOutput], arguments.exclusive ? total : next);
      total = next;
    }
  }
}

template <typename Arguments>
cudaError_t LaunchGroups(void (*kernel)(Arguments), int shares, cudaStream_t stream, const Arguments& arguments) {
  const int64_t groups_per_block = kThreads / arguments.grouping.lanes;
  const auto blocks = static_cast<unsigned>((arguments.grouping.groups.count - 1) / groups_per_block + 1);
  return Launch(kernel, dim3(blocks, shares), kThreads, kThreads * sizeof(Moments), stream, arguments);
}

template <typename Wide>
cudaError_t EnqueueReduce(const ReduceArguments& arguments, cudaStream_t stream) {
  const int shares = arguments.grouping.shares;
  if (shares == 1) return LaunchGroups(Reduce<Wide, Stage::kWhole>, 1, stream, arguments);
  const cudaError_t error = LaunchGroups(Reduce<Wide, Stage::kShares>, shares, stream, arguments);
  return error != cudaSuccess ? error : LaunchGroups(Reduce<Wide, Stage::kRest>, 1, stream, arguments);
}

}  // namespace

cudaError_t Enqueue(const ReduceArguments& arguments, cudaStream_t stream) {
  return arguments.type == DType::kFloat32 ? EnqueueReduce<double>(arguments, stream)
                                           : EnqueueReduce<int64_t>(arguments, stream);
}

cudaError_t Enqueue(const NormArguments& arguments, cudaStream_t stream) {
  const int shares = arguments.grouping.shares;
  if (shares == 1) return LaunchGroups(Norm<Stage::kWhole>, 1, stream, arguments);
  const cudaError_t error = LaunchGroups(Norm<Stage::kShares>, shares, stream, arguments);
  return error != cudaSuccess ? error : LaunchGroups(Norm<Stage::kRest>, shares, stream, arguments);
}

cudaError_t Enqueue(const SoftmaxArguments& arguments, cudaStream_t stream) {
  return LaunchGroups(Softmax, 1, stream, arguments);
}

cudaError_t Enqueue(const ScanArguments& arguments, cudaStream_t stream) {
  return LaunchItems(arguments.type == DType::kFloat32 ? Scan<double> : Scan<int64_t>, arguments.grouping.groups.count,
                     stream, arguments);
}

}  // namespace ortlite::cuda
