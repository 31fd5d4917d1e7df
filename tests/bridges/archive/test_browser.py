"""The tasks as a pathologist uses them. Needs an archive with its web client, and Chromium."""

import os
from pathlib import Path

import cv2
import pytest
from playwright.sync_api import expect

from qp_tangle import read_annotations
from qp_tangle.simulation.slides import simulate_demo

pytestmark = pytest.mark.browser

MAP = "jQuery('.h-image-view-container.geojs-map').data('data-geojs-map')"
ON_SCREEN = f"""point => {{
    const place = {MAP}.gcsToDisplay(point), corner = {MAP}.node().offset();
    return [corner.left + place.x, corner.top + place.y];
}}"""
DRAWS_A_MAP = f"{MAP}.layers().some(a => a.features?.().some(f => f.featureType == 'mesh'))"


class Viewer:
    def __init__(self, page, site, girder, until):
        self.page, self._site, self._girder, self._until = page, site, girder, until

    def open(self, item, bounds):
        self._until(lambda: self._girder.getItem(item["_id"]).get("largeImage"))
        self.page.goto("about:blank")
        self.page.goto(f"{self._site}/histomics#?image={item['_id']}&bounds={bounds},0")
        expect(self.page.locator(".h-create-annotation")).to_be_visible()

    def click_on(self, point, **options):
        x, y = self.page.evaluate(ON_SCREEN, {"x": point.x, "y": point.y})
        self.page.mouse.move(x, y)
        self.page.mouse.click(x, y, **options)
        self.page.wait_for_timeout(400)  # or two clicks are a double click

    def choose(self, task):
        self.page.click(".h-analyses-dropdown-link")
        self.page.click(".h-analyses-dropdown a[data-name='qp-tangle']")
        self.page.click(".h-analyses-dropdown a:text-is('test')")
        self.page.click(f".h-analysis-item[data-cli='{task}']")
        expect(self.page.locator("input#slide, input#folder")).not_to_have_value("")

    def type(self, name, text):
        self.page.fill(f"input#{name}", text)
        self.page.press(f"input#{name}", "Tab")

    def submit(self):
        with self.page.expect_response("**/run") as sent:
            self.page.click(".s-info-panel-submit")
        path = f"job/{sent.value.json()['_id']}"
        self._until(lambda: self._girder.get(path)["status"] in (3, 4), seconds=900)
        assert (job := self._girder.get(path))["status"] == 3, job["log"]

    def keep_picture(self, name):
        if folder := os.environ.get("QP_TANGLE_SCREENSHOTS"):
            if (jobs := self.page.locator(".s-jobs-panel .icon-up-open")).is_visible():
                jobs.click()
            self.page.wait_for_timeout(3000)
            self.page.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture
def viewer(page, login, girder, until):
    return Viewer(page, login["ARCHIVE_URL"], girder, until)


