"""Runs a model on every .npy or .npz file of a folder, on the workers of a Dask cluster.

A .npy file holds the model's one input, and a .npz file its inputs by name. The outputs for FILE go to
OUTPUTS/FILE.npz. Only this process touches the files, so the workers need no shared disk, just ortlite.
"""

import argparse
import os
import pickle
import sys
import uuid
import zipfile
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker

import ortlite

Arrays = dict[str, Any]

# Dask gives up on a task that was on several workers as they died, though it may only have waited there.
RESUBMISSIONS = 2
PENDING_PER_THREAD = 2


class ModelPlugin(WorkerPlugin):
    """The scheduler hands it to each worker once, also to those that join later or replace a dead one."""

    def __init__(self, session: ortlite.InferenceSession) -> None:
        self.name = f"ortlite-{uuid.uuid4().hex}"
        self.pickled = pickle.dumps(session)

    def setup(self, worker: object) -> None:
        self.session = pickle.loads(self.pickled)
        del self.pickled


def infer(plugin: str, inputs: Arrays) -> Arrays:
    model: Any = get_worker().plugins[plugin]
    names = [output.name for output in model.session.get_outputs()]
    return dict(zip(names, model.session.run(None, inputs), strict=True))


def read_inputs(file: Path, session: ortlite.InferenceSession) -> Arrays:
    loaded = np.load(file)
    if isinstance(loaded, np.ndarray):
        return {session.get_inputs()[0].name: loaded}
    with loaded:
        return dict(loaded)


def write_outputs(file: Path, outputs: Arrays) -> None:
    """The file appears whole or not at all. np.savez would take some tensor names for its own arguments."""
    staged = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with zipfile.ZipFile(staged, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array.astype(str) if array.dtype.hasobject else array, allow_pickle=False)
        staged.replace(file)
    finally:
        staged.unlink(missing_ok=True)


def run_files(
    client: Client, session: ortlite.InferenceSession, files: list[Path], outputs: Path
) -> Iterator[tuple[Path, Exception | None]]:
    """Yields each file once, when it is done, with what went wrong if anything did."""
    plugin = ModelPlugin(session)
    client.register_plugin(plugin)
    waiting, deaths = deque(files), Counter[Path]()
    pending: dict[Any, Path] = {}
    finished = as_completed(loop=client.loop)
    try:
        while waiting or pending:
            # Only a few files are under way at a time, so a folder may be larger than the cluster's memory.
            room = PENDING_PER_THREAD * max(sum(client.nthreads().values()), 1)
            while waiting and len(pending) < room:
                file = waiting.popleft()
                try:
                    inputs = read_inputs(file, session)
                except Exception as error:
                    yield file, error
                    continue
                # The scheduler keeps a task's arguments, and so can repeat it. Scattered data dies with a worker.
                future = client.submit(infer, plugin.name, inputs, pure=False)
                pending[future] = file
                finished.add(future)
            if not pending:
                break
            future = next(finished)
            file = pending.pop(future)
            try:
                write_outputs(outputs / f"{file.name}.npz", future.result())
            except KilledWorker as error:
                deaths[file] += 1
                if deaths[file] > RESUBMISSIONS:
                    yield file, error
                else:
                    waiting.append(file)
            except Exception as error:
                yield file, error
            else:
                yield file, None
    finally:
        client.unregister_worker_plugin(plugin.name)


def local_cluster(workers: int) -> LocalCluster:
    """Whoever reaches a Dask port can run code, so every port is on loopback."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of your cluster; by default a local one is started")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)), help="of the local cluster")
    arguments = parser.parse_args()
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    if arguments.inputs.resolve() == arguments.outputs.resolve():
        parser.error("the outputs need a folder of their own")

    # Dask keeps the cores busy with whole files.
    options = ortlite.SessionOptions()
    options.intra_op_num_threads = 1
    failures = 0
    with ExitStack() as stack:
        try:
            files = sorted(file for file in arguments.inputs.iterdir() if file.suffix in (".npy", ".npz"))
            if not files:
                raise FileNotFoundError(f"{str(arguments.inputs)!r} holds no .npy or .npz file")
            session = ortlite.InferenceSession(arguments.model, options)
            arguments.outputs.mkdir(parents=True, exist_ok=True)
            client = stack.enter_context(
                Client(arguments.scheduler or stack.enter_context(local_cluster(arguments.workers)))
            )
        except (OSError, ortlite.Fail) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        for file, problem in run_files(client, session, files, arguments.outputs):
            if problem:
                failures += 1
                print(f"error: {file.name!r}: {problem}", file=sys.stderr)
    print(f"{len(files) - failures} of {len(files)} files done")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
