#include "ops/registry.h"

namespace ortlite {

void RegisterStringNormalizer(Registry& registry);
void RegisterStrings(Registry& registry);
void RegisterTfIdfVectorizer(Registry& registry);

void RegisterTextOps(Registry& registry) {
  RegisterStringNormalizer(registry);
  RegisterStrings(registry);
  RegisterTfIdfVectorizer(registry);
}

}  // namespace ortlite
