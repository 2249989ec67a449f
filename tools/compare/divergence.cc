#include "tools/compare/divergence.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.h"

namespace ortlite::cli {
namespace {

// A round holds this many of the baseline's tensors, and costs one run of it, which may be slow.
constexpr size_t kProbesPerRound = 16;

// A bisection of the graph. The subject is asked for one tensor at a time, so that all before it stays fused as in a
// real run.
class Search {
 public:
  Search(const Lineage& lineage, const Probe& subject, const Probe& baseline, const Arguments& arguments)
      : lineage_(lineage), subject_(subject), baseline_(baseline), arguments_(arguments), states_(lineage.size()) {}

  Divergence Run(const std::vector<Verdict>& differing) {
    for (const Verdict& verdict : differing)
      states_[lineage_.Find(verdict.name)] = {.verdict = verdict, .matters = true};
    for (;;) {
      const int suspect = FirstSuspect();
      if (Narrow(suspect)) continue;
      const auto differs = [&](int tensor) { return Differs(tensor); };
      const std::vector<int>& sources = lineage_.sources(suspect);
      if (const auto source = std::ranges::find_if(sources, differs); source != sources.end()) {
        states_[*source].matters = true;
      } else if (!states_[suspect].matters && std::ranges::none_of(lineage_.uses(suspect), differs)) {
        states_[suspect].cleared = true;
      } else {
        return Explain(suspect);
      }
    }
  }

 private:
  struct State {
    std::optional<Verdict> verdict;
    bool cleared = false;  // Something computed from it agrees. A mean near zero may differ without harm, for one.
    bool matters = false;  // Known to lead to a difference, even if cleared.
  };

  bool Differs(int tensor) const { return states_[tensor].verdict && !states_[tensor].verdict->agrees(); }

  int FirstSuspect() const {
    int tensor = 0;
    while (!Differs(tensor) || (states_[tensor].cleared && !states_[tensor].matters)) ++tensor;
    return tensor;
  }

  // Examines earlier tensors, or at last the suspect's neighbours. Returns whether any was left.
  bool Narrow(int suspect) {
    std::vector<int> open;
    for (int tensor = 0; tensor < suspect; ++tensor) {
      if (!states_[tensor].verdict && !states_[tensor].cleared) open.push_back(tensor);
    }
    std::set<int> chosen;
    for (size_t probe = 0; probe < kProbesPerRound && !open.empty(); ++probe) {
      chosen.insert(open[open.size() - 1 - probe * open.size() / kProbesPerRound]);
    }
    if (open.empty()) {
      chosen.insert(lineage_.sources(suspect).begin(), lineage_.sources(suspect).end());
      if (!states_[suspect].matters) chosen.insert(lineage_.uses(suspect).begin(), lineage_.uses(suspect).end());
      std::erase_if(chosen, [&](int tensor) { return states_[tensor].verdict.has_value(); });
    }
    if (chosen.empty()) return false;

    const std::vector<int> tensors(chosen.rbegin(), chosen.rend());
    const std::vector<Value> expected = baseline_.Fetch(lineage_.Names(tensors));
    for (size_t index = 0; index < tensors.size(); ++index) {
      const int tensor = tensors[index];
      if (states_[tensor].cleared && !open.empty()) continue;
      states_[tensor].verdict = Judge(tensor, subject_, expected[index]);
      if (!Differs(tensor)) ClearSources(tensor);
    }
    return true;
  }

  void ClearSources(int tensor) {
    for (std::vector<int> pending = {tensor}; !pending.empty();) {
      const int next = pending.back();
      pending.pop_back();
      const std::string& op_type = lineage_.producer(next).op_type;
      if (op_type == "Shape" || op_type == "Size") continue;  // They say nothing about the elements.
      for (const int source : lineage_.sources(next)) {
        if (!std::exchange(states_[source].cleared, true)) pending.push_back(source);
      }
    }
  }

  Verdict Judge(int tensor, const Probe& probe, const Value& expected) const {
    return {lineage_.name(tensor), probe.Fetch({lineage_.name(tensor)})[0], expected, arguments_};
  }

  bool AgreesWhenCut(int tensor, const std::vector<int>& cuts, const Value& expected) const {
    try {
      return Judge(tensor, subject_.CutAt(lineage_.Names(cuts), arguments_.model_path, arguments_.model_options),
                   expected)
          .agrees();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      return false;  // A sequence, for one, cannot be cut at.
    }
  }

  Divergence Explain(int tensor) const {
    const OutlineNode& node = lineage_.producer(tensor);
    Divergence found = {node, *states_[tensor].verdict};
    for (const StepProfile& step : subject_.Steps(lineage_.name(tensor))) {
      const auto is_part = [&](const std::string& name) {
        return name == node.name || name.starts_with(node.name + "/");
      };
      if (std::ranges::any_of(step.nodes, is_part) && (!found.step || step.flops >= found.step->flops))
        found.step = step;
    }
    const Value expected = baseline_.Fetch({lineage_.name(tensor)})[0];
    found.needs_other_outputs = Judge(tensor, subject_, expected).agrees();
    if (found.needs_other_outputs) return found;

    std::vector<int> inner;
    for (int other = 0; other < tensor; ++other) {
      const bool fused = found.step && std::ranges::count(found.step->nodes, lineage_.producer(other).name) > 0;
      if (fused || std::ranges::count(lineage_.sources(tensor), other) > 0) inner.push_back(other);
    }
    if (inner.empty() || !AgreesWhenCut(tensor, inner, expected)) return found;
    std::vector<int> mending;
    std::ranges::copy_if(inner, std::back_inserter(mending),
                         [&](int other) { return inner.size() == 1 || AgreesWhenCut(tensor, {other}, expected); });
    found.mended_by = lineage_.Names(mending);
    if (mending.empty()) mending = inner;
    inner.push_back(tensor);
    for (const int other : inner) {
      if (other >= mending.front()) found.fused_nodes.push_back(lineage_.producer(other).name);
    }
    return found;
  }

  const Lineage& lineage_;
  const Probe& subject_;
  const Probe& baseline_;
  const Arguments& arguments_;
  std::vector<State> states_;
};

}  // namespace

Divergence FindDivergence(const Lineage& lineage, const std::vector<Verdict>& differing, const Probe& subject,
                          const Probe& baseline, const Arguments& arguments) {
  return Search(lineage, subject, baseline, arguments).Run(differing);
}

}  // namespace ortlite::cli
