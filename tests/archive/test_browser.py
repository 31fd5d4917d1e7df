"""The task as a pathologist runs it. Needs an archive with its web client, and Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from qp_tangle.simulation.slides import simulate_demo

pytestmark = pytest.mark.browser

QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page(login, need):
    need(chromium := shutil.which("chromium"), "chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 860})
        page.set_default_timeout(20_000)
        page.goto(f"{login['ARCHIVE_URL']}/histomics")
        page.click(".g-login")
        page.fill("#g-login", login["ARCHIVE_USER"])
        page.fill("#g-password", login["ARCHIVE_PASSWORD"])
        page.click("#g-login-button")
        expect(page.locator("#g-login-button")).to_be_hidden()
        yield page
        browser.close()


def test_from_the_analyses_menu_to_outlines_on_the_slide(
    page, login, upload, girder, until, tmp_path
):
    truth = simulate_demo(path := tmp_path / "simulated-slide.tif")
    item = upload(path)
    page.goto(f"{login['ARCHIVE_URL']}/histomics#?image={item['_id']}&bounds=4300,2500,5900,3400,0")
    page.click(".h-analyses-dropdown-link")
    page.click(".h-analyses-dropdown a[data-name='qp-tangle']")
    page.click(".h-analyses-dropdown a:text-is('test')")
    page.click(".h-analysis-item[data-image='qp-tangle']")
    page.select_option("select#model", "nft-simulated")
    expect(page.locator("input#objectsAnnotationFile")).not_to_have_value("")
    page.click(".s-info-panel-submit")

    (metadata,) = until(lambda: girder.getItem(item["_id"]).get("meta")).values()
    assert metadata["burden"][0]["count"] == pytest.approx(len(truth.tangles), rel=0.1)
    listed = page.locator(".h-annotation", has_text="qp-tangle nft-simulated").first
    page.locator(".h-annotation-group-name", has_text="NFT").click(timeout=60_000)
    expect(listed.locator(".icon-eye")).to_be_visible(timeout=30_000)
    if screenshot := os.environ.get("QP_TANGLE_SCREENSHOT"):
        page.wait_for_timeout(4000)
        page.screenshot(path=screenshot)
