"""Threads, signals, forks and the end of the interpreter. A fault shows as a crash or a timeout."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ortlite
from tests.python.binding.support import COUNT, FOREVER, WEIGHTS, BindingTest, product

FORK = """
def fork_and(check):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(0 if check() else 1)
    assert os.waitpid(child, 0)[1] == 0

def right(session, rows):
    x = np.ones((rows, 2), np.float32)
    return np.array_equal(session.run(None, {"x": x})[0], x @ WEIGHTS)

session = ortlite.InferenceSession(product().SerializeToString(), ortlite.SessionOptions(intra_op_num_threads=2))
"""


class ProcessTest(BindingTest):
    def test_many_threads_share_a_session(self) -> None:
        session = ortlite.InferenceSession(product().SerializeToString())

        def check(turn: int) -> None:
            x = np.full((turn % 40 + 1, 2), turn, np.float32)
            self.assert_same(session.run(None, {"x": x})[0], x @ WEIGHTS)
            if turn % 50 == 0:
                session.release_memory()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(check, range(500)))

    def test_another_thread_runs_meanwhile_and_terminates_the_run(self) -> None:
        session, options = ortlite.InferenceSession(COUNT), ortlite.RunOptions()
        threading.Timer(0.2, setattr, (options, "terminate", True)).start()
        with self.assertRaisesRegex(ortlite.Fail, "cancelled"):
            session.run(None, FOREVER, options)
        options.terminate = False
        self.assertEqual(session.run(None, {"count": 3}, options), [3])

    def test_ctrl_c_ends_a_run_and_other_signals_do_not(self) -> None:
        printed = self.script("""
            session = ortlite.InferenceSession(COUNT)
            signal.signal(signal.SIGINT, signal.default_int_handler)

            def handle(*_):
                print(session.run(None, {"count": 2})[0])
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

            signal.signal(signal.SIGALRM, handle)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                session.run(None, FOREVER)
            except KeyboardInterrupt:
                print(session.run(None, {"count": 3})[0])
        """).stdout
        self.assertEqual(printed.split(), ["2.0", "3.0"])

    def test_fork_after_a_run(self) -> None:
        self.script(f"""{FORK}
assert right(session, 500)
fork_and(lambda: right(session, 500) and right(ortlite.InferenceSession(product().SerializeToString()), 500))
assert right(session, 500)
if os.fork() == 0:
    sys.exit(0 if right(session, 400) else 1)
assert os.wait()[1] == 0
""")

    def test_fork_while_other_threads_plan_and_run(self) -> None:
        self.script(f"""{FORK}
stop, counter = ortlite.RunOptions(), ortlite.InferenceSession(COUNT)
counter.run_async(None, FOREVER, lambda *_: None, None, stop)

def keep_planning():
    for turn in range(10**9):
        assert right(session, turn % 100 + 1)
        if stop.terminate:
            return

def in_background():
    done = threading.Event()
    counter.run_async(None, dict(count=2), lambda *_: done.set(), None)
    return done.wait()

threads = [threading.Thread(target=keep_planning) for _ in range(2)]
for thread in threads:
    thread.start()
try:
    for turn in range(20):
        fork_and(lambda: right(session, 200) and in_background())
finally:
    stop.terminate = True
""")

    def test_fork_beside_and_within_a_python_operator(self) -> None:
        self.script(f"""{FORK}
entered, forked, results = threading.Event(), threading.Event(), []

def compute(node, inputs):
    entered.set()
    forked.wait()
    fork_and(lambda: right(session, 3))
    return inputs

operator = ortlite.CustomOperator("my", "Op", lambda node, inputs: inputs, compute)
source = model("(float x) => (float y) {{ y = my.Op(x) }}")
thread = threading.Thread(target=lambda: results.append(run(source, 5, operators=[operator])))
thread.start()
entered.wait()
fork_and(lambda: right(session, 3))
forked.set()
thread.join()
assert results == [5]
""")

    def test_exit_while_daemon_threads_run(self) -> None:
        result = self.script(
            """
            operator = ortlite.CustomOperator("my", "Op", lambda node, inputs: inputs, lambda node, inputs: inputs)
            custom = ortlite.InferenceSession(model("(float x) => (float y) { y = my.Op(x) }"), operators=[operator])
            large = ortlite.InferenceSession(product().SerializeToString())
            ones = np.ones((2000, 2), np.float32)

            def repeat(call):
                while True:
                    call()

            for call in (
                lambda: ortlite.InferenceSession(COUNT).run(None, FOREVER),
                lambda: custom.run(None, {"x": 1}),
                lambda: large.run(None, {"x": ones}),
                lambda: ortlite.InferenceSession(NEGATE),
            ):
                threading.Thread(target=repeat, args=(call,), daemon=True).start()
            time.sleep(0.2)
            sys.exit(7)
            """,
            status=7,
        )
        self.assertEqual(result.stderr, "")

    def test_exit_waits_for_run_async_and_reports_a_failed_callback(self) -> None:
        result = self.script("""
            session = ortlite.InferenceSession(COUNT)
            session.run_async(None, {"count": 10000}, lambda results, *_: print(results[0]), None)
            session.run_async(None, {"count": 1}, lambda *_: 1 / 0, None)
        """)
        self.assertEqual(result.stdout, "10000.0\n")
        self.assertIn("ZeroDivisionError", result.stderr)
