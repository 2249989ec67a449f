#include "bindings/python/native/trace.h"

#include <string>
#include <utility>

#include "bindings/python/native/values.h"

namespace ortlite::python {
namespace {

// As in onnxruntime. A server that is left profiling would else fill the memory.
constexpr int64_t kMostEvents = 1'000'000;

nb::list ToList(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(ToPython(text));
  return list;
}

int64_t Nanoseconds(std::chrono::steady_clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

}  // namespace

void Trace::Add(Run run) {
  if (events_ >= kMostEvents) {
    ++dropped_runs_;
    return;
  }
  events_ += 1 + std::ssize(run.steps);
  threads_.push_back(PyThread_get_thread_native_id());
  runs_.push_back(std::move(run));
}

nb::list Trace::Describe() const {
  nb::list runs;
  // By index, since making Python objects may let another thread add a run.
  for (size_t index = 0; index < runs_.size(); ++index) {
    const Run run = runs_[index];
    nb::list steps;
    for (const StepProfile& step : run.steps) {
      steps.append(nb::make_tuple(ToPython(step.kernel), ToList(step.nodes), ToList(step.op_types),
                                  ToPython(step.output_shape), step.start_seconds, step.seconds));
    }
    runs.append(nb::make_tuple(threads_[index], Nanoseconds(run.start), Nanoseconds(run.end), steps));
  }
  return runs;
}

void Trace::Define(nb::module_& module) {
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def_ro("dropped_runs", &Trace::dropped_runs_)
      .def("runs", &Trace::Describe);
}

}  // namespace ortlite::python
