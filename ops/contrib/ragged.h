// Ragged batches, in which the tokens of all sequences follow each other without padding. For sequences of the
// lengths 1, 2 and 3, whose padded form is [3, 3]:
//   starts         0 1 3 6              where each begins, and then the number of tokens
//   token offsets  0 3 4 6 7 8  1 2 5   the place of each token in the padded form, and then those of the padding
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/builder.h"

namespace ortlite {

// For the input that holds the starts, which messages call `what`. It needs no elements.
int64_t SequenceCount(const Inputs& inputs, int input, std::string_view what);

// The elements of that input. Throws unless they ascend from 0 to `tokens`.
std::vector<int64_t> SequenceStarts(const Tensor& starts, int64_t tokens);

// From [tokens, width] to [batch, length, width], with zeros as padding, and back.
Wire RestorePadding(Builder& builder, const Wire& tokens, const Wire& offsets);
Wire RemovePadding(Builder& builder, const Wire& padded, const Wire& offsets, int64_t tokens);

// For speculative decoding, a layer with a state can record how the first few tokens of each sequence changed it.
// Returns how many it has room for. `counts` is the input that says how many are wanted.
int64_t CaptureCapacity(const NodeDef& node, int counts);

// Throws unless that input, if it is present, has a number for each sequence.
void ValidateCaptureCounts(const Inputs& inputs, int counts, int64_t sequences);

// How many tokens of a sequence of this length are recorded.
int64_t CapturedTokens(const Inputs& inputs, int counts, int64_t sequence, int64_t length, int64_t capacity);

}  // namespace ortlite
