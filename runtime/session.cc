#include "ortlite/session.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "core/system/allocator.h"
#include "core/system/interruption.h"
#include "core/system/platform.h"
#include "core/tensor/value_parts.h"
#include "runtime/arguments.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"

namespace ortlite {
namespace {

constexpr int kMostThreads = 1024;
constexpr size_t kMostEnqueuedPrograms = 16;

// A result on the host that shares its elements with an input, a constant or another result gets its own.
void Unshare(Value& value) {
  const auto shared = [](const Tensor& tensor) {
    return tensor.device() == Device::kCpu && tensor.owner().use_count() != 1;
  };
  if (value.kind() == ValueKind::kTensor && shared(value.tensor())) value = value.tensor().Clone();
  if (value.kind() == ValueKind::kTensor || value.kind() == ValueKind::kNone) return;
  // If another Value shares the list, each tensor has a second owner even after this one has let go of it.
  const ValueKind kind = value.kind();
  const DType dtype = value.dtype();
  const std::span<const Tensor> parts = TensorsOf(value);
  std::vector<Tensor> tensors(parts.begin(), parts.end());
  value = {};
  for (Tensor& tensor : tensors) {
    if (shared(tensor)) tensor = tensor.Clone();
  }
  value = ValueOf(kind, dtype, std::move(tensors));
}

template <typename State>
State& Checked(const std::unique_ptr<State>& state) {
  if (state == nullptr) Invalid("the session has been moved from");
  return *state;
}

}  // namespace

struct Session::State {
  // Has the session to itself for as long as it lives.
  class Turn {
   public:
    explicit Turn(State& state) : state_(state) {
      if (state.busy.exchange(true, std::memory_order_acquire)) {
        Invalid("the session is already running; each thread needs a session of its own");
      }
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      state_.arguments.Clear();
      state_.busy.store(false, std::memory_order_release);
    }

   private:
    State& state_;
  };

  State(std::shared_ptr<Model::State> shared, int threads, std::optional<uint64_t> seed)
      : model(std::move(shared)),
        arguments(model->imported, *model->context.backends.front()),
        executor(threads, seed) {}

  // With `outputs`, it returns options.outputs only if `returns_too`.
  std::vector<Value> Run(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>* outputs,
                         const RunOptions& options, std::vector<StepProfile>* profile, bool waits = true,
                         bool returns_too = false) {
    const Turn turn(*this);
    if (profile == nullptr) profile = options.profile;
    const MemoryScope scope(model->memory);
    const auto check = [&] { CheckCancelled(options); };
    const FunctionRef<void()> interruption(check);
    const InterruptionScope interruptible(options.cancelled || options.deadline ? &interruption : nullptr);
    try {
      CheckFitsDevice(options);
      arguments.BindInputs(inputs);
      if (outputs != nullptr) arguments.BindOutputs(*outputs);
      const Program& chosen = ProgramFor(returns_too          ? WrittenAnd(options.outputs)
                                         : outputs != nullptr ? arguments.output_names()
                                                              : options.outputs);
      if (!waits) KeepProgram();
      Sharing sharing = arguments.sharing();
      sharing.stream = options.stream;
      std::vector<Value> results =
          executor.Serve(chosen, {arguments.inputs(), arguments.destinations(), &options, profile, sharing, waits});
      if (waits) enqueued_programs.clear();
      for (Value& result : results) Unshare(result);
      return results;
    } catch (const std::bad_alloc&) {
      Fail(ErrorKind::kOutOfMemory, "not enough memory to run the model");
    } catch (const std::length_error&) {
      Fail(ErrorKind::kOutOfMemory, "not enough memory to run the model");
    }
  }

  const std::vector<std::string>& WrittenAnd(const std::vector<std::string>& returned) {
    all_names = arguments.output_names();
    all_names.insert(all_names.end(), returned.begin(), returned.end());
    return all_names;
  }

  void CheckFitsDevice(const RunOptions& options) const {
    if (model->context.backends.front()->device() != Device::kCpu) return;
    if (options.stream) Invalid("a stream is given, but the model was loaded for the CPU");
    if (options.results != Device::kCpu)
      Invalid("results cannot stay on a GPU, since the model was loaded for the CPU");
  }

  // A fault names a node of the program that met it, which the model may have dropped by then.
  void KeepProgram() {
    if (std::ranges::count(enqueued_programs, program) > 0) return;
    if (enqueued_programs.size() == kMostEnqueuedPrograms) Synchronize();
    enqueued_programs.push_back(program);
  }

  void Synchronize() {
    executor.Synchronize();
    enqueued_programs.clear();
  }

  // Most runs ask for what the last one did, and then need not lock the model.
  const Program& ProgramFor(const std::vector<std::string>& outputs) {
    if (program == nullptr || fed != arguments.fed() || output_names != outputs) {
      program = nullptr;
      fed = arguments.fed();
      output_names = outputs;
      const bool usual = std::ranges::equal(outputs, model->imported.outputs, {}, {}, &ValueInfo::name);
      program = model->ProgramFor(fed, usual ? std::span<const std::string>() : outputs);
    }
    return *program;
  }

  std::shared_ptr<Model::State> model;
  std::shared_ptr<const Program> program;
  std::vector<std::shared_ptr<const Program>> enqueued_programs;
  std::vector<bool> fed;
  std::vector<std::string> output_names;
  std::vector<std::string> all_names;  // For WrittenAnd.
  Arguments arguments;
  Executor executor;
  std::atomic<bool> busy = false;
};

Session::Session(const Model& model, const SessionOptions& options) {
  if (model.state_ == nullptr) Invalid("the model has been moved from");
  if (options.threads < 0 || options.threads > kMostThreads) {
    Invalid("the number of threads is {}, but must be from 0 to {}", options.threads, kMostThreads);
  }
  try {
    state_ = std::make_unique<State>(model.state_, options.threads > 0 ? options.threads : DefaultThreadCount(),
                                     options.seed);
  } catch (const std::bad_alloc&) {
    Fail(ErrorKind::kOutOfMemory, "not enough memory to make a session");
  }
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::vector<Value> Session::Run(const std::vector<NamedValue>& inputs, const RunOptions& options) {
  return Checked(state_).Run(inputs, nullptr, options, nullptr);
}

void Session::RunInto(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>& outputs,
                      const RunOptions& options) {
  Checked(state_).Run(inputs, &outputs, options, nullptr);
}

std::vector<Value> Session::RunIntoAndReturn(const std::vector<NamedValue>& inputs,
                                             const std::vector<NamedValue>& outputs, const RunOptions& options) {
  return Checked(state_).Run(inputs, &outputs, options, nullptr, /*waits=*/true, /*returns_too=*/true);
}

void Session::Enqueue(const std::vector<NamedValue>& inputs, const std::vector<NamedValue>& outputs,
                      const RunOptions& options) {
  Checked(state_).Run(inputs, &outputs, options, nullptr, /*waits=*/false);
}

void Session::Synchronize() {
  const State::Turn turn(Checked(state_));
  state_->Synchronize();
}

std::vector<StepProfile> Session::Profile(const std::vector<NamedValue>& inputs, const RunOptions& options) {
  std::vector<StepProfile> steps;
  Checked(state_).Run(inputs, nullptr, options, &steps);
  return steps;
}

int Session::threads() const { return Checked(state_).executor.threads().count(); }

int64_t Session::arena_bytes() const { return Checked(state_).executor.arena_bytes(); }

void Session::ReleaseMemory() {
  const State::Turn turn(Checked(state_));
  state_->executor.ReleaseMemory();
  TrimHeap();
}

}  // namespace ortlite
