#include "tools/decoding/generation.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <utility>

#include "core/error.h"
#include "core/system/files.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/decoding/attention_nodes.h"
#include "tools/decoding/signature.h"
#include "tools/inputs/seeded.h"
#include "tools/support/json.h"
#include "tools/support/memory_limit.h"
#include "tools/support/numbers.h"
#include "tools/support/paths.h"
#include "tools/support/terminal.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

std::vector<ValueInfo> DeclaredOf(const Signature& signature, bool only_fixed) {
  std::vector<ValueInfo> declared;
  for (const DecoderInput& input : signature.inputs) {
    if (!only_fixed || input.role == Role::kFixed) declared.push_back(input.declared);
  }
  return declared;
}

bool HasAxis(const ValueInfo& input, const std::string& name) {
  return input.shape && std::ranges::count(*input.shape, name, &Dimension::name) > 0;
}

// The first input that changes from step to step, and whose elements or length the flags give.
std::optional<std::string> FirstGiven(const Signature& signature, const InputOptions& options) {
  const std::vector<ValueInfo> declared = DeclaredOf(signature, /*only_fixed=*/false);
  const std::vector<std::optional<Source>> sources = AssignSources(WordsOfOneRun(options.words, declared), declared);
  for (size_t index = 0; index < declared.size(); ++index) {
    const DecoderInput& input = signature.inputs[index];
    if (input.role == Role::kFixed) continue;
    const bool has_length = input.token_axis && input.role != Role::kEncoderCache &&
                            options.dimensions.contains((*input.declared.shape)[*input.token_axis].name);
    if (sources[index] || has_length || options.dimensions.contains(input.declared.name)) return input.declared.name;
  }
  return std::nullopt;
}

std::optional<Signature> SignatureToFollow(const Arguments& arguments, const std::vector<ValueInfo>& inputs,
                                           const std::vector<ValueInfo>& outputs) {
  std::optional<Signature> signature = RecognizeDecoder(inputs, outputs);
  const std::optional<std::string> given = signature ? FirstGiven(*signature, arguments.inputs) : std::nullopt;
  if (signature && !given) return signature;
  for (const char* flag : {"--context", "--tokens", "--prompt", "--unbound"}) {
    if (!arguments.typed_flags.contains(flag)) continue;
    if (given)
      Invalid("{} makes the input {}, so --input and --dim cannot give it or its length", flag, Quoted(*given));
    Invalid("{} is for a decoder that takes input_ids or inputs_embeds, and gives a present for a past. {}", flag,
            ListInputs(inputs));
  }
  return std::nullopt;
}

// Whisper's encoder always gives as many positions, but only its configuration says how many. On the hub that lies
// beside the model, or in the folder above.
std::optional<int64_t> ConfiguredEncoderLength(const std::string& model_path) {
  const fs::path folder = ToPath(AbsolutePath(model_path)).parent_path();
  for (const fs::path& file : {folder / "config.json", folder.parent_path() / "config.json"}) {
    if (!Exists(file.string())) continue;
    try {
      const double length = ReadJsonNumber(file.string(), "max_source_positions").value_or(0);
      return length >= 1 && length <= 1e6 ? std::optional(static_cast<int64_t>(length)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // The file is something else's.
    }
  }
  return std::nullopt;
}

std::vector<NamedValue> FixedInputs(const Arguments& arguments, const Signature& signature, Making making) {
  const std::vector<ValueInfo> fixed = DeclaredOf(signature, /*only_fixed=*/true);
  InputOptions options = arguments.inputs;
  std::erase_if(options.dimensions, [&](const auto& entry) {
    return std::ranges::none_of(
        fixed, [&](const ValueInfo& input) { return input.name == entry.first || HasAxis(input, entry.first); });
  });
  for (const ValueInfo& input : fixed) {
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      if (axis.size || !axis.name.starts_with("encoder_sequence_length") || !options.words.empty()) continue;
      if (const std::optional<int64_t> length = ConfiguredEncoderLength(arguments.model_path))
        options.dimensions.emplace(axis.name, Shape{*length});
    }
  }
  return ReadOrMakeInputs(fixed, options, arguments.session_options.seed, making);
}

