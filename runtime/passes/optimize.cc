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
  const bool on_cpu = preferred.device() == Device::kCpu;
  const bool quantized = IsQuantized(editor.graph());
  if (quantized) sweep(StartIntegerProducts);
  if (quantized) sweep(on_cpu ? StartCpuIntegerProducts : SpellOutIntegerProducts);
  if (quantized) sweep(StartNBitsProduct);
  sweep(MovePointwiseConv);
  if (on_cpu) sweep(GateWeights);
  sweep(SeparatePool);
  editor.Sweep(CopyRemover());
  sweep(SeparateBias);
  sweep(HoistActivation);
  sweep(StartFusions);
  sweep(FuseAttention);
  editor.Sweep(CacheFuser(preferred));
  if (on_cpu) sweep(FuseRotation);
  sweep(FuseAffine);
  sweep(GroupActivations);
  sweep(FuseResidualAndActivation);
  if (quantized) sweep(FuseQuantization);
  sweep(FuseConvInput);
  sweep(FuseExpansion);
  sweep(FuseProductSum);
  sweep(GroupElementwise);
  sweep(FuseConvInputAffine);
  sweep(on_cpu ? GroupMixedTypes : FuseAddIntoNorm);
  if (quantized) JoinProjections(builder.graph());
}

}  // namespace ortlite
