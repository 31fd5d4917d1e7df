import csv
import json

import numpy as np
import pytest
import shapely
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.errors import InputError
from qp_tangle.evaluation.rating_table import read_ratings


def test_kappas_of_nine_raters_equal_the_libraries(cli, data, tmp_path):
    table = data / "tables/tangle-calls-by-nine-raters.csv"
    assert cli("raters", table, "--out", tmp_path, "--consensus", 7)[0] == 0
    record = json.loads((tmp_path / "agreement.json").read_bytes())
    with table.open() as file:
        rows = [
            dict(zip(row["groups"].split(";"), row["labels"].split(";"), strict=True))
            for row in csv.DictReader(file)
        ]
    ratings = np.array([list(row.values()) for row in rows])
    assert record["fleiss_kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(ratings)[0]))
    assert record["classes"]["iNFT"]["consensus"] == ((ratings == "iNFT").sum(axis=1) >= 7).sum()
    assert len(record["pairs"]) == 36
    for pair in record["pairs"]:
        columns = ([row[pair[key]] for row in rows] for key in ("first", "second"))
        assert pair["cohen_kappa"] == pytest.approx(cohen_kappa_score(*columns))


@pytest.mark.parametrize(
    "text",
    [
        "item,A,B\n1,NFT,none\n2,nft,NFT\n3,NFT,\n",
        "Ratings\n\nItem;Rater;Class\n1;A;NFT\n1;B;none\n2;a;NFT\n\n2;B;NFT\n3;A;NFT\n",
        "item,raters,calls\n1,A;B,NFT;none\n2,B; A,NFT; NFT\n3,A,NFT\n",
    ],
)
def test_each_layout_gives_the_same_calls(tmp_path, text):
    (path := tmp_path / "ratings.csv").write_text(text)
    assert [item.ratings for item in read_ratings(path)] == [
        {"A": "NFT", "B": "none"},
        {"A": "NFT", "B": "NFT"},
        {"A": "NFT"},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item,A,B,size\n1,x,x,12\n", "size does not use"),
        ("item,rater,class\n1,A,x\n1,A,y\n", "line 3: A has rated"),
        ("item,raters,ratings\n1,A;B,x\n", "2 raters and 1 ratings"),
        ("item,rater,class\n1,A,x\n", "has 1 raters"),
        ("item,A,B,length,breadth\n1,x,x,3,3\n", "does not use"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    (path := tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_ratings(path)


def test_raters_draw_their_own_boxes(cli, write_slide, tmp_path):
    pixels = np.full((200, 500, 3), 225, np.uint8)
    pixels[50:90, 20:60] = pixels[50:90, 120:160] = (120, 70, 40)
    drawn = {"ann": [20, 120, 220], "bo": [22, 122], "cy": [24, 320]}
    for rater, lefts in drawn.items():
        label = "plaques" if rater == "cy" else "Plaque"
        items = [Annotation(shapely.box(x, 50, x + 40, 90), label) for x in lefts]
        write_annotations(tmp_path / rater / "slide.geojson", items)
    folders, out = [tmp_path / rater for rater in drawn], tmp_path / "out"
    code, text = cli(
        "raters", write_slide(pixels), "--labels", *folders, "--model", "stain", "--out", out
    )
    assert (code, "3 raters and 4 objects" in text) == (0, True)
    record = json.loads((out / "agreement.json").read_bytes())
    assert [pair["Plaque overlap"] for pair in record["pairs"]] == [2 / 3, 1 / 4, 1 / 3]
    scores = record["classes"]["Plaque"]
    assert scores["rater_ap_mean"]["0.5"] == pytest.approx((2 / 3 + 1 / 6 + 1 / 4) / 3)
    assert {name: ap["0.5"] for name, ap in scores["model_ap"].items()} == pytest.approx(
        {"Consensus": 1, "ann": 2 / 3, "bo": 1, "cy": 1 / 4}
    )
    _, *agreed = read_annotations(out / "consensus/slide.tif.geojson")
    assert sorted(item.geometry.bounds[0] for item in agreed) == [22, 121]
    assert "<polygon" in (out / "report.html").read_text("utf-8")


def test_a_rerun_replaces_only_the_files_that_it_wrote(cli, tmp_path):
    (ratings := tmp_path / "ratings.csv").write_text("item,Ann,Bo\n1,NFT,NFT\n2,NFT,none\n")
    record, mine = tmp_path / "out/agreement.json", tmp_path / "out/consensus.csv"
    record.parent.mkdir()
    mine.write_text("mine")
    record.write_text('{"format_version": 1, "command": "raters", "files": ["agreement.json"]}')
    assert "is in the way" in cli("raters", ratings, "--out", record.parent)[1]
    assert mine.read_text() == "mine"
    record.write_text('{"format_version": 1}')  # as 0.2.0 left it, with its consensus.csv
    assert cli("raters", ratings, "--out", record.parent)[0] == 0
