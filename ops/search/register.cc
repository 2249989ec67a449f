// The operators of com.microsoft that generate whole sequences, and those that serve such generation.
#include "ops/registry.h"

namespace ortlite {

void RegisterAlignment(Registry& registry);
void RegisterMaskedAttention(Registry& registry);
void RegisterNGrams(Registry& registry);
void RegisterSearches(Registry& registry);

void RegisterSearchOps(Registry& registry) {
  RegisterAlignment(registry);
  RegisterMaskedAttention(registry);
  RegisterNGrams(registry);
  RegisterSearches(registry);
}

}  // namespace ortlite
