#include "runtime/passes/optimize.h"

#include "runtime/passes/nbits.h"
#include "runtime/passes/programs.h"
#include "runtime/passes/quantized.h"
#include "runtime/passes/rotations.h"
#include "runtime/passes/rules.h"

namespace ortlite {

void Optimize(GraphBuilder& builder, Absorbed& absorbed, const Backend& preferred) {
  GraphEditor editor(builder, absorbed);
  const auto sweep = [&](void (*rule)(GraphEditor&, const TypedNode&)) { editor.Sweep(rule); };
  editor.Sweep([&](GraphEditor& edited, const TypedNode& node) { SpellOutAttention(edited, node, preferred); });
  sweep(RecognizeNorms);
  sweep(RecognizeGelu);
  editor.Sweep(TransposeMover());
  const bool quantized = IsQuantized(editor.graph());
  if (quantized) sweep(StartIntegerProducts);
  if (quantized) sweep(preferred.device() == Device::kCpu ? StartCpuIntegerProducts : SpellOutIntegerProducts);
  if (quantized) sweep(StartNBitsProduct);
  sweep(MovePointwiseConv);
  if (preferred.device() == Device::kCpu) sweep(GateWeights);
  sweep(SeparatePool);
  editor.Sweep(CopyRemover());
  sweep(SeparateBias);
  sweep(HoistActivation);
  sweep(StartFusions);
  sweep(FuseAttention);
  editor.Sweep(CacheFuser(preferred));
  if (preferred.device() == Device::kCpu) sweep(FuseRotation);
  sweep(FuseAffine);
  sweep(GroupActivations);
  sweep(FuseResidualAndActivation);
  if (quantized) sweep(FuseQuantization);
  sweep(FuseConvInput);
  sweep(FuseExpansion);
  sweep(FuseProductSum);
  sweep(GroupElementwise);
  sweep(FuseConvInputAffine);
  sweep(preferred.device() == Device::kCuda ? FuseAddIntoNorm : GroupMixedTypes);
  if (quantized) JoinProjections(builder.graph());
}

}  // namespace ortlite