// Makes a decoder's inputs for any number of cached and new tokens.
class Feeder {
 public:
  Feeder(const Arguments& arguments, Signature signature, Making making, std::span<const int64_t> text = {})
      : signature_(std::move(signature)),
        seed_(arguments.session_options.seed.value_or(0)),
        text_(text),
        fixed_(FixedInputs(arguments, signature_, making)),
        shapes_(DeclaredOf(signature_, /*only_fixed=*/false), arguments.inputs.dimensions, fixed_),
        outline_(ReadOutline(arguments.model_path)) {
    SettleHeads(arguments, outline_, signature_, [this] { return Run(0, 1, Making::kShapesOnly); });
  }

  const Signature& signature() const { return signature_; }
  const Outline& outline() const { return outline_; }
  const std::vector<NamedValue>& fixed() const { return fixed_; }
  void NoteAssumptions() const { shapes_.NoteAssumptions(); }

  // With `length` along its token axis, unless the model fixes that.
  TensorType TypeAt(const DecoderInput& input, int64_t length) {
    ValueInfo declared = input.declared;
    if (input.token_axis) {
      std::optional<int64_t>& size = (*declared.shape)[*input.token_axis].size;
      size = size.value_or(length);
    }
    return shapes_.Choose(declared);
  }

  // A cache that holds `past` tokens.
  Tensor Past(const DecoderInput& input, int64_t past, Making making) {
    const bool as_encoder = input.role == Role::kEncoderCache && past > 0;
    const TensorType type = as_encoder ? shapes_.Choose(input.declared) : TypeAt(input, past);
    if (making == Making::kShapesOnly && ElementCount(type.shape) > kBlockSize)
      return Placeholder(type.dtype, type.shape);
    return past == 0 ? Tensor(type.dtype, type.shape) : SeededValue(input.declared, type, ++seed_).tensor();
  }

  // The inputs that are neither fixed nor caches.
  std::vector<NamedValue> Step(int64_t past, int64_t fresh) {
    std::vector<NamedValue> step;
    for (const DecoderInput& input : signature_.inputs) {
      if (input.role != Role::kFixed && !input.is_cache())
        step.emplace_back(input.declared.name, StepInput(input, past, fresh));
    }
    return step;
  }

  std::vector<NamedValue> Run(int64_t past, int64_t fresh, Making making) {
    std::vector<NamedValue> inputs = Step(past, fresh);
    inputs.insert(inputs.end(), fixed_.begin(), fixed_.end());
    for (const DecoderInput& input : signature_.inputs) {
      if (input.is_cache()) inputs.emplace_back(input.declared.name, Past(input, past, making));
    }
    return inputs;
  }

 private:
  Tensor StepInput(const DecoderInput& input, int64_t past, int64_t fresh) {
    const TensorType type = TypeAt(input, input.role == Role::kMask ? past + fresh : fresh);
    if (input.role == Role::kTokens && !kWholeTypes.Has(type.dtype))
      return SeededValue(input.declared, type, seed_ + past).tensor();
    Tensor tensor(type.dtype, type.shape);
    std::vector<int64_t> values(tensor.size());
    const int64_t width = type.shape.empty() ? 1 : type.shape.back();
    std::mt19937_64 random(seed_ + past);
    for (int64_t index = 0; index < tensor.size(); ++index) {
      const int64_t column = index % width;
      if (input.role == Role::kMask) values[index] = column < past + fresh ? 1 : 0;
      if (input.role == Role::kPositions) values[index] = past + column;
      if (input.role == Role::kHasPast) values[index] = past > 0 ? 1 : 0;
      if (input.role == Role::kTokens) {
        const bool is_given = past + column < std::ssize(text_);
        values[index] = is_given ? text_[past + column] : static_cast<int64_t>(random() % Vocabulary());
      }
    }
    Narrow(values, tensor);
    return tensor;
  }

  // Any table has two rows.
  uint64_t Vocabulary() const {
    const auto logits = std::ranges::find(signature_.results, "logits", &ValueInfo::name);
    if (logits == signature_.results.end() || !logits->shape || logits->shape->empty()) return 2;
    return std::max<int64_t>(logits->shape->back().size.value_or(2), 1);
  }

  Signature signature_;
  uint64_t seed_;
  std::span<const int64_t> text_;
  std::vector<NamedValue> fixed_;
  ShapeChooser shapes_;
  Outline outline_;
};

