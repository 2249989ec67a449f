// An application that uses CUDA itself: it changes the current GPU, and has tensors in device memory.
#include <gtest/gtest.h>

#include "ortlite/session.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/runtime_api.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

Model Product(const ModelOptions& options) {
  ModelCase model;
  const std::string product = model.Add("MatMul", {model.Input("x"), model.Constant(Random({8, 12}))});
  return model.Output(model.Add("Relu", {product})).Load(options);
}

Value Expected(const Tensor& x) { return Session(Product({.optimize = false})).Run({x})[0]; }

TEST(CudaDevices, AModelStaysOnItsOwn) {
  emulator::settings().devices = 2;
  const Model model = Product({.device = Device::kCuda, .fallback = false});
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  Session session(model);
  const Tensor x = Random({5, 8});
  for (int run = 0; run < 4; ++run) {
    ASSERT_EQ(cudaSetDevice(1 - run % 2), cudaSuccess);
    EXPECT_EQ(Mismatch(session.Run({x})[0], Expected(x), 1e-5), "");
    int current = -1;
    ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
    EXPECT_EQ(current, 1 - run % 2);
  }
  emulator::settings().devices = 1;
}

class DeviceTensors : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess); }
  void TearDown() override { EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess); }

  Tensor OnDevice(const Tensor& host) {
    void* memory = nullptr;
    EXPECT_EQ(cudaMalloc(&memory, host.byte_size()), cudaSuccess);
    Copy(memory, host, cudaMemcpyHostToDevice);
    return Tensor::Borrow(host.dtype(), host.shape(), memory, Device::kCuda, {memory, cudaFree});
  }

  Tensor OnHost(const Tensor& device) {
    Tensor host(device.dtype(), device.shape());
    Copy(host.data(), device, cudaMemcpyDeviceToHost);
    return host;
  }

 private:
  void Copy(void* to, const Tensor& from, cudaMemcpyKind kind) {
    EXPECT_EQ(cudaMemcpyAsync(to, from.data(), from.byte_size(), kind, stream_), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  }

  cudaStream_t stream_ = nullptr;
};

TEST_F(DeviceTensors, AreInputsAndOutputs) {
  Session session(Product({.device = Device::kCuda, .fallback = false}));
  for (int run = 0; run < 3; ++run) {
    const Tensor x = Random({5, 8}, run);
    const Tensor y = OnDevice(Tensor(DType::kFloat32, {5, 12}));
    session.RunInto({OnDevice(x)}, {y});
    EXPECT_EQ(Mismatch(OnHost(y), Expected(x), 1e-5), "");
    EXPECT_EQ(Mismatch(session.Run({OnDevice(x)})[0], Expected(x), 1e-5), "");
  }
}

}  // namespace
}  // namespace ortlite::testing
