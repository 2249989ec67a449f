#include "bindings/python/native/interpreter.h"

#include <atomic>
#include <exception>
#include <string>
#include <thread>
#include <utility>

#include "ortlite/error.h"

namespace ortlite::python {
namespace {

constexpr std::chrono::milliseconds kSignalPeriod(100);

// The gate to the library. It polls, because a mutex or a condition variable would itself not survive a fork.
std::atomic<int> threads_inside = 0;
std::atomic<int> closers = 0;
thread_local bool is_inside = false;
thread_local bool is_closer = false;
thread_local bool was_inside_at_fork = false;

thread_local LibraryCall* current_call = nullptr;
uint64_t main_thread = 0;
int64_t fork_generation = 0;
nb::handle errors_module;  // Never released, like this module.

void Nap() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

// Returns where the thread was. Only a thread without the GIL may enter, since that can wait for a fork.
bool SetInside(bool inside) {
  const bool before = std::exchange(is_inside, inside);
  if (inside == before) return before;
  threads_inside += inside ? 1 : -1;
  while (inside && closers > 0 && !is_closer) {
    --threads_inside;
    while (closers > 0) Nap();
    ++threads_inside;
  }
  return before;
}

void CloseGate() {
  was_inside_at_fork = SetInside(false);
  is_closer = true;
  ++closers;
  while (threads_inside > 0) Nap();
}

void OpenGate() {
  SetInside(was_inside_at_fork);
  is_closer = false;
  --closers;
}

// Once the interpreter finalizes, Python before 3.14 ends a thread that wants the GIL by unwinding its stack. That
// would abort at the first noexcept frame, so the thread stops here instead.
template <typename Function>
auto StopIfUnwound(Function function) {
  try {
    return function();
  } catch (...) {
    SetInside(false);
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void TakeGil(PyThreadState* thread) {
  StopIfUnwound([&] { PyEval_RestoreThread(thread); });
}

nb::object ExceptionClass(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
      return errors_module.attr("InvalidArgument");
    case ErrorKind::kUnsupported:
      return errors_module.attr("NotImplemented");
    case ErrorKind::kIo:
      return errors_module.attr("NoSuchFile");
    default:
      return errors_module.attr("Fail");
  }
}

// "ValueError: too large"
std::string Summary(const nb::python_error& error) {
  return nb::cast<nb::bytes>(CallPython(errors_module.attr("summary"), nb::make_tuple(error.value()))).c_str();
}

}  // namespace

void WatchProcess() {
  main_thread = nb::cast<uint64_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  const auto before = [] {
    PyThreadState* thread = PyEval_SaveThread();
    CloseGate();
    TakeGil(thread);
  };
  // A fork that began before the handlers were installed has not closed the gate.
  const auto in_parent = [] {
    if (is_closer) OpenGate();
  };
  const auto in_child = [] {
    ++fork_generation;
    main_thread = PyThread_get_thread_ident();
    threads_inside = 0;
    closers = is_closer ? 1 : 0;
    if (is_closer) OpenGate();
  };
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") = nb::cpp_function(before),
                                                      nb::arg("after_in_parent") = nb::cpp_function(in_parent),
                                                      nb::arg("after_in_child") = nb::cpp_function(in_child));
  // After all Python code, and before the library's static objects are destroyed under a daemon thread.
  Py_AtExit(CloseGate);
}

int64_t ForkGeneration() { return fork_generation; }

nb::object CallPython(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = StopIfUnwound([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void LibraryCall::Run(const std::function<void()>& work) {
  LibraryCall* outer = std::exchange(current_call, this);
  const bool is_main = PyThread_get_thread_ident() == main_thread;
  if (is_main) next_signal_check_ = std::chrono::steady_clock::now() + kSignalPeriod;
  thread_ = PyEval_SaveThread();
  const bool was_inside = SetInside(true);
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  SetInside(was_inside);
  TakeGil(thread_);
  current_call = outer;

  // KeyboardInterrupt and SystemExit pass as they are, from an operator too.
  if (failure_ && (interrupted_ || !failure_->matches(PyExc_Exception))) throw nb::python_error(std::move(*failure_));
  if (!thrown) return;
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (failure_) nb::raise_from(*failure_, ExceptionClass(error.kind()), "%s", error.what());
    throw;
  }
}

bool LibraryCall::Interrupted() {
  if (closers.load(std::memory_order_relaxed) > 0) SetInside(SetInside(false));
  if (interrupted_ || !next_signal_check_ || std::chrono::steady_clock::now() < *next_signal_check_) {
    return interrupted_;
  }
  const bool was_inside = SetInside(false);
  TakeGil(thread_);
  interrupted_ = PyErr_CheckSignals() != 0;
  if (interrupted_) failure_.emplace();
  PyEval_SaveThread();
  SetInside(was_inside);
  next_signal_check_ = std::chrono::steady_clock::now() + kSignalPeriod;
  return interrupted_;
}

void LibraryCall::CallBack(Locks locks, const std::function<void()>& work) {
  LibraryCall* call = current_call;
  if (call == nullptr) throw Error(ErrorKind::kUnsupported, "a Python operator was called on a thread of the library");
  const bool was_inside = locks == Locks::kNone ? SetInside(false) : is_inside;
  TakeGil(call->thread_);
  std::exception_ptr thrown;
  try {
    try {
      work();
    } catch (nb::python_error& error) {
      call->failure_.emplace(std::move(error));
      throw Error(ErrorKind::kInvalid, Summary(*call->failure_));
    }
  } catch (...) {
    thrown = std::current_exception();
  }
  PyEval_SaveThread();
  SetInside(was_inside);
  if (thrown) std::rethrow_exception(thrown);
}

void TranslateErrors() {
  errors_module = nb::module_::import_("ortlite._errors").release();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      // Unlike PyErr_SetString, this replaces bytes that are not UTF-8.
      PyErr_Format(ExceptionClass(error.kind()).ptr(), "%s", error.what());
    }
  });
}

}  // namespace ortlite::python