// Nothing unless each is declared as [batch, tokens, ...], with all its other sizes.
std::optional<std::vector<TensorType>> ResultTypes(const std::vector<ValueInfo>& results, int64_t batch,
                                                   int64_t tokens) {
  std::vector<TensorType> types;
  for (const ValueInfo& result : results) {
    if (result.dtype == DType::kUndefined || !result.shape || result.shape->size() < 3) return std::nullopt;
    Shape shape;
    for (const Dimension& axis : *result.shape) {
      if (!axis.size && shape.size() > 1) return std::nullopt;
      shape.push_back(axis.size.value_or(shape.empty() ? batch : tokens));
    }
    types.push_back({result.dtype, shape});
  }
  return types;
}

void PlanBinding(const Feeder& feeder, Generation& generation) {
  const Signature& signature = feeder.signature();
  const auto prompt = ResultTypes(signature.results, generation.batch, generation.context);
  const auto token = ResultTypes(signature.results, generation.batch, 1);
  // Such an input trims the prompt's logits, whatever their declared shape says.
  const bool trims = std::ranges::any_of(
      feeder.fixed(), [](const NamedValue& input) { return input.name.ends_with("logits_to_keep"); });
  generation.can_bind =
      generation.has_prompt && prompt && token && !trims && AppendsInPlace(feeder.outline(), signature);
  if (!generation.can_bind) return;
  generation.prompt_results = *prompt;
  generation.token_results = *token;
}

}  // namespace

std::optional<Generation> PlanGeneration(const Arguments& arguments, const std::vector<ValueInfo>& inputs,
                                         const std::vector<ValueInfo>& outputs, std::span<const int64_t> text) {
  std::optional<Signature> signature = SignatureToFollow(arguments, inputs, outputs);
  if (!signature) return std::nullopt;
  const MemoryLimit limit(arguments.inputs.memory_limit);
  Feeder feeder(arguments, *std::move(signature), Making::kSeeded, text);
  Generation generation = {.context = arguments.context.value_or(kDefaultContext),
                           .has_prompt = feeder.signature().takes_prompt,
                           .fixed = feeder.fixed(),
                           .results = NamesOf(feeder.signature().results),
                           .rounds_to_bytes = RoundsToBytes(feeder.outline())};
  const int64_t end = generation.context + arguments.tokens.value_or(kDefaultTokens);
  if (generation.has_prompt) generation.steps.push_back(feeder.Step(0, generation.context));
  for (int64_t past = generation.context; past < end; ++past) generation.steps.push_back(feeder.Step(past, 1));
  for (const DecoderInput& input : feeder.signature().inputs) {
    if (input.role == Role::kTokens) generation.batch = feeder.TypeAt(input, 1).shape[0];
    if (!input.is_cache()) continue;
    generation.caches.push_back({input.declared.name, input.present,
                                 feeder.Past(input, generation.has_prompt ? 0 : generation.context, Making::kSeeded),
                                 feeder.TypeAt(input, end), input.role == Role::kEncoderCache});
  }
  PlanBinding(feeder, generation);
  feeder.NoteAssumptions();
  if (!arguments.context) Note(fmt::format("the model is a decoder; assuming --context {}", generation.context));
  if (!generation.has_prompt) Note("the model only continues what another has begun, so its cache is seeded");
  return generation;
}

std::vector<NamedValue> InputsOfOneRun(const Arguments& arguments, const std::vector<ValueInfo>& inputs,
                                       const std::vector<ValueInfo>& outputs, Making making) {
  std::optional<Signature> signature = SignatureToFollow(arguments, inputs, outputs);
  if (!signature) return ReadOrMakeInputs(inputs, arguments.inputs, arguments.session_options.seed, making);
  if (arguments.prompt && !signature->takes_prompt)
    Invalid("--prompt: the model takes none, since it only continues what another has begun");
  const MemoryLimit limit(arguments.inputs.memory_limit);
  Feeder feeder(arguments, *std::move(signature), making);
  const int64_t context = arguments.context.value_or(kDefaultContext);
  std::vector<NamedValue> run = arguments.prompt ? feeder.Run(0, context, making) : feeder.Run(context, 1, making);
  feeder.NoteAssumptions();
  if (!arguments.context) Note(fmt::format("the model is a decoder; assuming --context {}", context));
  return run;
}

}  // namespace ortlite::cli
