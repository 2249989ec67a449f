"""Models from an address: their progress, and a cache that never gives an outdated or a mixed one."""

import contextlib
import itertools
import time
import unittest
from email.utils import formatdate
from typing import Any

from tests.web.hosts import Chromium, Node
from tests.web.model_server import PART_BYTES, ModelServer, Site, release, serve_models

BOTH = ["model.onnx", "part0.data"]
DAY = 24 * 60 * 60


def modified(seconds_ago: float) -> dict[str, str]:
    return {"Last-Modified": formatdate(time.time() - seconds_ago, usegmt=True)}


class DownloadTest(unittest.TestCase):
    maxDiff = None
    chromium: Chromium
    server: ModelServer
    folders = itertools.count()

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(serve_models())
        cls.chromium = Chromium(cls.enterClassContext(contextlib.ExitStack()))

    def start(self, *, is_foreign: bool = False, parts: int = 1, **site: Any) -> None:
        """A new page with nothing cached, whose origin is the model's unless that is foreign."""
        self.site = self.server.site = Site(release(1, parts), **site)
        self.folder = f"{self.server.address}hosted/{next(self.folders)}/"
        self.chromium.driver.get(self.chromium.address if is_foreign else self.server.address)
        self.call("clearModelCache")

    def call(self, name: str, *values: Any) -> Any:
        return self.chromium.call("downloads.js", name, *values)

    def load(self, query: str = "", **options: Any) -> Any:
        self.site.sent.clear()
        return self.call("load", f"{self.folder}model.onnx{query}", options)

    def expect(self, number: int, sent: list[str] | None = None, query: str = "", **options: Any) -> Any:
        outcome = self.load(query, **options)
        self.assertEqual(set(outcome.get("y", [])), {number}, outcome)
        if sent is not None:
            self.assertEqual(sorted(set(self.site.sent)), sent)
        self.assertNotIn("OPTIONS", self.site.methods)
        return outcome

    def expect_failure(self, words: str, **options: Any) -> None:
        outcome = self.load(**options)
        self.assertIn(words, outcome.get("failure", ""), outcome)

    def check_progress(self, progress: list[list[Any]], knows_total: bool) -> None:
        size = sum(map(len, self.site.files.values()))
        *earlier, last = progress
        self.assertEqual(last, [size, size])
        counts = [loaded for loaded, _ in progress]
        self.assertEqual(counts, sorted(counts))
        self.assertTrue(earlier and all(total is None or loaded < total for loaded, total in earlier), earlier)
        if knows_total:  # Before the last data file has begun to come.
            self.assertTrue(any(total == size and loaded <= size - PART_BYTES for loaded, total in earlier), earlier)

    def test_progress(self) -> None:
        sites: list[dict[str, Any]] = [{}, {"parts": 9}, {"has_length": False}, {"compresses": True}]
        for site, is_foreign, worker in itertools.product(sites, [False, True], [False, True]):
            with self.subTest(**site, is_foreign=is_foreign, worker=worker):
                self.start(is_foreign=is_foreign, **site)
                knows_total = self.site.has_length and not self.site.compresses
                self.check_progress(self.expect(1, worker=worker)["progress"], knows_total)
        self.start()
        self.expect(1)
        self.check_progress(self.expect(1, [])["progress"], knows_total=True)

    def test_node_shows_progress_and_keeps_nothing(self) -> None:
        self.start()
        for worker in False, True:
            self.site.sent.clear()
            outcome = Node().call("downloads.js", "load", f"{self.folder}model.onnx", {"worker": worker})
            self.assertEqual((outcome.get("y"), self.site.sent), ([1, 1], BOTH), outcome)
            self.check_progress(outcome["progress"], knows_total=True)
        Node().call("downloads.js", "clearModelCache")

    def test_stopping_ends_the_download_and_keeps_nothing(self) -> None:
        for worker, (stop, error) in itertools.product([False, True], [("abort", "Abort"), ("throw", "the callback")]):
            with self.subTest(stop, worker=worker):
                self.start(stalled={"part0.data"})
                self.expect_failure(error, stop=stop, worker=worker)
                self.assertTrue(self.site.hung_up.wait(60))
                self.assertEqual(self.call("storedFiles"), [])
        self.expect_failure("AbortError", stop="before")
        self.assertEqual(self.site.sent, [])

    def test_a_copy_serves_until_the_server_has_another(self) -> None:
        exposed = {"Access-Control-Expose-Headers": "ETag"}
        sites: dict[str, dict[str, Any]] = {
            "ETag": {},
            "compressed": {"compresses": True},
            "long-lived": {"headers": {"Cache-Control": "max-age=86400, immutable"}},
            "foreign ETag": {"is_foreign": True, "headers": exposed},
            "hidden ETag": {"is_foreign": True, "headers": {"Cache-Control": "max-age=86400"}},
            "hidden ETag, fixed date": {"is_foreign": True, "headers": {"Last-Modified": formatdate(1, usegmt=True)}},
        }
        for (name, site), worker in itertools.product(sites.items(), [False, True]):
            with self.subTest(name, worker=worker):
                self.start(**site)
                self.expect(1, BOTH, worker=worker)
                self.chromium.driver.refresh()
                self.expect(1, [], worker=worker)
                self.site.files = release(2)
                self.expect(2, BOTH, worker=worker)
                self.expect(2, [], worker=worker)

    def test_new_weights_for_the_same_graph(self) -> None:
        self.start()
        self.expect(1)
        self.site.files["part0.data"] = release(2)["part0.data"]
        self.assertEqual((self.load()["y"], self.site.sent), ([1, 2], ["part0.data"]))

    def test_dates(self) -> None:
        for is_foreign in False, True:
            with self.subTest(is_foreign=is_foreign):
                self.start(is_foreign=is_foreign, has_etag=False, headers=modified(DAY))
                self.expect(1, BOTH)
                self.expect(1, [])
                self.site.files, self.site.headers = release(2), modified(2 * DAY)  # A return to an older release.
                self.expect(2, BOTH)

    def test_a_file_that_can_change_without_a_sign_is_fetched_again(self) -> None:
        dates = {"none": {}, "just now": modified(-60), "fixed": {"Last-Modified": formatdate(1, usegmt=True)}}
        for (name, headers), is_foreign in itertools.product(dates.items(), [False, True]):
            with self.subTest(name, is_foreign=is_foreign):
                self.start(is_foreign=is_foreign, has_etag=False, headers=headers)
                self.expect(1)
                self.site.files = release(2)
                self.expect(2, BOTH)

    def test_a_server_that_refuses_head(self) -> None:
        self.start(allows_head=False)
        self.expect(1)
        self.site.cut = set(BOTH)  # So only the copies can serve.
        self.expect(1)
        self.site.files, self.site.cut = release(2), set()
        self.expect(2)

    def test_a_release_between_the_graph_and_its_data(self) -> None:
        for options in {}, {"cache": False}:
            self.start(before=lambda name: name == "part0.data" and self.site.files.update(release(2)))
            self.expect(2, None, "", **options)
        numbers = itertools.count(2)
        self.start(before=lambda name: name == "part0.data" and self.site.files.update(release(next(numbers))))
        self.expect_failure("keeps changing")

    def test_offline(self) -> None:
        for is_foreign, worker in itertools.product([False, True], [False, True]):
            with self.subTest(is_foreign=is_foreign, worker=worker):
                self.start(is_foreign=is_foreign, unreachable=set(BOTH))
                self.expect_failure("io: cannot read", worker=worker)
                self.site.unreachable = set()
                self.expect(1, worker=worker)
                self.site.unreachable = set(BOTH)
                self.expect(1, worker=worker)
                self.assertIn("cannot reach", self.load()["warnings"][0])

    def test_offline_is_no_way_around_the_server(self) -> None:
        self.start(headers={"Cache-Control": "max-age=0, must-revalidate"})
        self.expect(1)
        self.site.unreachable = set(BOTH)
        self.expect_failure("io: cannot read")
        for is_foreign in False, True:
            self.start(is_foreign=is_foreign)
            self.expect(1)
            self.site.files = {}
            self.expect_failure("io: cannot read")

    def test_an_update_that_breaks_off_mixes_nothing(self) -> None:
        self.start()
        self.expect(1)
        self.site.files, self.site.unreachable = release(2), {"part0.data"}
        self.expect_failure("part0.data")
        self.site.unreachable = set(BOTH)
        self.expect_failure("model.onnx")
        self.expect_failure("model.onnx", cache="prefer")

    def test_data_that_another_graph_has_replaced_does_not_serve_offline(self) -> None:
        self.start()
        self.expect(1)
        self.site.files = release(2)
        self.expect(2, query="?new")
        self.site.unreachable = set(BOTH)
        self.expect_failure("io: cannot read")
        self.expect(2, query="?new")

    def test_the_data_of_a_graph_that_is_given_as_bytes(self) -> None:
        self.start()
        graph, options = list(self.site.files["model.onnx"]), {"externalData": [f"{self.folder}part0.data"]}
        for _ in range(2):
            self.assertEqual((self.call("load", graph, options)["y"], self.site.sent), ([1, 1], ["part0.data"]))
        self.site.unreachable = set(BOTH)
        self.assertIn("io: cannot read", self.call("load", graph, options)["failure"])

    def test_prefer_asks_no_server(self) -> None:
        self.start()
        self.expect(1, BOTH, cache="prefer")
        self.site.methods.clear()
        self.expect(1, modelCache="prefer")
        self.assertEqual(self.site.methods, [])

    def test_a_partial_download_is_not_kept(self) -> None:
        for has_length, name in itertools.product([True, False], BOTH):
            with self.subTest(name, has_length=has_length):
                self.start(has_length=has_length, cut={name})
                self.assertIn("failure", self.load())
                self.assertEqual(self.call("storedFiles"), [])
                self.site.cut = set()
                self.expect(1, BOTH)

    def test_a_damaged_copy_is_replaced(self) -> None:
        self.start()
        self.expect(1)
        self.call("damageCopies")
        self.expect(1, BOTH)
        self.expect(1, [])

    def test_no_store(self) -> None:
        self.start()
        self.expect(1)
        self.site.headers = {"Cache-Control": "private, No-Store"}
        self.expect(1, BOTH)
        self.assertEqual(self.call("storedFiles"), [])

    def test_turning_off_and_clearing(self) -> None:
        self.start()
        self.expect(1, BOTH, cache=False)
        self.expect(1, BOTH, modelCache=False, worker=True)
        self.assertEqual(self.call("storedFiles"), [])
        self.expect(1, BOTH)
        self.assertEqual(self.call("storedFiles"), BOTH)
        self.expect(1, BOTH, cache=False)
        self.call("clearModelCache")
        self.expect(1, BOTH)

    def test_a_full_disk(self) -> None:
        self.start()
        origin = {"origin": self.server.address.rstrip("/")}
        self.chromium.driver.execute_cdp_cmd("Storage.overrideQuotaForOrigin", origin | {"quotaSize": PART_BYTES // 2})
        self.addCleanup(self.chromium.driver.execute_cdp_cmd, "Storage.overrideQuotaForOrigin", origin)
        self.assertIn("could not keep", self.expect(1)["warnings"][0])
        self.assertNotIn("part0.data", self.call("storedFiles"))
        self.site.unreachable = set(BOTH)
        self.expect_failure("io: cannot read")

    def test_without_cache_storage(self) -> None:
        for throws in False, True:
            self.start(headers={"Cache-Control": "max-age=86400"})
            self.call("loseCacheStorage", throws)
            self.expect(1, BOTH)
            self.expect(1, [])
            self.site.files = release(2)
            self.expect(2, BOTH)
            self.call("clearModelCache")

    def test_copies_do_not_pile_up(self) -> None:
        self.start(parts=2)
        self.expect(1)
        self.site.files = release(2)
        self.expect(2)
        self.assertEqual(self.call("storedFiles"), BOTH)
        for token in range(6):
            self.expect(2, query=f"?{token}")
        self.assertEqual(self.call("storedFiles"), [*(f"model.onnx?{token}" for token in range(2, 6)), "part0.data"])
        self.call("advanceClock", 31)
        self.expect(2, query="?6")
        self.assertEqual(self.call("storedFiles"), ["model.onnx?6", "part0.data"])

    def test_wrong_options(self) -> None:
        self.start()
        for name in "cache", "onProgress", "signal":
            self.expect_failure(f"TypeError: the option {name} must be", **{name: "yes"})
