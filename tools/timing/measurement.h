// What `bench` measures of ortlite.
#pragma once

#include <optional>
#include <vector>

#include "tools/arguments.h"
#include "tools/decoding/generation.h"
#include "tools/peer/onnxruntime.h"

namespace ortlite::cli {

struct Measurement {
  Timing timing;
  double arena_mib = 0;  // Of all sessions.
  double peak_rss_mib = 0;
  int threads = 0;                       // Of each session.
  std::optional<Generation> generation;  // A decoder has this in place of `inputs`.
  bool bound = false;                    // Its caches were updated in place.
  std::vector<NamedValue> inputs;
  std::vector<NamedValue> outputs;  // To hold against a peer's.
};

// The sessions' threads are gone when this returns, so they cannot disturb a peer.
Measurement Measure(const Arguments& arguments);

}  // namespace ortlite::cli
