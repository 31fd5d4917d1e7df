"""Edits made with the mouse in HistomicsUI. Needs an archive with its web client, and Chromium."""

import os

import pytest

pytestmark = pytest.mark.browser


@pytest.fixture
def page(page, synced, login):
    """The item, with its synced annotations open for editing."""
    page.set_viewport_size({"width": 1440, "height": 1100})
    page.goto("about:blank")
    page.goto(f"{login['ARCHIVE_URL']}/histomics#?image={synced.item}&bounds=0,0,256,256,0")
    page.locator(".h-annotation-group-name", has_text="Grey matter").click()
    page.locator(".h-annotation-name", has_text="QuPath annotations").first.click()
    page.wait_for_selector(".h-element")
    return page


def on_screen(page, x, y):
    return page.evaluate(
        """([x, y]) => {
            const node = window.geo.jQuery('.geojs-map').first();
            const box = node[0].getBoundingClientRect();
            const point = node.data('data-geojs-map').gcsToDisplay({x, y});
            return [point.x + box.left, point.y + box.top];
        }""",
        [x, y],
    )


def drag_corner(page, inside, corner, to):
    page.mouse.move(*on_screen(page, *inside), steps=3)
    page.wait_for_timeout(500)
    page.mouse.click(*on_screen(page, *inside), button="right")
    page.click(".h-edit-shape")
    page.mouse.move(*on_screen(page, *corner), steps=5)
    page.wait_for_timeout(500)
    page.mouse.down()
    page.wait_for_timeout(500)
    page.mouse.move(*on_screen(page, *to), steps=5)
    page.wait_for_timeout(500)
    page.mouse.up()
    page.mouse.move(*on_screen(page, 200, 113), steps=3)
    page.wait_for_timeout(500)
    with page.expect_response(lambda response: response.request.method in ("PUT", "PATCH")):
        page.mouse.click(*on_screen(page, 200, 113))


def test_objects_survive_edits_in_the_viewer(synced, page):
    before = synced.objects()
    for name in ("ellipse", "polyline"):
        page.click(f".h-element[data-id='{synced.elements(name)[0]['id']}'] .h-edit-element")
        page.fill("#h-element-label", f"renamed {name}")
        with page.expect_response(lambda response: response.request.method in ("PUT", "PATCH")):
            page.click(".modal .h-submit")
        page.wait_for_selector(".modal-backdrop", state="detached")
    drag_corner(page, (25, 27), (40, 35), (45, 42))
    drag_corner(page, (53, 53), (100, 100), (106, 108))
    if screenshot := os.environ.get("QP_TANGLE_SCREENSHOT"):
        page.wait_for_timeout(1500)
        page.screenshot(path=screenshot)

    assert "ihc.tif 4 changed" in synced.sync()
    after = {item.id: item for item in synced.objects().values()}
    for item in before.values():
        now = after[item.id]
        assert (now.label, now.color, now.metadata) == (item.label, item.color, item.metadata)
        assert (now.is_ellipse, now.locked) == (item.is_ellipse, item.locked)
        assert now.measurements == pytest.approx(item.measurements, nan_ok=True)
    assert after[before["ellipse"].id].name == "renamed ellipse"
    assert after[before["rectangle"].id].geometry.bounds == pytest.approx((10, 20, 45, 42), abs=1)
    holed = after[before["polygon with holes"].id].geometry
    assert (len(holed.interiors), holed.bounds[2:]) == (2, pytest.approx((106, 108), abs=1))
    assert "No objects differ" in synced.sync()
