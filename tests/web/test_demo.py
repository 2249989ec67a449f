"""The demo page, used as a person would. It leaves a screenshot as build/web/demo.png."""

import contextlib
import unittest
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.web import models
from tests.web.hosts import BUILD, Chromium, Handler, stage

DROP = """
const dataTransfer = new DataTransfer();
for (const [name, bytes] of arguments[0]) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));"""
PIXEL = (
    "return [...document.querySelector('article:last-child canvas').getContext('2d').getImageData(...arguments).data]"
)
WATCH_PROGRESS = """
const [bar, status] = ["progress", "status"].map((name) => document.getElementById(name));
window.shown = [];
const note = () => bar.hidden || shown.push([bar.position, status.textContent]);
new MutationObserver(note).observe(bar, { attributes: true });"""


class DemoTest(unittest.TestCase):
    chromium: Chromium

    @classmethod
    def setUpClass(cls) -> None:
        models.write(stage() / "models")
        cls.chromium = Chromium(cls.enterClassContext(contextlib.ExitStack()))

    def setUp(self) -> None:
        self.models = stage() / "models"
        self.driver = self.chromium.driver
        self.driver.get(f"{self.chromium.address}site/")

    def text(self, name: str) -> str:
        return self.driver.find_element(By.ID, name).text

    def expect(self, name: str, words: str) -> None:
        with contextlib.suppress(Exception):
            WebDriverWait(self.driver, 60, 0.05).until(lambda _: words in self.text(name))
        self.assertIn(words, self.text(name), self.text("error"))

    def choose(self, *files: Path) -> None:
        self.driver.find_element(By.ID, "files").send_keys("\n".join(map(str, files)))

    def press_run(self) -> None:
        self.expect("status", "Loaded in")
        self.driver.find_element(By.ID, "run").click()
        self.expect("status", "Ran in")

    def test_the_example(self) -> None:
        self.driver.find_element(By.ID, "example").click()
        self.press_run()
        self.assertIn("picture", self.text("inputs"))
        self.assertEqual(len(self.driver.find_elements(By.TAG_NAME, "canvas")), 2)
        self.driver.save_screenshot(BUILD / "demo.png")

    def test_progress(self) -> None:
        self.driver.execute_script(WATCH_PROGRESS)
        self.driver.find_element(By.ID, "example").click()
        self.expect("status", "Loaded in")
        size = f"{(stage() / 'site/upscale.onnx').stat().st_size / 1000:.1f} kB"
        shown = self.driver.execute_script("return shown")
        self.assertEqual([shown[0], shown[-1]], [[0, f"Loading… 0.0 kB of {size}"], [1, f"Loading… {size} of {size}"]])
        self.assertFalse(self.driver.find_element(By.ID, "progress").is_displayed())

    def test_dropped_files_stay_in_the_page(self) -> None:
        def drop(*names: str) -> None:
            self.driver.execute_script(DROP, [(name, list((self.models / name).read_bytes())) for name in names])

        Handler.requests.clear()
        drop("external.onnx", "pair.npy")
        self.expect("error", '"w #1?.data"')
        drop("w #1?.data")
        self.press_run()
        self.assertIn("Values: 2, 3", self.text("results"))
        self.assertEqual([line for line in Handler.requests if not line.startswith("GET /site/src/")], [])

    def test_a_picture_goes_through_and_names_stay_text(self) -> None:
        pixels = np.zeros((16, 32, 3), np.uint8)
        pixels[2, 20] = [255, 128, 0]
        Image.fromarray(pixels).save(self.models / "dot.png")
        self.choose(self.models / "markup.onnx", self.models / "dot.png")
        self.press_run()
        self.assertIn(f"Output: {models.MARKUP} 2\nfloat32 [1, 3, 16, 32]", self.text("results"))
        self.assertIn(f"{models.MARKUP} float32 [1, 3, {models.MARKUP}, width]", self.text("inputs"))
        self.assertEqual(self.driver.find_elements(By.TAG_NAME, "img"), [])
        self.assertEqual(self.driver.execute_script(PIXEL, 20, 2, 1, 1), [255, 128, 0, 255])

    def test_a_wrong_file_leaves_the_page_usable(self) -> None:
        self.choose(self.models / "cut.npy")
        self.expect("error", "cut.npy: the .npy file is cut short")
        self.choose(self.models / "add.onnx", self.models / "pair.npy")
        self.press_run()
        self.assertEqual(self.text("error"), "")

    def test_a_wrong_file_does_not_hold_up_the_others(self) -> None:
        self.choose(self.models / "greedy.onnx")
        self.expect("status", "Loaded in")
        self.choose(self.models / "add.onnx", self.models / "cut.npy", self.models / "pair.npy")
        self.expect("model-name", "add.onnx")
        self.expect("error", "cut short")
        self.press_run()
        self.assertIn("Values: 2, 3", self.text("results"))

    def test_a_model_does_not_take_the_weights_of_the_last(self) -> None:
        self.choose(self.models / "external.onnx", self.models / "w #1?.data")
        self.expect("status", "Loaded in")
        self.choose(self.models / "external_in_branch.onnx")
        self.expect("error", '"w #1?.data"')

    def test_the_newest_file_is_taken_and_converted(self) -> None:
        self.choose(self.models / "add.onnx", self.models / "x.npy")
        self.press_run()
        self.choose(self.models / "halves.npy")
        self.expect("inputs", "halves.npy")
        self.driver.find_element(By.ID, "run").click()
        self.expect("results", "Values: 1.5, 3.5")
        self.choose(self.models / "greedy.onnx", self.models / "halves.npy")
        self.expect("model-name", "greedy.onnx")
        self.driver.find_element(By.ID, "run").click()
        self.expect("error", 'the input "count": 0.5 does not fit into int64')

    def test_settings_outlast_a_drop_and_unfit_files_are_passed_over(self) -> None:
        Image.new("RGB", (16, 16)).save(self.models / "black.png")
        self.choose(self.models / "markup.onnx", self.models / "black.png")
        self.expect("status", "Loaded in")
        Select(self.driver.find_element(By.CSS_SELECTOR, "td:last-child select")).select_by_index(1)
        self.choose(self.models / "black.png", self.models / "cut.npy")
        self.expect("error", "cut short")
        self.driver.find_element(By.ID, "run").click()
        self.expect("results", "From -1 to -1")
        self.choose(self.models / "greedy.onnx")
        self.press_run()

    def test_a_run_can_be_stopped(self) -> None:
        self.choose(self.models / "endless.onnx", self.models / "rounds.npy")
        self.expect("status", "Loaded in")
        self.driver.find_element(By.ID, "run").click()
        self.expect("stop", "Stop")
        self.driver.find_element(By.ID, "stop").click()
        self.expect("status", "Stopped")
        Select(self.driver.find_element(By.TAG_NAME, "select")).select_by_visible_text("zeros")
        self.driver.find_element(By.ID, "run").click()
        self.expect("status", "Ran in")

    def test_a_narrow_window(self) -> None:
        phone = {"width": 320, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        self.addCleanup(self.driver.execute_cdp_cmd, "Emulation.clearDeviceMetricsOverride", {})
        self.driver.find_element(By.ID, "example").click()
        self.press_run()
        self.assertLessEqual(self.driver.execute_script("return document.documentElement.scrollWidth"), 320)
