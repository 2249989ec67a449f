"""examples/dask_batch.py, on clusters that the tests start on loopback."""

import os
import signal
from typing import Any

import numpy as np
import psutil
from distributed import Client

import ortlite
from examples import dask_batch
from tests.python.binding.support import WEIGHTS, BindingTest, X


class LoggedSession(ortlite.InferenceSession):
    log: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        with open(self.log, "a") as log:
            print(os.getpid(), file=log)


class DaskTest(BindingTest):
    def setUp(self) -> None:
        super().setUp()
        self.model, self.inputs, self.outputs = self.save_in_two_files(), self.folder / "in", self.folder / "out"
        self.inputs.mkdir()
        self.outputs.mkdir()

    def assert_output(self, name: str, x: Any) -> None:
        with np.load(self.outputs / f"{name}.npz") as saved:
            self.assert_same(saved["y"], x @ WEIGHTS)

    def test_no_item_is_lost_when_a_worker_dies(self) -> None:
        files = [self.inputs / f"{number}.npy" for number in range(24)]
        for number, file in enumerate(files):
            np.save(file, X + number)
        session = LoggedSession(self.model)
        session.log = str(self.folder / "loads")
        with dask_batch.local_cluster(2) as cluster, Client(cluster) as client:
            first_workers = list(client.run(os.getpid).values())
            processes = [psutil.Process(), *map(psutil.Process, first_workers)]
            self.assertEqual({link.laddr.ip for each in processes for link in each.net_connections()}, {"127.0.0.1"})
            done = []
            for file, problem in dask_batch.run_files(client, session, files, self.outputs):
                self.assertIsNone(problem)
                done.append(file)
                if len(done) == 3:
                    # The model's files are gone too, and each original worker dies, so a new one must do the rest.
                    (self.folder / "weights.bin").unlink()
                    for worker in first_workers:
                        os.kill(worker, signal.SIGKILL)
            loads = (self.folder / "loads").read_text().split()

            self.model, address = self.save_in_two_files(), cluster.scheduler_address
            printed = self.python(dask_batch.__file__, "model.onnx", "in", "again", "--scheduler", address).stdout
        self.assertEqual(printed, "24 of 24 files done\n")
        self.assertCountEqual(done, files)
        for number, file in enumerate(files):
            self.assert_output(file.name, X + number)
        self.assertEqual(len(loads), len(set(loads)))
        self.assertLess(set(map(str, first_workers)), set(loads))

    def test_bad_files_are_named_and_stop_no_other(self) -> None:
        np.save(self.inputs / "a.npy", X)
        np.savez(self.inputs / "a.npz", x=2 * X)
        np.save(self.inputs / "flat.npy", X[0])
        (self.inputs / "empty.npy").touch()
        result = self.python(dask_batch.__file__, "model.onnx", "in", "out", "--workers=1", status=1)
        self.assertEqual(result.stdout, "2 of 4 files done\n")
        self.assertRegex(result.stderr, r"error: 'flat.npy': .*shape")
        self.assertIn("error: 'empty.npy'", result.stderr)
        self.assertCountEqual(os.listdir(self.outputs), ["a.npy.npz", "a.npz.npz"])
        self.assert_output("a.npy", X)
        self.assert_output("a.npz", 2 * X)
