"""Checks many seeds in worker processes, and outlives their crashes."""

import ctypes
import multiprocessing
import signal
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from tests.python.random_graphs.models import describe
from tests.python.random_graphs.outcome import Outcome
from tests.python.random_graphs.subject import FaultError, Subject

SECONDS_FOR_A_SEED = 120

# A new worker then need not import everything again. This process never runs a model, so it has no threads to lose.
FORK = multiprocessing.get_context("fork")


@dataclass
class Campaign:
    mode: str
    check: Callable[[int, Subject], Outcome]
    seeds: range
    conv: Literal["auto", "direct"]
    folder: Path | None  # For the models and inputs that show a fault.

    def run(self, jobs: int) -> Counter[Outcome]:
        # The value of each seed's outcome, or 0 until it has one.
        outcomes = FORK.RawArray(ctypes.c_byte, len(self.seeds))
        workers = {}

        def start(places: range) -> None:
            if places:
                at_work = FORK.RawValue(ctypes.c_bool)
                process = FORK.Process(target=self._work, args=(places, outcomes, at_work), daemon=True)
                process.start()
                workers[process.sentinel] = process, places, at_work

        for job in range(jobs):
            start(range(job, len(self.seeds), jobs))
        while workers:
            ended = wait(list(workers))
            for process, places, at_work in [workers.pop(key) for key in list(workers) if key in ended]:
                process.join()
                place = next((place for place in places if not outcomes[place]), None)
                if place is not None:
                    outcome = Outcome.CRASH if at_work.value else Outcome.PEER_CRASH
                    self._report(self.seeds[place], f"{outcome.label}, with status {process.exitcode}")
                    outcomes[place] = outcome.value
                    start(range(place + jobs, len(self.seeds), jobs))
        return Counter(map(Outcome, outcomes))

    def _work(self, places: range, outcomes: "ctypes.Array[ctypes.c_byte]", at_work: ctypes.c_bool) -> None:
        warnings.simplefilter("ignore")  # numpy's, about overflow and NaN.
        for place in places:
            signal.alarm(SECONDS_FOR_A_SEED)
            outcomes[place] = self._outcome(self.seeds[place], at_work).value

    def _outcome(self, seed: int, at_work: ctypes.c_bool) -> Outcome:
        subject = Subject(seed, at_work, self.conv)
        try:
            return self.check(seed, subject)
        except FaultError as fault:
            options = f"--threads {subject.threads} --memory {subject.memory}"
            self._report(seed, f"{fault.message} ({options})\n{describe(fault.model, fault.feeds)}")
            self._save(seed, fault)
            return Outcome.FAULT
        except Exception:
            self._report(seed, traceback.format_exc())
            return Outcome.BROKEN

    def _report(self, seed: int, text: str) -> None:
        print(f"{self.mode} {seed}: {text}", flush=True)

    def _save(self, seed: int, fault: FaultError) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            onnx.save(fault.model, self.folder / f"{self.mode}-{seed}.onnx")
            for run, feed in enumerate(fault.feeds):
                np.savez(self.folder / f"{self.mode}-{seed}-{run}.npz", allow_pickle=False, **feed)