def test_click_train_run_and_correct(viewer, page, clicked, upload, draw, folder, stored, until):
    slides, clicks = clicked
    marks, earlier = (read_annotations(clicks / f"case{n}.geojson") for n in (0, 1))
    draw(upload(slides / "case1.tif"), "NFT", points=[a.geometry.coords[0] for a in earlier])
    viewer.open(item := upload(slides / "case0.tif"), "0,-20,1024,1044")
    page.click(".h-create-annotation")
    page.fill("#h-annotation-name", "NFT")
    page.click(".modal .h-submit")
    page.click(".h-draw[data-type='point']")
    for mark in marks:
        viewer.click_on(mark.geometry)
    until(lambda: stored(item)[0]["_elementCount"] == len(marks))
    viewer.choose("PointsToMasks")
    viewer.submit()
    masks = stored(item)[1]["annotation"]["elements"]
    assert len({mask["user"]["uuid"] for mask in masks if mask["type"] == "polyline"}) > 0.8 * len(
        marks
    )
    viewer.keep_picture("masks")

    viewer.choose("TrainModel")
    expect(page.locator("input#folder")).to_have_value("Slides")
    viewer.type("name", "our-tangles")
    viewer.type("steps", "2")
    page.select_option("select#model", "tangles")
    viewer.keep_picture("training")
    viewer.submit()

    item = upload(slides / "case2.tif")
    viewer.open(item, "0,-20,1024,1044")
    viewer.choose("FindLesions")
    page.click(".s-control-item:has(input#modelFile) .s-select-file-button")
    page.select_option(".modal #g-root-selector", folder["parentId"])
    for name in ("Slides", "Models"):
        page.click(f".modal .g-folder-list-link:has-text('{name}')")
    page.click(".modal .g-item-list-link:has-text('our-tangles.onnx')")
    expect(page.locator("input#modelFile")).to_have_value("our-tangles.onnx")
    viewer.submit()
    (first,) = stored(item)
    truth = read_annotations(clicks / "case2.geojson")
    assert first["_elementCount"] == pytest.approx(len(truth), rel=0.3)

    # Looking at a result, even with the drawing tools open, is no edit.
    page.click(".h-annotation-group-name:has-text('NFT')")
    page.click(".h-annotation-name:text-is('qp-tangle our-tangles')")
    expect(page.locator(".h-element")).to_have_count(first["_elementCount"])
    viewer.submit()
    (second,) = stored(item)
    assert second["_id"] != first["_id"]

    page.click(f".h-annotation[data-id='{second['_id']}'] .h-annotation-name")
    page.locator(".h-element .h-delete-element").first.click()
    until(lambda: stored(item)[0]["_elementCount"] == first["_elementCount"] - 1)
    viewer.submit()
    (corrected,) = stored(item)
    assert corrected["_id"] == second["_id"]
    assert corrected["_elementCount"] == first["_elementCount"] - 1
    viewer.keep_picture("corrected")


def test_outlines_and_the_density_map(viewer, page, upload, results_of, tmp_path):
    truth = simulate_demo(path := tmp_path / "simulated-slide.tif")
    viewer.open(item := upload(path), "4300,2500,5900,3400")
    viewer.choose("SegmentTangles")
    viewer.submit()
    (metadata,) = results_of(item)
    assert metadata["NFT count"] == pytest.approx(len(truth.tangles), rel=0.1)
    for group in ("NFT", "Density"):
        page.click(f".h-annotation-group-name:has-text('{group}')")
    expect(page.locator(".h-annotation .icon-eye")).to_have_count(1)
    viewer.keep_picture("outlines")
    page.click(".h-annotation .icon-eye-off")
    page.wait_for_function(DRAWS_A_MAP)
    page.click(".h-zoom-button:has-text('Fit')")
    viewer.keep_picture("density")


def test_a_result_after_a_reload(viewer, page, upload, girder, data, write_slide):
    field = data / "amyloid/images/NA4003UCDtemporalgyri_4G8_0_5_17.jpg"
    item = upload(write_slide(cv2.imread(str(field), cv2.IMREAD_COLOR_RGB), 0.5))
    viewer.open(item, "0,-200,1536,1000")
    viewer.choose("DetectAmyloid")
    viewer.keep_picture("form")
    viewer.submit()
    viewer.open(item, "0,-200,1536,1000")
    for group in ("CAA", "Cored plaque"):
        page.click(f".h-annotation-group-name:has-text('{group}')")
    expect(page.locator(".h-annotation .icon-eye")).to_have_count(2)
    page.locator(".h-annotation .icon-eye").first.click()
    expect(page.locator(".h-annotation .icon-eye")).to_have_count(1)
    page.click(".h-annotation-name:text-is('qp-tangle amyloid: Cored plaque')")
    page.select_option(".h-style-group", "CAA")
    page.click(".h-metadata-widget .s-panel-title-container")
    row = page.locator(".g-widget-metadata-row[g-key='CAA count (amyloid)']")
    expect(row).to_be_visible()
    assert row.evaluate("row => [...row.children].every(a => a.scrollWidth <= a.clientWidth)")
    viewer.keep_picture("metadata")

    (report,) = (file for file in girder.listFile(item["_id"]) if file["name"].endswith(".html"))
    page.goto(f"{page.url.partition('/histomics')[0]}/#item/{item['_id']}")
    with page.expect_popup() as opened:
        page.click(f".g-file-list-entry:has-text('{report['name']}') .g-view-inline")
    expect(opened.value.locator(".trust")).to_contain_text("amyloid")
