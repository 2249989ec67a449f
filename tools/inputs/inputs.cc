#include "tools/inputs/inputs.h"

#include <algorithm>

#include "core/error.h"
#include "core/system/files.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "runtime/onnx/proto_file.h"
#include "tools/formats/content.h"
#include "tools/formats/literal.h"
#include "tools/formats/media_files.h"
#include "tools/formats/npy.h"
#include "tools/formats/text_file.h"
#include "tools/inputs/conform.h"
#include "tools/inputs/map_input.h"
#include "tools/inputs/media_inputs.h"
#include "tools/inputs/seeded.h"
#include "tools/inputs/table_input.h"
#include "tools/support/maps.h"
#include "tools/support/memory_limit.h"
#include "tools/support/numbers.h"
#include "tools/support/paths.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// Of [batch, a, ..., z], whether z rather than a holds the channels.
bool SeemsChannelsLast(const Shape& shape, const ValueInfo& declared) {
  if (declared.shape) {
    const std::vector<Dimension>& axes = *declared.shape;
    const Dimension& first = axes[1];
    const Dimension& last = axes.back();
    if (first.size && !last.size) return false;
    if (last.size && std::none_of(axes.begin() + 1, axes.end() - 1, [](const Dimension& axis) { return axis.size; }))
      return true;
    if (first.size) return *last.size <= kMostPictureChannels && *first.size > *last.size;
  }
  return shape.back() <= kMostPictureChannels && shape[1] > shape.back();
}

void FindSpatialAxes(Feed& feed, const ValueInfo& declared, std::optional<bool> channels_last) {
  Shape shape = feed.value.tensor().shape();
  if (declared.shape && declared.shape->size() == shape.size() + 1) shape.insert(shape.begin(), 1);
  const int rank = static_cast<int>(shape.size());
  if (rank == 0 || (declared.shape && std::ssize(*declared.shape) != rank)) return;
  feed.channels_last = rank > 2 && channels_last.value_or(SeemsChannelsLast(shape, declared));
  const int first = feed.channels_last ? 1 : std::min(2, rank - 1);
  for (int axis = first; axis < rank - (feed.channels_last ? 1 : 0); ++axis) feed.spatial_axes.push_back(axis);
}

// A typed value has no type of its own, so it takes the input's without remark.
Tensor LiteralFor(const std::string& text, const ValueInfo& declared) {
  if (declared.kind == ValueKind::kSequence)
    Invalid("input {} is a sequence. Pass a SequenceProto .pb file", Quoted(declared.name));
  const bool bare_text = declared.dtype == DType::kString && !text.starts_with('[');
  if (bare_text) Note(fmt::format("input {}: no file has that name, so it is the text itself", Quoted(declared.name)));
  Tensor tensor = bare_text ? Tensor::From<std::string>({}, {text}) : ParseLiteral(text);
  if (tensor.rank() == 0 && declared.shape) tensor = tensor.Reshaped(Shape(declared.shape->size(), 1));
  if (tensor.size() == 0 && declared.dtype != DType::kUndefined) return {declared.dtype, tensor.shape()};
  if (declared.dtype == DType::kUndefined) {
    return tensor.dtype() == DType::kFloat64 ? ConvertTensor(tensor, DType::kFloat32) : tensor;
  }
  if (kFloatTypes.Has(declared.dtype) && kRealTypes.Has(tensor.dtype()))
    tensor = ConvertTensor(tensor, DType::kFloat64);
  return ConformTypedValue(tensor, declared);
}

bool IsLiteral(const std::string& text, const ValueInfo& declared) {
  if (Exists(text)) return false;
  const std::string extension = ToPath(text).extension().string();
  const bool names_file = extension == ".npy" || extension == ".npz" || extension == ".pb";
  return LooksLikeLiteral(text) || (declared.dtype == DType::kString && !names_file);
}

