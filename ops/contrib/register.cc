// The operators of the domain com.microsoft, which onnxruntime's optimizers and quantizers write.
#include "ops/registry.h"

namespace ortlite {

void RegisterAttentionLstm(Registry& registry);
void RegisterDeltaNet(Registry& registry);
void RegisterEarlyForms(Registry& registry);
void RegisterFused(Registry& registry);
void RegisterFusedAttention(Registry& registry);
void RegisterFusedLayers(Registry& registry);
void RegisterFusedNorms(Registry& registry);
void RegisterGates(Registry& registry);
void RegisterGroupQueryAttention(Registry& registry);
void RegisterMatrices(Registry& registry);
void RegisterMixture(Registry& registry);
void RegisterNgramHashes(Registry& registry);
void RegisterOrdered(Registry& registry);
void RegisterPackedAttention(Registry& registry);
void RegisterPagedAttention(Registry& registry);
void RegisterPositions(Registry& registry);
void RegisterQuantizedLstm(Registry& registry);
void RegisterRegions(Registry& registry);
void RegisterSmallWeights(Registry& registry);
void RegisterSparseAttention(Registry& registry);
void RegisterStates(Registry& registry);

void RegisterContribOps(Registry& registry) {
  RegisterAttentionLstm(registry);
  RegisterDeltaNet(registry);
  RegisterEarlyForms(registry);
  RegisterFused(registry);
  RegisterFusedAttention(registry);
  RegisterFusedLayers(registry);
  RegisterFusedNorms(registry);
  RegisterGates(registry);
  RegisterGroupQueryAttention(registry);
  RegisterMatrices(registry);
  RegisterMixture(registry);
  RegisterNgramHashes(registry);
  RegisterOrdered(registry);
  RegisterPackedAttention(registry);
  RegisterPagedAttention(registry);
  RegisterPositions(registry);
  RegisterQuantizedLstm(registry);
  RegisterRegions(registry);
  RegisterSmallWeights(registry);
  RegisterSparseAttention(registry);
  RegisterStates(registry);
}

}  // namespace ortlite
