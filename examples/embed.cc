// Load a model, run it and read the result. A flat grey picture stays grey, at twice the size.
#include <cstdio>
#include <vector>

#include "ortlite/ortlite.h"

int main() {
  const auto model = ortlite::Model::Load("examples/upscale.onnx");
  ortlite::Session session(model);
  const auto picture = ortlite::Tensor::From<float>({1, 1, 4, 4}, std::vector<float>(16, 0.5F));
  const ortlite::Tensor large = session.Run({{"picture", picture}})[0].tensor();
  std::printf("%zu values, the first is %.2f\n", large.values<float>().size(), large.values<float>()[0]);
}
