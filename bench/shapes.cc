// ortlite's side of `./dev bench shapes`: `ortlite_shapes MODEL THREADS`.
//
// It loads the model and prints a line. Then each line that it reads is a turn: runs that end in " ;", each a list of
// inputs by position. "float32 1,3,8" is made up, and "output 2" comes from the run before. It answers with the
// milliseconds in Session::Run, and with the model's notes.
#include <algorithm>
#include <iostream>
#include <random>
#include <sstream>

#include "bench/program_main.h"
#include "core/error.h"
#include "ortlite/session.h"
#include "tools/support/timing.h"

namespace ortlite::cli {
namespace {

Shape ParseShape(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream sizes(text);
  Shape shape;
  for (int64_t size = 0; sizes >> size;) shape.push_back(size);
  return shape;
}

// Integers are 1, which suits both tokens and masks.
Tensor MadeUp(const std::string& type, Shape shape) {
  Tensor tensor(type == "int64" ? DType::kInt64 : DType::kFloat32, std::move(shape));
  if (type == "int64") {
    std::ranges::fill(tensor.values<int64_t>(), 1);
  } else {
    std::minstd_rand random(static_cast<uint32_t>(tensor.size()));
    std::ranges::generate(tensor.values<float>(), [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  }
  return tensor;
}

void Serve(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2) Invalid("usage: ortlite_shapes MODEL THREADS");
  std::string notes;
  const ModelOptions options{.on_note = [&](std::string_view note) { notes.append(" | ").append(note); }};
  Session session(Model::Load(arguments[0], options), {.threads = std::stoi(arguments[1])});
  std::cout << KernelSetName(options) << std::endl;
  std::vector<Value> outputs;
  for (std::string turn; std::getline(std::cin, turn); notes.clear()) {
    std::istringstream words(turn);
    std::vector<NamedValue> inputs;
    double seconds = 0;
    for (std::string word, detail; words >> word;) {
      if (word == ";") {
        const Stopwatch watch;
        outputs = session.Run(inputs);
        seconds += watch.seconds();
        inputs.clear();
      } else if (words >> detail) {
        inputs.emplace_back(word == "output" ? outputs.at(std::stoul(detail)) : MadeUp(word, ParseShape(detail)));
      }
    }
    std::cout << seconds * 1e3 << notes << std::endl;
  }
}

}  // namespace
}  // namespace ortlite::cli

int main(int argc, char** argv) { return ortlite::cli::ProgramMain(argc, argv, ortlite::cli::Serve); }
