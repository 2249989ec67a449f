// A program on onnxruntime's C++ header: `program MODELS SECONDS`. It encodes a sentence with MiniLM, and prints what
// the programs of clients.py do.
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

int main(int /*count*/, char** arguments) {
  constexpr int64_t kTokens = 64;
  const Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "program");
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(env, (std::string(arguments[1]) + "/drop_in/encoder.onnx").c_str(), options);

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::array<int64_t, 2> shape = {1, kTokens};
  const std::vector<std::string> names = session.GetInputNames();
  std::vector<std::vector<int64_t>> buffers(names.size());
  Ort::IoBinding binding(session);
  for (size_t index = 0; index < names.size(); ++index) {
    std::vector<int64_t>& numbers = buffers[index];
    numbers.assign(kTokens, names[index] == "attention_mask" ? 1 : 0);
    if (names[index] == "input_ids") std::iota(numbers.begin(), numbers.end(), 2000);
    binding.BindInput(names[index].c_str(),
                      Ort::Value::CreateTensor(memory, numbers.data(), numbers.size(), shape.data(), shape.size()));
  }
  binding.BindOutput(session.GetOutputNames()[0].c_str(), memory);

  const auto timed_run = [&] {
    const auto start = std::chrono::steady_clock::now();
    session.Run(Ort::RunOptions(), binding);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double shortest = timed_run();
  for (double left = std::stod(arguments[2]); left >= 0;) {
    const double seconds = timed_run();
    shortest = std::min(shortest, seconds);
    left -= seconds;
  }

  Dl_info library{};
  dladdr(OrtGetApiBase(), &library);
  std::printf(R"({"seconds": %.9f, "files": ["%s"], "results": {"declared": [)", shortest, library.dli_fname);
  const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
  const std::vector<int64_t> declared = type.GetTensorTypeAndShapeInfo().GetShape();
  for (size_t axis = 0; axis < declared.size(); ++axis) std::printf("%s%ld", axis > 0 ? "," : "", declared[axis]);
  std::printf(R"(], "states": [)");
  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  for (size_t index = 0; index < outputs[0].GetTensorTypeAndShapeInfo().GetElementCount(); ++index) {
    std::printf("%s%.9e", index > 0 ? "," : "", outputs[0].GetTensorData<float>()[index]);
  }
  std::printf("]}}\n");
}