Feed ReadMaps(const Source& source, const ValueInfo& declared, const InputOptions& options) {
  std::string json = source.text;
  const bool is_typed = !Exists(source.text) && LooksLikeJson(source.text);
  if (!is_typed) {
    const InputFile file(source.text);
    const Content content = ContentOf(file);
    if (content == Content::kOther) return {declared.name, ReadStoredValue(source, declared)};
    if (content != Content::kText) {
      Invalid("input {} is a {}, which {} cannot hold. Pass JSON, CSV or a .pb file", Quoted(declared.name),
              DescribeType(declared), Quoted(source.text));
    }
    json = DecodeText(ReadFile(file));
    if (!LooksLikeJson(json)) return ReadTableInputs(file, {declared}, options)[0];
  }
  try {
    return ReadJsonMaps(json, declared);
  } catch (const Error& error) {
    Fail(error.kind(), "cannot read input {} from {}: {}", Quoted(declared.name), Quoted(source.text), error.what());
  }
}

Feed ReadUnconformed(const Source& source, const ValueInfo& declared, const InputOptions& options) {
  if (HoldsMaps(declared.kind)) return ReadMaps(source, declared, options);
  if (IsLiteral(source.text, declared)) return {declared.name, LiteralFor(source.text, declared)};
  const InputFile file(source.text);
  const Content content = ContentOf(file);
  if (declared.kind == ValueKind::kSequence && content != Content::kOther) {
    Invalid("input {} is a sequence, which {} cannot hold. Pass a SequenceProto .pb file", Quoted(declared.name),
            Quoted(source.text));
  }
  if (content == Content::kPicture && declared.dtype == DType::kUint8 && declared.shape &&
      declared.shape->size() == 1) {
    Note(fmt::format("input {} takes bytes, so it gets the picture's file undecoded", Quoted(declared.name)));
    Tensor bytes(DType::kUint8, {file.size()});
    file.Read(0, file.size(), bytes.data());
    return {declared.name, bytes};
  }
  if (content == Content::kPicture) return PictureFeed(file, declared, options.picture, options.any_size);
  if (content == Content::kSound) return SoundFeed(file, declared);
  Feed feed = content == Content::kText ? ReadTableInputs(file, {declared}, options)[0]
                                        : Feed{declared.name, ReadStoredValue(source, declared)};
  if (feed.value.kind() == ValueKind::kTensor && feed.rows == nullptr)
    FindSpatialAxes(feed, declared, options.picture.channels_last);
  return feed;
}

// Other errors name the input or its file themselves.
template <typename Make>
auto NamingOnLackOfMemory(const ValueInfo& input, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    Fail(error.kind(), "input {}: {}", Quoted(input.name), error.what());
  }
}

Feed ReadFeed(const Source& source, ValueInfo declared, const InputOptions& options) {
  Feed feed = ReadUnconformed(source, declared, options);
  if (feed.is_picture() || feed.value.kind() != ValueKind::kTensor) return feed;
  if (options.any_size && declared.shape) {
    for (const int axis : feed.spatial_axes) (*declared.shape)[axis].size.reset();
  }
  feed.value = Conform(feed.value.tensor(), declared);
  return feed;
}

// The one word without a name goes to all inputs that are left, if it is a table that has columns for them.
std::vector<std::optional<Source>> FindSources(const std::vector<InputWord>& words,
                                               const std::vector<ValueInfo>& declared, const InputOptions& options) {
  std::vector<std::optional<Source>> sources = AssignSources(words, declared);
  const auto is_unnamed = [](const InputWord& word) { return !word.input; };
  const std::vector<ValueInfo> open = UnnamedInputs(words, declared);
  if (open.size() < 2 || std::ranges::count_if(words, is_unnamed) != 1) return sources;
  const std::string& path = std::ranges::find_if(words, is_unnamed)->text;
  if (CountNamedColumns(path, open, options.columns) == 0) return sources;
  for (const ValueInfo& input : open)
    sources[std::ranges::find(declared, input.name, &ValueInfo::name) - declared.begin()] = {.text = path,
                                                                                             .is_shared = true};
  return sources;
}

