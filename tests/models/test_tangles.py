"""The bundled model on real tau that it did not learn from."""

import shapely

import qp_tangle


def outlines(data, out, name, mpp):
    field, settings = data / "tau" / "fields" / name, qp_tangle.Settings(mpp=mpp)
    (result,) = qp_tangle.analyze(field, "tangles", out, settings=settings).results
    assert not any("unexpected" in flag for flag in result.summary.quality.flags)
    return [item.geometry for item in result.objects()]


def test_it_finds_tangles_among_threads_and_leaves_the_threads(data, tmp_path):
    found = shapely.union_all(outlines(data, tmp_path, "emory-1.png", 0.87))
    assert shapely.contains_xy(found, [(60, 125), (128, 323), (161, 310)]).all()
    assert len(outlines(data, tmp_path, "emory-2.png", 0.87)) <= 1


def test_it_finds_neurons_without_a_counterstain_and_leaves_dirt(data, tmp_path):
    found = outlines(data, tmp_path, "patch_257.jpg", 1.2)
    assert 25 <= len(found) <= 50  # 30 are clear, and 21 faint
    dust, bubble = shapely.Point(728, 115).buffer(30), shapely.Point(559, 947).buffer(55)
    assert not shapely.intersects(dust | bubble, found).any()
