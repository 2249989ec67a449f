// One program with ortlite, onnxruntime and another major version of protobuf, which all parse messages.
#include <google/protobuf/struct.pb.h>
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <cstdio>
#include <vector>

#include "ortlite/ortlite.h"

namespace {

double ThroughProtobuf(double number) {
  google::protobuf::Struct sent, received;
  (*sent.mutable_fields())["a key that is not short"].set_number_value(number);
  if (!received.ParseFromString(sent.SerializeAsString())) return 0;
  return received.fields().at("a key that is not short").number_value();
}

}  // namespace

int main() {
  const ortlite::Shape shape = {1, 1, 6, 6};
  std::vector<float> picture(36);
  for (size_t index = 0; index < picture.size(); ++index) picture[index] = ThroughProtobuf(std::sin(index));

  ortlite::Session ours(ortlite::Model::Load("examples/upscale.onnx"));
  const ortlite::Tensor got = ours.Run({ortlite::Tensor::From<float>(shape, picture)})[0].tensor();

  Ort::Env environment;
  environment.DisableTelemetryEvents();
  Ort::Session theirs(environment, "examples/upscale.onnx", Ort::SessionOptions());
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(memory, picture.data(), picture.size(), shape.data(), shape.size());
  const char *input_name = "picture", *output_name = "upscaled";
  const auto results = theirs.Run({}, &input_name, &input, 1, &output_name, 1);

  int agreeing = 0;
  const float* expected = results[0].GetTensorData<float>();
  for (const float value : got.values<float>()) agreeing += std::abs(value - *expected++) < 1e-5 && value != 0;
  std::printf("%d values agree; protobuf %d gives %g\n", agreeing, GOOGLE_PROTOBUF_VERSION / 1000000,
              ThroughProtobuf(7));
}
