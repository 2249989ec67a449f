#include "tools/inputs/map_input.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "tools/formats/named_table.h"
#include "tools/graph/outline.h"
#include "tools/inputs/cell_values.h"
#include "tools/inputs/seeded.h"
#include "tools/inputs/table_shapes.h"
#include "tools/support/json.h"
#include "tools/support/maps.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr int kSeededKeys = 8;
constexpr int kNoKey = -1;

DType ValueType(const ValueInfo& declared) {
  return declared.dtype == DType::kUndefined ? DType::kFloat32 : declared.dtype;
}

Tensor KeysOf(const std::vector<std::string>& names, DType dtype) {
  if (dtype == DType::kString) return Tensor::From<std::string>({std::ssize(names)}, names);
  std::vector<int64_t> numbers;
  for (const std::string& name : names) {
    const std::optional<int64_t> number = ParseNumber<int64_t>(name);
    if (!number) Invalid("the key {} is not an int64", Quoted(name));
    numbers.push_back(*number);
  }
  return IntsTensor(numbers);
}

Value MapOf(const std::vector<JsonEntry>& entries, const ValueInfo& declared) {
  const bool takes_text = declared.dtype == DType::kString;
  std::vector<std::string> keys;
  std::vector<std::string> values;
  for (const auto& [key, value, is_text] : entries) {
    if (takes_text && !is_text) Invalid("the value of {} is not a string", Quoted(key));
    if (is_text && !takes_text)
      Invalid("the value of {} is text, but must be a number. A category is written as {}: 1", Quoted(key),
              Quoted(key + "=" + value));
    keys.push_back(key);
    values.push_back(value);
  }
  const Shape shape = {std::ssize(values)};
  const auto plain = [&](int64_t at) { return std::string_view(values[at]); };
  const auto refuse = [&](int64_t at, std::string_view reason) {
    Invalid("the value {} of {} {}", values[at], Quoted(keys[at]), reason);
  };
  return Value::Map(KeysOf(keys, declared.key_dtype), takes_text
                                                          ? Tensor::From<std::string>(shape, values)
                                                          : ConvertNumbers(shape, ValueType(declared), plain, refuse));
}

Value SequenceOf(const FeedRows& maps, const ValueInfo& declared) {
  const Tensor keys = maps.count > 0 ? maps.value(0).map_keys() : KeysOf({}, declared.key_dtype);
  Tensor values(ValueType(declared), {maps.count, keys.size()});
  for (int64_t row = 0; row < maps.count; ++row) {
    const std::optional<Tensor> own = ValuesInOrder(maps.value(row), keys);
    if (!own)
      Invalid("the maps of a sequence must have the same keys, but {} and {} differ", maps.name(0), maps.name(row));
    CopyElements(*own, 0, values, row * keys.size(), keys.size());
  }
  return Value::MapSequence(keys, values);
}

Feed FeedOf(FeedRows maps, const ValueInfo& declared) {
  if (declared.kind == ValueKind::kMapSequence) return {declared.name, SequenceOf(maps, declared)};
  if (maps.count == 0) Invalid("it holds no map");
  Feed feed = {declared.name, maps.value(0)};
  if (maps.count > 1) feed.rows = std::make_shared<const FeedRows>(std::move(maps));
  return feed;
}

// What the columns of a table give to its maps.
struct MapColumns {
  std::vector<std::string> keys;      // Those of `plain`, in its order, and then the categories.
  std::vector<size_t> plain;          // A cell is the value of the column's key.
  std::vector<size_t> categories;     // A cell names a key, whose value is 1.
  std::vector<std::string> prefixes;  // For each of those, as "city=".
};

// "city" of "city=Paris", or nothing.
std::string FeatureOf(const std::string& word) {
  const size_t equals = word.find('=');
  return equals == std::string::npos ? "" : word.substr(0, equals);
}

// The names that a header may have: the vocabulary, and then the features of its categories.
std::vector<std::string> HeaderNames(const std::vector<std::string>& vocabulary, bool has_categories) {
  std::vector<std::string> names = vocabulary;
  std::unordered_set<std::string> known(names.begin(), names.end());
  for (const std::string& word : vocabulary) {
    const std::string feature = FeatureOf(word);
    if (has_categories && !feature.empty() && known.insert(feature).second) names.push_back(feature);
  }
  return names;
}

// `names` come from HeaderNames. Those that --columns leaves out may lack a column.
MapColumns FindColumns(const NamedTable& table, const std::vector<std::string>& names, size_t vocabulary_size,
                       const std::vector<std::string>& chosen) {
  std::vector<std::optional<size_t>> found = table.Find(names);
  if (!chosen.empty()) {
    const std::vector<std::optional<size_t>> kept = table.Find(chosen);
    for (size_t index = 0; index < chosen.size(); ++index) {
      if (!kept[index]) Invalid("--columns: {}", table.LackText(chosen[index], table.OtherColumns(kept)));
      if (std::ranges::count(found, kept[index]) == 0)
        Invalid("--columns: the model's vocabulary has no {}.{}", Quoted(chosen[index]),
                Suggestion(chosen[index], names));
    }
    for (std::optional<size_t>& column : found) column = std::ranges::count(kept, column) > 0 ? column : std::nullopt;
  }
  MapColumns columns;
  std::unordered_set<std::string> features;
  for (size_t index = 0; index < names.size(); ++index) {
    if (!found[index]) continue;
    features.insert(names[index]);
    (index < vocabulary_size ? columns.plain : columns.categories).push_back(*found[index]);
    index < vocabulary_size ? columns.keys.push_back(names[index]) : columns.prefixes.push_back(names[index] + "=");
  }
  std::vector<size_t> unused = table.OtherColumns(found);
  for (size_t index = 0; index < vocabulary_size; ++index) {
    const std::string feature = FeatureOf(names[index]);
    if (found[index]) continue;
    if (features.contains(feature)) {
      columns.keys.push_back(names[index]);
    } else if (chosen.empty()) {
      Invalid("{} If the model is to get none, list the others with --columns",
              table.LackText(feature.empty() ? names[index] : feature, unused));
    }
  }
  std::erase_if(unused, [&](size_t column) { return table.name(column).empty(); });
  if (!unused.empty()) Note("the maps leave out " + ColumnList(table.header(), unused));
  return columns;
}

