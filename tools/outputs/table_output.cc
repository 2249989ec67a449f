#include "tools/outputs/table_output.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/tensor/shape.h"
#include "tools/formats/cell_numbers.h"
#include "tools/formats/table.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/process.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr size_t kBufferBytes = 1 << 16;

// The columns of one output.
struct Block {
  Tensor cells;  // [rows, columns]
  std::vector<std::string> names;
};

Block BlockOf(const NamedValue& output, const std::vector<std::string>& labels) {
  const auto& [name, value] = output;
  if (value.kind() != ValueKind::kTensor && !HoldsMaps(value.kind())) {
    Invalid("output {} is {}, which a table cannot hold. Name the others, as in --output NAME=FILE", Quoted(name),
            KindText(value));
  }
  const Tensor tensor = ElementTensors(value)[0];
  Shape shape = tensor.shape();
  if (value.kind() == ValueKind::kMap || shape.empty()) shape.insert(shape.begin(), 1);
  const Shape sample(shape.begin() + 1, shape.end());
  const int64_t width = ElementCount(sample);
  RequireRoom(width, static_cast<int64_t>(sizeof(std::string) + name.size()));
  Block block = {tensor.Reshaped({shape[0], width})};
  if (HoldsMaps(value.kind()) || (width > 1 && width == std::ssize(labels))) {
    for (const std::string& key : HoldsMaps(value.kind()) ? KeyTexts(value.map_keys()) : labels)
      block.names.push_back(fmt::format("{}_{}", name, key));
  } else {
    for (int64_t column = 0; column < width; ++column)
      block.names.push_back(width == 1 ? name : name + IndexText(sample, column));
  }
  return block;
}

// A spreadsheet would compute such a cell, even in quotation marks.
bool PassesForFormula(std::string_view text) {
  text = Trimmed(text, " \t\r\n");
  return text.find_first_of("=+-@") == 0 && text.size() > 1 && !IsNumber(text);
}

// Quotation marks keep the blanks at its ends, and tell "007" from a number for the readers that heed them.
bool NeedsQuotes(std::string_view text) {
  const auto is_special = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == ',' || byte == ';' || byte == '|';
  };
  return text.empty() || Trimmed(text) != text || text.starts_with('#') || std::ranges::any_of(text, is_special) ||
         IsNumber(text);
}

void AppendText(std::string_view text, std::string& line) {
  const bool is_guarded = PassesForFormula(text);
  if (is_guarded) Note("text that a spreadsheet would take for a formula is written with ' before it");
  if (!is_guarded && !NeedsQuotes(text)) {
    line += text;
    return;
  }
  line += is_guarded ? "\"'" : "\"";
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  line += '"';
}

void AppendCell(const Tensor& cells, int64_t position, std::string& line) {
  if (cells.dtype() == DType::kString) return AppendText(cells.values<std::string>()[position], line);
  const std::string number = ElementText(cells, position);
  if (number == "-nan") {
    line += "nan";
  } else {
    line += kRealTypes.Has(cells.dtype()) ? number : "(" + number + ")";
  }
}

}  // namespace

void WriteTable(const std::vector<NamedValue>& outputs, const std::vector<std::string>& labels, char separator,
                StagedFile& file) {
  std::vector<Block> blocks;
  std::unordered_set<std::string> names;
  std::string text;
  for (const NamedValue& output : outputs) {
    const Block& block = blocks.emplace_back(BlockOf(output, labels));
    if (block.cells.shape()[0] != blocks[0].cells.shape()[0]) {
      Invalid("output {} has {}, but output {} has {}, so they make no table. Name some, as in --output NAME=FILE",
              Quoted(outputs[0].name), Counted(blocks[0].cells.shape()[0], "row"), Quoted(output.name),
              block.cells.shape()[0]);
    }
    for (const std::string& name : block.names) {
      if (!names.insert(name).second)
        Invalid("two columns of {} would be called {}", Quoted(file.path()), Quoted(name));
      AppendText(name, text);
      text += separator;
    }
  }
  if (names.empty()) Invalid("the outputs give {} no columns", Quoted(file.path()));
  text.back() = '\n';
  for (int64_t row = 0; row < blocks[0].cells.shape()[0]; ++row) {
    for (const Block& block : blocks) {
      const int64_t width = block.cells.shape()[1];
      for (int64_t column = 0; column < width; ++column) {
        AppendCell(block.cells, row * width + column, text);
        text += separator;
      }
    }
    text.back() = '\n';
    if (text.size() < kBufferBytes) continue;
    CheckInterruption();
    file.Write(text);
    text.clear();
  }
  file.Write(text);
}

}  // namespace ortlite::cli
