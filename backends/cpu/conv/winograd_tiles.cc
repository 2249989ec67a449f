// The way of a WinogradConv's tiles into the transformed domain, and back.
#include "backends/cpu/conv/winograd.h"

namespace ortlite::cpu {

TileIndex WinogradConv::IndexOf(int64_t tile) const {
  TileIndex index{};
  for (size_t axis = axes_.size(); axis-- > 0; tile /= axes_[axis].tiles) index[axis] = tile % axes_[axis].tiles;
  return index;
}

// Moves on by `count` tiles, which must all lie in the current line.
void WinogradConv::Advance(TileIndex& tile, int64_t count) const {
  tile[axes_.size() - 1] += count - 1;
  for (size_t axis = axes_.size(); axis-- > 0 && ++tile[axis] == axes_[axis].tiles;) tile[axis] = 0;
}

int64_t WinogradConv::StripAt(const TileIndex& tile, int64_t most) const {
  const int64_t column = tile[axes_.size() - 1];
  if (transformed_.size() == 1) return std::min({kMostAlikeTiles, most, axes_.back().AlikeFrom(column)});
  return std::min({strip_tiles_, most, axes_.back().tiles - column});
}

// The caller has to set the offsets.
TileSource WinogradConv::SourceOf(const ConvRun& run, const Affine& prologue) const {
  return {.data = run.input(),
          .fill = fill_.data(),
          .prologue = has_prologue_ ? &prologue : nullptr,
          .ahead = input_ahead_,
          .gains = quiet_windows_.gains()};
}

void WinogradConv::TransformInputs(const ConvRun& run, const Block& block, Range tiles, int worker) const {
  float* buffer = buffer_.In(run.context.scratch_of(worker));
  std::array<int64_t, size_t{kMostPoints} * kMostPoints> line_offsets;
  TileIndex tile = IndexOf(tiles.begin);
  for (int64_t position = tiles.begin, count = 0; position < tiles.end; position += count, Advance(tile, count)) {
    float* to = block.inputs + (position - block.first_tile) * input_pitch_;
    count = StripAt(tile, tiles.end - position);
    float* energy = block.energies + (position - block.first_tile);
    const Affine prologue = has_prologue_ ? run.PrologueOf(tile[0]) : Affine();
    TileSource source = SourceOf(run, prologue);
    if (transformed_.size() == 1) {
      TransformAlongOneAxis(source, tile, count, to, energy);
      continue;
    }
    if (count > 1) {
      TransformStrip(source, tile, count, to, buffer, energy);
      continue;
    }
    source.line_offsets = line_offsets.data();
    *energy = 0;
    TileIndex split{};
    for (int64_t piece = 0; piece < splits_; ++piece, to += inputs_) {
      // The first transformed axis gives the points, and all others the lines.
      line_offsets[0] = 0;
      int lines = 1;
      for (int index = static_cast<int>(axes_.size()); index-- > 0;) {
        const TileAxis& axis = axes_[index];
        const auto [offsets, shift] = axis.OffsetsOf(tile[index], split[index]);
        for (int line = 0; line < lines; ++line) line_offsets[line] += shift;
        if (index == transformed_[0]) {
          source.point_offsets = offsets;
          continue;
        }
        for (int point = axis.points(); point-- > 0;) {
          for (int line = 0; line < lines; ++line)
            line_offsets[point * lines + line] = line_offsets[line] + offsets[point];
        }
        lines *= axis.points();
      }
      *energy += TransformPiece(source, to, buffer);
      for (size_t axis = axes_.size(); axis-- > 0 && ++split[axis] == axes_[axis].splits;) split[axis] = 0;
    }
  }
  Screen(run, block, tiles);
}

void WinogradConv::Screen(const ConvRun& run, const Block& block, Range tiles) const {
  TileIndex tile = IndexOf(tiles.begin);
  for (int64_t position = tiles.begin, count = 0; position < tiles.end; position += count, Advance(tile, count)) {
    count = std::min(tiles.end - position, axes_.back().tiles - tile[axes_.size() - 1]);
    const Affine prologue = has_prologue_ ? run.PrologueOf(tile[0]) : Affine();
    const float* energies = block.energies + (position - block.first_tile);
    quiet_windows_.Screen(SourceOf(run, prologue), tile, {energies, energies + count},
                          block.suspect + (position - block.first_tile));
  }
}

// Each column is transformed once, for all tiles that hold it.
void WinogradConv::TransformStrip(TileSource source, const TileIndex& tile, int64_t count, float* to, float* buffer,
                                  float* tile_energies) const {
  const TileAxis& down = axes_[1];
  const TileAxis& across = axes_[2];
  std::array<int64_t, kMostStripTiles * kMostPoints> columns;
  const TileAxis::Offsets image = axes_[0].OffsetsOf(tile[0], 0);
  const TileAxis::Offsets rows = down.OffsetsOf(tile[1], 0);
  for (int64_t index = 0; index < count; ++index) {
    const auto [offsets, shift] = across.OffsetsOf(tile[2] + index, 0);
    const int64_t start = image.points[0] + image.shift + rows.shift + shift;
    for (int point = 0; point < across.points(); ++point)
      columns[index * across.outputs + point] = start + offsets[point];
  }
  alignas(64) std::array<float, kMostStripTiles * kMostPoints * kMostLanes> energies;
  source.line_offsets = columns.data();
  source.point_offsets = rows.points;
  source.line_energies = energies.data();
  const int64_t width = (inputs_ + cpu_.simd.lanes - 1) & -cpu_.simd.lanes;
  const int64_t lines = (count - 1) * across.outputs + across.points();
  cpu_.simd.input_transforms[down.points()].gather(source, {buffer, width, lines * width}, lines, inputs_);
  for (int point = 0; point < down.points(); ++point, to += across.points() * point_pitch_) {
    cpu_.simd.input_transforms[across.points()].apply({buffer + point * lines * width, across.outputs * width, width},
                                                      {to, input_pitch_, point_pitch_}, count, width);
  }
  const int64_t lanes = cpu_.simd.lanes;
  for (int64_t index = 0; index < count; ++index) {
    tile_energies[index] = static_cast<float>(
        cpu_.simd.combine_row(Combination::kSum, &energies[index * across.outputs * lanes], across.points() * lanes));
  }
}

// Each tile is one line of points, and the tiles are alike.
void WinogradConv::TransformAlongOneAxis(TileSource source, const TileIndex& tile, int64_t count, float* to,
                                         float* tile_energies) const {
  std::array<int64_t, kMostAlikeTiles> shifts;
  axes_.back().ShiftsFrom(tile[axes_.size() - 1], std::span(shifts).first(count));
  std::array<int64_t, kMostAlikeTiles> line_offsets;
  alignas(64) std::array<float, kMostAlikeTiles * kMostLanes> lane_energies;
  std::array<float, kMostAlikeTiles> energies;
  source.line_offsets = line_offsets.data();
  source.line_energies = lane_energies.data();
  std::fill_n(tile_energies, count, 0.0F);
  const auto gather = cpu_.simd.input_transforms[axes_[transformed_[0]].points()].gather;
  TileIndex split{};
  for (int64_t piece = 0; piece < splits_; ++piece, to += inputs_) {
    int64_t start = 0;
    for (int index = 0; index < std::ssize(axes_); ++index) {
      const auto [offsets, shift] = axes_[index].OffsetsOf(tile[index], split[index]);
      if (index == transformed_[0]) source.point_offsets = offsets;
      start += shift + (index == transformed_[0] ? 0 : offsets[0]);
    }
    for (int64_t line = 0; line < count; ++line) line_offsets[line] = start + shifts[line];
    gather(source, {to, input_pitch_, point_pitch_}, count, inputs_);
    cpu_.simd.combine_short_rows(Combination::kSum, lane_energies.data(), count, cpu_.simd.lanes, energies.data());
    for (int64_t line = 0; line < count; ++line) tile_energies[line] += energies[line];
    for (size_t axis = axes_.size(); axis-- > 0 && ++split[axis] == axes_[axis].splits;) split[axis] = 0;
  }
}

// Returns the piece's energy.
float WinogradConv::TransformPiece(TileSource source, float* to, float* buffer) const {
  const auto& transforms = cpu_.simd.input_transforms;
  const int first = axes_[transformed_.front()].points();
  const int last = axes_[transformed_.back()].points();
  const int middle = transformed_.size() == 3 ? axes_[transformed_[1]].points() : 1;
  const int64_t lines = int64_t{middle} * last;
  const Affine* prologue = source.prologue;
  Affine shifted;
  if (has_prologue_) source.prologue = &shifted;
  float energy = 0;
  for (int64_t channel = 0; channel < inputs_; channel += chunk_) {
    const int64_t count = std::min(chunk_, inputs_ - channel);
    const int64_t width = (count + cpu_.simd.lanes - 1) & -cpu_.simd.lanes;
    source.data += channel > 0 ? chunk_ : 0;
    source.gains = quiet_windows_.gains() + channel;
    if (has_prologue_) shifted = prologue->From(channel);
    energy += transforms[first].gather(source, {buffer, width, lines * width}, lines, count);
    if (middle > 1) {
      transforms[middle].apply({buffer, lines * width, last * width}, {buffer, lines * width, last * width}, first,
                               last * width);
    }
    transforms[last].apply({buffer, last * width, width}, {to + channel, last * point_pitch_, point_pitch_},
                           int64_t{first} * middle, width);
  }
  return energy;
}

void WinogradConv::TransformOutputs(const ConvRun& run, const Block& block, Range tiles, int worker) const {
  float* buffer = buffer_.In(run.context.scratch_of(worker));
  TileIndex tile = IndexOf(tiles.begin);
  for (int64_t position = tiles.begin; position < tiles.end;) {
    const float* products = block.products + (position - block.first_tile) * product_pitch_;
    const int64_t count = StripAt(tile, tiles.end - position);
    // A strip that is not finite is done again tile by tile, so that no result depends on how strips were cut.
    const bool done = count > 1 && (transformed_.size() == 1 ? TransformBackAlongOneAxis(run, tile, count, products)
                                                             : TransformStripBack(run, tile, count, products, buffer));
    const bool* suspect = block.suspect + (position - block.first_tile);
    position += count;
    if (done && !run.prepared_epilogue.has_second_pass() &&
        std::find(suspect, suspect + count, true) == suspect + count) {
      Advance(tile, count);
      continue;
    }
    for (int64_t index = 0; index < count; ++index, products += product_pitch_, Advance(tile, 1)) {
      if (!done && !TransformBack(run, tile, products, buffer)) {
        Redo(run, tile, {}, worker);
        continue;
      }
      if (run.prepared_epilogue.has_second_pass()) {
        ForEachOutput(tile, [&](int64_t, int64_t offset) {
          run.prepared_epilogue.SecondPass({run.context.output<float>() + offset}, 1, outputs_);
        });
      }
      if (!suspect[index]) continue;
      const Affine prologue = has_prologue_ ? run.PrologueOf(tile[0]) : Affine();
      const std::span quiet = quiet_windows_.Find(SourceOf(run, prologue), tile, run.context.scratch_of(worker));
      if (std::ranges::count(quiet, true) > 0) Redo(run, tile, quiet, worker);
    }
  }
}

// Sums the chosen outputs of a tile directly, or all of them if `chosen` is empty.
void WinogradConv::Redo(const ConvRun& run, const TileIndex& tile, std::span<const bool> chosen, int worker) const {
  Range pixels;
  size_t output = 0;
  ForEachOutput(tile, [&](int64_t pixel, int64_t) {
    if (!chosen.empty() && !chosen[output++]) return;
    if (pixel != pixels.end || pixels.size() == kMostPoints) {
      if (pixels.size() > 0) direct_.Redo(run, pixels, worker);
      pixels.begin = pixel;
    }
    pixels.end = pixel + 1;
  });
  direct_.Redo(run, pixels, worker);
}

// The caller has to set the line pitches.
TileTarget WinogradConv::TargetOf(const ConvRun& run, const TileIndex& tile) const {
  int64_t output_offset = output_start_;
  int64_t residual_offset = residual_start_;
  for (size_t index = 0; index < axes_.size(); ++index) {
    const int64_t first = axes_[index].SpanOf(tile[index]).first;
    output_offset += first * axes_[index].output_pitch;
    residual_offset += first * axes_[index].residual_pitch;
  }
  const auto* residual = run.context.input<float>(EpilogueOp::kResidual);
  const TileAxis& last = axes_[transformed_.back()];
  return {{run.context.output<float>() + output_offset, 0, last.interleave * last.output_pitch},
          {residual == nullptr ? nullptr : residual + residual_offset, 0, last.interleave * last.residual_pitch},
          last.SpanOf(tile[transformed_.back()]).count,
          run.epilogue,
          tiles_ahead_ * last.outputs * last.output_pitch,
          tiles_ahead_ * last.outputs * last.residual_pitch};
}

// Returns whether all of its tiles are finite.
bool WinogradConv::TransformStripBack(const ConvRun& run, const TileIndex& tile, int64_t count, const float* products,
                                      float* buffer) const {
  const TileAxis& down = axes_[1];
  const TileAxis& across = axes_[2];
  const auto& transforms = cpu_.simd.output_transforms;
  // The buffer is [row][point across][tile][channel].
  const int64_t run_floats = count * product_pitch_;
  const int64_t row_floats = across.points() * run_floats;
  transforms[down.points()][down.outputs].apply(
      {products, product_point_pitch_, across.points() * product_point_pitch_}, {buffer, run_floats, row_floats},
      across.points(), run_floats);
  const auto scatter = transforms[across.points()][across.outputs].scatter;
  TileTarget target = TargetOf(run, tile);
  target.output.line_pitch = across.outputs * across.output_pitch;
  target.addend.line_pitch = across.outputs * across.residual_pitch;
  target.last_points = across.SpanOf(tile[2] + count - 1).count;
  bool finite = true;
  for (int row = 0; row < down.SpanOf(tile[1]).count; ++row) {
    if (row > 0) target.output.data += down.interleave * down.output_pitch;
    if (row > 0 && target.addend.data != nullptr) target.addend.data += down.interleave * down.residual_pitch;
    finite &= scatter({buffer + row * row_floats, product_pitch_, run_floats}, target, count, outputs_);
  }
  return finite;
}

// With dilation, it is every few tiles that lie at even distances. Returns whether all are finite.
bool WinogradConv::TransformBackAlongOneAxis(const ConvRun& run, TileIndex tile, int64_t count,
                                             const float* products) const {
  const TileAxis& axis = axes_[transformed_[0]];
  const TileAxis& last = axes_.back();
  const auto scatter = cpu_.simd.output_transforms[axis.points()][axis.outputs].scatter;
  bool finite = true;
  for (int64_t phase = 0; phase < std::min(count, last.interleave); ++phase, ++tile[axes_.size() - 1]) {
    TileTarget target = TargetOf(run, tile);
    target.output.line_pitch = last.interleave * last.outputs * last.output_pitch;
    target.addend.line_pitch = last.interleave * last.outputs * last.residual_pitch;
    finite &= scatter({products + phase * product_pitch_, last.interleave * product_pitch_, product_point_pitch_},
                      target, CeilDiv(count - phase, last.interleave), outputs_);
  }
  return finite;
}

// Returns whether the tile is finite.
bool WinogradConv::TransformBack(const ConvRun& run, const TileIndex& tile, const float* products,
                                 float* buffer) const {
  if (transformed_.size() == 1) return TransformBackAlongOneAxis(run, tile, 1, products);
  const auto transform = [&](const TileAxis& axis) -> const OutputTransform& {
    return cpu_.simd.output_transforms[axis.points()][axis.outputs];
  };
  const auto count = [&](int axis) { return axes_[axis].SpanOf(tile[axis]).count; };
  const TileAxis& first = axes_[transformed_.front()];
  const TileAxis& last = axes_[transformed_.back()];
  TileTarget target = TargetOf(run, tile);
  float* const output = target.output.data;
  const float* const residual = target.addend.data;
  const int line_axis = transformed_[transformed_.size() - 2];
  const TileAxis& middle = axes_[line_axis];
  target.output.line_pitch = middle.interleave * middle.output_pitch;
  target.addend.line_pitch = middle.interleave * middle.residual_pitch;
  const bool volume = transformed_.size() == 3;
  const int64_t planes = volume ? count(transformed_.front()) : 1;
  const int64_t lines = int64_t{last.points()} * (volume ? middle.points() : 1);
  bool finite = true;
  for (int64_t channel = 0; channel < outputs_; channel += chunk_) {
    const int64_t width = std::min(chunk_, (outputs_ - channel + cpu_.simd.lanes - 1) & -cpu_.simd.lanes);
    const int64_t line = last.points() * width;
    transform(first).apply({products + channel, product_point_pitch_, lines * product_point_pitch_},
                           {buffer, width, lines * width}, lines, width);
    if (volume) transform(middle).apply({buffer, lines * width, line}, {buffer, lines * width, line}, planes, line);
    target.epilogue = run.epilogue.From(channel);
    for (int64_t plane = 0; plane < planes; ++plane) {
      target.output.data = output + channel + plane * first.interleave * first.output_pitch;
      if (residual != nullptr)
        target.addend.data = residual + channel + plane * first.interleave * first.residual_pitch;
      finite &= transform(last).scatter({buffer + plane * lines * width, line, width}, target, count(line_axis),
                                        std::min(chunk_, outputs_ - channel));
    }
  }
  return finite;
}

void WinogradConv::ForEachOutput(const TileIndex& tile, FunctionRef<void(int64_t, int64_t)> visit) const {
  TileIndex counts;
  TileIndex within{};
  for (size_t index = 0; index < axes_.size(); ++index) counts[index] = axes_[index].SpanOf(tile[index]).count;
  do {
    int64_t pixel = 0;
    int64_t offset = output_start_;
    for (size_t index = 0; index < axes_.size(); ++index) {
      const TileAxis& axis = axes_[index];
      const int64_t output = axis.SpanOf(tile[index]).first + within[index] * axis.interleave;
      pixel = pixel * axis.size + output;
      offset += output * axis.output_pitch;
    }
    visit(pixel, offset);
  } while (NextIndex(std::span(within).first(axes_.size()), counts));
}

}  // namespace ortlite::cpu
