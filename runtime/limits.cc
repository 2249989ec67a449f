#include "runtime/limits.h"

#include <string>
#include <string_view>

#include "core/error.h"

namespace ortlite {
namespace {

std::string Remedy(std::string_view limit) {
  return fmt::format("Raise it with --{0}-limit, {0}_limit in Python, or ModelOptions::limits.{1}", limit,
                     limit == "node" ? "nodes" : limit);
}

}  // namespace

void CheckLimits(const Limits& limits) {
  if (limits.rank < 1 || limits.rank > kHighestRankLimit) {
    Invalid("the rank limit is {}, but must be from 1 to {}", limits.rank, kHighestRankLimit);
  }
  if (limits.nesting < 0 || limits.nesting > kHighestNestingLimit) {
    Invalid("the nesting limit is {}, but must be from 0 to {}", limits.nesting, kHighestNestingLimit);
  }
  if (limits.nodes < 1) Invalid("the node limit is {}, but must be 1 or more", limits.nodes);
}

void RequireRankWithin(const Limits& limits, int64_t rank) {
  if (rank <= limits.rank) return;
  Unsupported("a tensor has {} axes, but the rank limit is {}. {}", rank, limits.rank, Remedy("rank"));
}

void RequireNestingWithin(const Limits& limits, int depth) {
  if (depth <= limits.nesting) return;
  Unsupported("subgraphs and function calls nest deeper than the nesting limit of {}. {}", limits.nesting,
              Remedy("nesting"));
}

void RequireNodesWithin(const Limits& limits, int64_t nodes) {
  if (nodes <= limits.nodes) return;
  Unsupported("with its functions inlined, the model has more nodes than the node limit of {}. {}", limits.nodes,
              Remedy("node"));
}

}  // namespace ortlite