std::vector<Feed> ReadGiven(const std::vector<std::optional<Source>>& sources, const std::vector<ValueInfo>& declared,
                            const InputOptions& options) {
  std::vector<Feed> feeds;
  std::vector<ValueInfo> sharing;
  std::string table;
  for (size_t index = 0; index < declared.size(); ++index) {
    if (!sources[index]) continue;
    const ValueInfo& input = declared[index];
    if (sources[index]->is_shared) {
      sharing.push_back(input);
      table = sources[index]->text;
    } else {
      feeds.push_back(NamingOnLackOfMemory(input, [&] { return ReadFeed(*sources[index], input, options); }));
    }
  }
  if (!sharing.empty())
    std::ranges::move(ReadTableInputs(InputFile(table), sharing, options), std::back_inserter(feeds));
  const auto is_table = [](const std::optional<Source>& source) {
    return source && Exists(source->text) && ContentOf(InputFile(source->text)) == Content::kText;
  };
  if (!options.columns.empty() && std::ranges::none_of(sources, is_table))
    Warn("--columns is ignored, since no input is a table");
  if (std::ranges::none_of(feeds, &Feed::is_picture) && options.picture.resize) {
    Warn("--resize is ignored, since no input is a picture");
  }
  return feeds;
}

std::vector<ValueInfo> Missing(const std::vector<std::optional<Source>>& sources,
                               const std::vector<ValueInfo>& declared) {
  std::vector<ValueInfo> missing;
  for (size_t index = 0; index < declared.size(); ++index) {
    if (!sources[index] && !declared[index].has_default && !declared[index].optional)
      missing.push_back(declared[index]);
  }
  return missing;
}

}  // namespace

Value ReadStoredValue(const Source& source, const ValueInfo& declared) {
  if (source.array) return ReadNpz(source.text, *source.array, declared.dtype);
  const InputFile file(source.text);
  // An empty sequence or optional can be a message of no bytes.
  if (file.size() == 0 && (declared.kind == ValueKind::kTensor || declared.kind == ValueKind::kMap) &&
      !declared.optional)
    Invalid("{} is empty", Quoted(source.text));
  if (ContentOf(file) == Content::kNpy) return ReadNpy(file, declared.dtype);
  RefuseForeignContent(file);
  try {
    return ReadValueProto(source.text, declared);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) throw;
    Fail(error.kind(), "{} is no .npy file, .npz file, CSV in UTF-8, PNG, JPEG or WAV, and no readable .pb file: {}",
         Quoted(source.text), error.what());
  }
}

std::vector<Feed> ReadFeeds(const std::vector<InputWord>& words, const std::vector<ValueInfo>& declared,
                            const InputOptions& options) {
  const MemoryLimit limit(options.memory_limit);
  const std::vector<std::optional<Source>> sources = FindSources(words, declared, options);
  const std::vector<std::string> missing = NamesOf(Missing(sources, declared));
  if (!missing.empty())
    Invalid("missing input {}: pass --input NAME=FILE, or a table with their names in its header. {}",
            QuotedList(missing), ListInputs(declared));
  return ReadGiven(sources, declared, options);
}

std::vector<NamedValue> ReadOrMakeInputs(const std::vector<ValueInfo>& declared, const InputOptions& options,
                                         std::optional<uint64_t> seed, Making making) {
  const MemoryLimit limit(options.memory_limit);
  const std::vector<std::optional<Source>> sources =
      FindSources(WordsOfOneRun(options.words, declared), declared, options);
  const std::vector<Feed> feeds = ReadGiven(sources, declared, options);
  for (const Feed& feed : feeds) {
    if (feed.rows != nullptr)
      Note(fmt::format("input {} takes one row at a time, and gets the first", Quoted(feed.name)));
  }
  std::vector<NamedValue> inputs = Finished(feeds);
  ShapeChooser shapes(declared, options.dimensions, inputs);
  for (const ValueInfo& input : Missing(sources, declared)) {
    if (HoldsMaps(input.kind)) {
      inputs.emplace_back(input.name, SeededMap(input, options, seed.value_or(0) + inputs.size()));
      if (making == Making::kSeeded) Note(fmt::format("input {}: seeded {}", Quoted(input.name), DescribeType(input)));
      continue;
    }
    const TensorType type = shapes.Choose(input);
    const bool hollow =
        making == Making::kShapesOnly && input.kind == ValueKind::kTensor && ElementCount(type.shape) > kBlockSize;
    const auto seeded = [&] { return SeededValue(input, type, seed.value_or(0) + inputs.size()); };
    inputs.emplace_back(input.name, hollow ? Placeholder(type.dtype, type.shape) : NamingOnLackOfMemory(input, seeded));
    if (making == Making::kSeeded) Note(fmt::format("input {}: seeded {}", Quoted(input.name), ToString(type)));
  }
  shapes.NoteAssumptions();
  return inputs;
}

}  // namespace ortlite::cli
