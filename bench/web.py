"""Time the WebAssembly modules in Chromium beside native onnxruntime on one thread, after checking their results."""

import contextlib
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import page
from bench.report import aligned
from bench.turns import TURN_MS, Contender, commands_for, processor
from bench.zoo.networks import NETWORKS
from tests.python import oracle
from tests.web.cases import judge, zoo_case
from tests.web.hosts import BUILD, MODULES, Chromium, stage

DEFAULT_NETWORKS = ["animegan", "cyclegan", "resnet50"]
# The module and the count of threads. A page has one module, so each has a tab.
SETUPS = [("fixed", 1), ("relaxed", 1), ("relaxed", 2)]
WARM_UP_RUNS = 1  # After the run that is checked. Meanwhile the browser optimizes what runs often.
ROUNDS = 5
HEADINGS = [
    "Network",
    "Fixed SIMD, ms",
    "Relaxed, ms",
    "Two threads, ms",
    "Gain of two",
    "Native onnxruntime, ms",
    "Relaxed to native",
]


def time_rounds(chromium: Chromium, tabs: dict[str, str], case: Path) -> list[list[float]]:
    """Milliseconds of each setup, and then of onnxruntime."""

    def time_one(simd: str, threads: int) -> float:
        chromium.driver.switch_to.window(tabs[simd])
        return float(chromium.call("cases.js", "timeOneRun", threads))

    for simd, threads in SETUPS:
        chromium.driver.switch_to.window(tabs[simd])
        wasm = {"simd": simd, "numThreads": threads}
        if wrong := judge(case, chromium.call("cases.js", "loadForTiming", str(case.relative_to(stage())), wasm)):
            sys.exit(f"{case.name} is wrong with {wasm}, and was not timed: {wrong}")
        for _ in range(WARM_UP_RUNS):
            time_one(simd, threads)
    with contextlib.ExitStack() as cleanup:
        peer = Contender(commands_for(["onnxruntime"], case, 1)["onnxruntime"], cleanup)
        peer.ask("0")  # Waits until it has loaded.
        return [[*(time_one(*setup) for setup in SETUPS), float(peer.ask(str(TURN_MS)))] for _ in range(ROUNDS)]


def open_tab(chromium: Chromium) -> str:
    chromium.driver.switch_to.new_window("tab")
    chromium.driver.get(chromium.address)
    return chromium.driver.current_window_handle


def compare(names: Sequence[str], publish: bool) -> int:
    if unknown := set(names) - set(NETWORKS):
        sys.exit(f"no such network: {', '.join(sorted(unknown))}")
    rows = [HEADINGS]
    with contextlib.ExitStack() as cleanup:
        chromium = Chromium(cleanup, isolated=True)
        tabs = {simd: open_tab(chromium) for simd in MODULES}
        sizes = " and ".join(
            f"`{file}` has {(BUILD / 'bin' / file).stat().st_size / 1e6:.2f} MB" for file in MODULES.values()
        )
        method = (
            f"{processor()}, Chromium {chromium.driver.capabilities['browserVersion']}, beside native onnxruntime "
            f"{oracle.VERSION} on one thread.\nA figure is the median of {ROUNDS} turns. {sizes}."
        )
        for name in names or DEFAULT_NETWORKS:
            rounds = time_rounds(chromium, tabs, zoo_case(name))
            *own, native = (f"{statistics.median(times):.1f}" for times in zip(*rounds, strict=True))
            gain = statistics.median(one / two for _, one, two, _ in rounds)
            ratio = statistics.median(one / peer for _, one, _, peer in rounds)
            rows.append([name, *own, f"{gain:.2f}", native, f"{ratio:.2f}"])
    print(method, aligned(rows), sep="\n\n")
    if publish:
        page.publish("web", method, aligned(rows))
    return 0
