#include "runtime/passes/optimize.h"

#include "runtime/passes/programs.h"
#include "runtime/passes/rules.h"

namespace ortlite {

Absorbed Optimize(Graph& graph, PlanningContext& context) {
  GraphEditor editor(graph, context);
  const auto sweep = [&](void (*rule)(GraphEditor&, const Node&)) { editor.Sweep(rule); };
  sweep(RecognizeNorms);
  sweep(RecognizeGelu);
  editor.Sweep(TransposeMover());
  sweep(StartFusions);
  sweep(FuseAttention);
  sweep(FuseAffine);
  sweep(GroupActivations);
  sweep(FuseResidualAndActivation);
  sweep(FuseConvInput);
  sweep(FuseExpansion);
  sweep(GroupElementwise);
  return editor.absorbed();
}

}  // namespace ortlite
