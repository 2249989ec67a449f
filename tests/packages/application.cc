// Uses what an application might not get from a package: the modules, their errors, and a plug-in.
// It runs in a folder that check.py prepares, and prints a line for each.
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "ortlite/ortlite.h"

namespace {

using ortlite::Tensor;

Tensor Run(const std::string& path, const Tensor& input, const ortlite::ModelOptions& options = {}) {
  return ortlite::Session(ortlite::Model::Load(path, options)).Run({input})[0].tensor();
}

void Report(const char* name, const std::function<double()>& result) {
  std::cout << name << ": ";
  try {
    std::cout << result() << '\n';
  } catch (const ortlite::Error& error) {
    std::cout << "Error: " << error.what() << '\n';
  }
}

double FirstByteOf(const std::string& image) {
  const std::vector<uint8_t> bytes(image.begin(), image.end());
  return Run("image.onnx", Tensor::From<uint8_t>({std::ssize(bytes)}, bytes)).values<uint8_t>()[0];
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto grey = Tensor::From<float>({1, 1, 4, 4}, std::vector<float>(16, 0.5F));
  Report("cpu", [&] { return Run("examples/upscale.onnx", grey).values<float>()[0]; });
  Report("cuda",
         [&] { return Run("examples/upscale.onnx", grey, {.device = ortlite::Device::kCuda}).values<float>()[0]; });
  Report("regex", [] { return Run("regex.onnx", Tensor::From<std::string>({1}, {"abc"})).values<bool>()[0]; });
  Report("image", [] { return FirstByteOf("P5 1 1 255 A"); });
  Report("damaged", [] { return FirstByteOf("\x89PNG\r\n\x1a\n"); });
  Report("plugin", [&] {
    const Tensor voxels(ortlite::DType::kFloat32, {1, 1, 4, 5, 6});
    return Run("examples/reflection_pad/custom.onnx", voxels, {.operators = ortlite::LoadPlugin(argv[1])}).size();
  });
}
