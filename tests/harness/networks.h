// Small networks with the layers of real ones. Each takes inputs of any size.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::testing {

struct Network {
  std::string name;
  std::function<Model(const ModelOptions&)> load;
  std::function<std::vector<NamedValue>(int64_t size)> inputs;  // Seeded; `size` is from 4 to 128.
};

// An image network, a vocoder and a transformer.
const std::vector<Network>& Networks();

}  // namespace ortlite::testing