// For each row and column, plain ones first, the position of its key or kNoKey.
std::vector<int> KeyPositions(const NamedTable& table, const MapColumns& columns) {
  std::unordered_map<std::string, int> categories;
  for (size_t at = columns.plain.size(); at < columns.keys.size(); ++at)
    categories[columns.keys[at]] = static_cast<int>(at);
  const Tensor texts = ReadTexts(table.rows(), columns.categories);
  auto text = texts.values<std::string>().begin();
  std::vector<bool> noted(columns.categories.size());
  std::vector<int> positions;
  for (const Table::Row& row : table.rows()) {
    for (int at = 0; at < std::ssize(columns.plain); ++at)
      positions.push_back(row.cells[columns.plain[at]].empty() ? kNoKey : at);
    for (size_t at = 0; at < columns.categories.size(); ++at, ++text) {
      const auto found = categories.find(columns.prefixes[at] + *text);
      positions.push_back(found != categories.end() ? found->second : kNoKey);
      if (found != categories.end() || text->empty() || noted[at]) continue;
      noted[at] = true;
      Note(fmt::format("{}: the model knows no category {}, so it gets none there, nor for others like it",
                       PlaceText(row.number, columns.categories[at]), Quoted(*text)));
    }
  }
  return positions;
}

FeedRows MapsOf(const NamedTable& table, const MapColumns& columns, const ValueInfo& declared) {
  const DType dtype = ValueType(declared);
  const Tensor cells =
      dtype == DType::kString
          ? ReadTexts(table.rows(), columns.plain)
          : CellNumbers(table.rows(), columns.plain, table.separator(), EmptyCell::kZero).Read(columns.plain, dtype);
  const size_t width = columns.plain.size() + columns.categories.size();
  auto map_of_row = [cells, width, all_keys = KeysOf(columns.keys, declared.key_dtype),
                     one = columns.categories.empty() ? Tensor() : ScalarTensor(dtype, 1),
                     positions = KeyPositions(table, columns)](int64_t row) {
    const std::span<const int> own = std::span(positions).subspan(row * width, width);
    const int64_t plain = cells.shape()[1];
    Tensor keys(all_keys.dtype(), {std::ssize(own) - std::ranges::count(own, kNoKey)});
    Tensor values(cells.dtype(), keys.shape());
    for (int64_t column = 0, entry = 0; column < std::ssize(own); ++column) {
      if (own[column] == kNoKey) continue;
      CopyElements(all_keys, own[column], keys, entry);
      CopyElements(column < plain ? cells : one, column < plain ? row * plain + column : 0, values, entry++);
    }
    return Value::Map(keys, values);
  };
  return {std::ssize(table.rows()), std::move(map_of_row), RowNames(table.rows())};
}

}  // namespace

bool LooksLikeJson(std::string_view text) {
  text = Trimmed(text, " \t\r\n");
  return text.starts_with('{') || text.starts_with('[');
}

Feed ReadJsonMaps(std::string_view text, const ValueInfo& declared) {
  const auto name = [](int64_t index) { return fmt::format("map {}", index + 1); };
  std::vector<Value> maps;
  ParseJsonMaps(text, [&](const std::vector<JsonEntry>& entries) {
    try {
      maps.push_back(MapOf(entries, declared));
    } catch (const Error& error) {
      Fail(error.kind(), "{}: {}", name(std::ssize(maps)), error.what());
    }
  });
  const int64_t count = std::ssize(maps);
  return FeedOf({count, [all = std::move(maps)](int64_t index) { return all[index]; }, name}, declared);
}

Feed ReadMapRows(std::string text, const ValueInfo& declared, const InputOptions& options) {
  std::vector<std::string> vocabulary = ReadVocabulary(options.model_path, declared.name);
  if (vocabulary.empty()) vocabulary = options.columns;
  std::vector<std::string> names = HeaderNames(vocabulary, declared.dtype != DType::kString);
  const std::optional<HeaderPlace> place = FindHeader(text, names);
  if (!place) {
    Invalid("it has no header with the keys of input {}{}", Quoted(declared.name),
            names.empty() ? "" : ", such as " + Quoted(names.back()));
  }
  const NamedTable table(std::move(text), *place);
  if (names.empty()) {
    for (const size_t column : table.OtherColumns({})) {
      if (!table.name(column).empty()) vocabulary.emplace_back(table.name(column));
    }
    names = vocabulary;
  }
  return FeedOf(MapsOf(table, FindColumns(table, names, vocabulary.size(), options.columns), declared), declared);
}

Value SeededMap(const ValueInfo& declared, const InputOptions& options, uint64_t seed) {
  std::vector<std::string> keys = ReadVocabulary(options.model_path, declared.name);
  if (keys.empty()) {
    for (int key = 0; key < kSeededKeys; ++key) keys.push_back(std::to_string(key));
  }
  const Tensor values = SeededValue({}, {ValueType(declared), {std::ssize(keys)}}, seed).tensor();
  if (declared.kind == ValueKind::kMap) return Value::Map(KeysOf(keys, declared.key_dtype), values);
  return Value::MapSequence(KeysOf(keys, declared.key_dtype), values.Reshaped({1, values.size()}));
}

}  // namespace ortlite::cli
