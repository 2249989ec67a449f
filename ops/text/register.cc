#include "ops/registry.h"

namespace ortlite {

void RegisterMurmurHash(Registry& registry);
void RegisterStringNormalizer(Registry& registry);
void RegisterStrings(Registry& registry);
void RegisterTfIdfVectorizer(Registry& registry);
void RegisterTokenizer(Registry& registry);

void RegisterTextOps(Registry& registry) {
  RegisterMurmurHash(registry);
  RegisterStringNormalizer(registry);
  RegisterStrings(registry);
  RegisterTfIdfVectorizer(registry);
  RegisterTokenizer(registry);
}

}  // namespace ortlite
