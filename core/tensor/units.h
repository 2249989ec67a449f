// Copying many units of one size. A unit is a run of bytes that is contiguous on both sides: an element, a pixel, a
// row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ortlite {

// Unit i goes from `from + offsets[i] * element_bytes` to `to + i * unit_bytes`.
void GatherUnits(const std::byte* from, std::span<const int64_t> offsets, int64_t element_bytes, int64_t unit_bytes,
                 std::byte* to);

// Unit i goes from `from + i * from_step` to `to + offsets[i] * element_bytes`, in order: the last for a place stays.
void ScatterUnits(const std::byte* from, int64_t from_step, std::span<const int64_t> offsets, int64_t element_bytes,
                  int64_t unit_bytes, std::byte* to);

// Unit i goes from `from + i * from_step` to `to + i * to_step`.
void CopyUnits(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
               int64_t unit_bytes);

}  // namespace ortlite
