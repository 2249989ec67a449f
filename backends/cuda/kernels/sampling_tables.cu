#include "backends/cuda/kernels/nest.cuh"
#include "backends/cuda/kernels/sampling_tables.h"

namespace ortlite::cuda {
namespace {

template <typename Table>
struct FillArguments {
  Table table;
  typename Table::Entry* entries;
};

template <typename Table>
__global__ void __launch_bounds__(kItemThreads) FillTable(const FillArguments<Table> arguments) {
  for (int64_t item = FirstItem(); item < arguments.table.outputs(); item += ItemStep()) {
    arguments.table.Fill(item, arguments.entries);
  }
}

}  // namespace

cudaError_t EnqueueFill(const PoolTable& table, PoolTable::Entry* entries, cudaStream_t stream) {
  return LaunchItems(FillTable<PoolTable>, table.outputs(), stream, FillArguments<PoolTable>{table, entries});
}

cudaError_t EnqueueFill(const ResizeTable& table, ResizeTable::Entry* entries, cudaStream_t stream) {
  return LaunchItems(FillTable<ResizeTable>, table.outputs(), stream, FillArguments<ResizeTable>{table, entries});
}

}  // namespace ortlite::cuda
