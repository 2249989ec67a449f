#include <filesystem>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "tools/commands.h"
#include "tools/inputs.h"
#include "tools/outputs.h"

namespace ortlite::cli {

int Run(const Arguments& arguments) {
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  const std::vector<NamedValue> inputs = ReadInputs(arguments.inputs, model.inputs());

  // Ahead of the run, which may be long.
  if (arguments.output_dir) {
    std::error_code error;
    std::filesystem::create_directories(*arguments.output_dir, error);
    if (error) Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(*arguments.output_dir), error.message());
  }

  std::vector<NamedValue> outputs;
  for (Value& value : Session(model, arguments.session_options).Run(inputs)) {
    outputs.push_back({model.outputs()[outputs.size()].name, std::move(value)});
  }
  if (arguments.output_dir) {
    SaveOutputs(outputs, *arguments.output_dir);
  } else {
    PrintSummary(outputs);
  }
  return kExitDone;
}

}  // namespace ortlite::cli
