import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qp_tangle.cohort.options import Join
from qp_tangle.pet.regions import REGIONS, parse_name
from qp_tangle.pet.scans import Scans

THETAS = ["probability", "theta", "theta_abs"]


def test_a_cohort_s_report(score, new, tmp_path):
    scores, found = score(new, "--group", "diagnosis", "--cognition", "MMSE", "--braak", "Braak")
    shapley, parts = (
        pd.read_csv(tmp_path / f"out/{name}.csv")[list(REGIONS)]
        for name in ("shap", "contributions")
    )
    assert list(shapley.sum(axis=1) + found["background_probability"]) == pytest.approx(
        list(scores.probability), abs=1e-8
    )
    assert list(parts.sum(axis=1)) == pytest.approx(list(scores.theta), abs=1e-8)
    assert (tmp_path / "out/report.html").read_text("utf-8").count("<details") == len(new)

    # The meta-ROIs miss the atypical patterns, and THETA puts them where they are.
    for pattern, regions in (("parietal", REGIONS[10:16]), ("occipital", REGIONS[19:24])):
        rows = (new.pattern == pattern) & (new.read == "positive")
        assert parts[rows].mean().idxmax() in regions
        assert (
            scores.positive[rows].mean() > 0.7 > 0.3 > scores.meta_neocortical_positive[rows].mean()
        )
    differs = scores.filter(regex="meta.*positive").ne(scores.read, axis=0).any(axis=1)
    assert list(scores.concordance == "discordant") == list(differs)
    assert sum(row["scans"] for row in found["concordance"]) == len(new)

    means = scores.groupby(["read", "participant"]).theta.mean()
    squares = sum(((part - part.mean()) ** 2).sum() for part in (means[0], means[1]))
    d = (means[1].mean() - means[0].mean()) / np.sqrt(squares / (len(means) - 2))
    assert found["effects"][0]["cohens_d"] == pytest.approx(d)
    assert {row["second"] for row in found["effects"]} == {"positive", "MCI", "Dementia"}

    rho = (
        pd.DataFrame(found["correlations"]).set_index(["outcome", "group", "measure"]).sort_index()
    )
    assert rho.rho["MMSE", "all", "THETA"] == pytest.approx(
        stats.spearmanr(scores.theta, new.MMSE)[0]
    )
    assert rho.p_against_theta["MMSE", "discordant", "MTL meta-ROI"] < 0.05
    assert rho.scans["Braak", "all", "THETA"] == new.Braak.count()


def test_a_score_does_not_depend_on_the_rest_of_the_table(score, new):
    table = new.drop(columns="read")[:40]
    together, alone = score(table)[0], score(table.iloc[[31, 2], ::-1])[0]
    assert alone[THETAS].values.tolist() == together[THETAS].values[[31, 2]].tolist()


def test_an_suvr_has_no_thousands(tmp_path):
    (tmp_path / "t.csv").write_text("id;amygdala;insula\na;1,234;1,105\n")
    scans = Scans.load(tmp_path / "t.csv", Join(), regions := ["amygdala", "insula"])
    assert scans.suvrs(regions).to_numpy().tolist() == [[1.234, 1.105]]


def test_the_authors_table_has_no_volumes(score, data):
    scores, found = score(data / "tables/theta-columns.csv")
    assert set(pd.read_csv(data / "tables/theta-columns.csv")) == {"id", *REGIONS}
    assert list(scores.filter(regex="^meta_[a-z]+$").iloc[0].items()) == [("meta_mtl", 1.23)]
    assert ["weighted by voxels" in text for text in found["warnings"]] == [True, True]


def test_sides_are_averaged_and_weighted(score, new, tmp_path):
    whole = new[["participant", *REGIONS]].drop_duplicates("participant")[:3]
    sided = pd.DataFrame(
        {"participant": whole.participant}
        | {f"{name.title()}_L": whole[name] + 0.25 for name in REGIONS}
        | {f"Right {name} SUVR": whole[name] - 0.25 for name in REGIONS}
    )
    (volumes := tmp_path / "volumes.csv").write_text(
        "region,volume\nTemporal_Inf_L,3\nTemporal_Inf_R,1\ntemporal_mid,4\n"
    )
    first, second = (score(table, "--volumes", volumes)[0] for table in (whole, sided))
    assert second[THETAS].values == pytest.approx(first[THETAS].values, abs=0.01)
    assert list(first.meta_neocortical) == pytest.approx(
        list(whole.temporal_inf + whole.temporal_mid) / np.array(2)
    )
    assert list(second.meta_neocortical - first.meta_neocortical) == pytest.approx([0.5 / 8] * 3)


@pytest.mark.parametrize(
    ("header", "region", "side"),
    [
        ("Entorhinal_Cortex_L", "entorhinal", "l"),
        ("ctx-rh-insula", "insula", "r"),
        ("Heschl_R", "herschl", "r"),
        ("Paracentral_Lobule_L", "paracentral", "l"),
        ("ParaHippocampal", "parahippocampal", ""),
    ],
)
def test_spellings_of_regions(header, region, side):
    assert parse_name(header) == (region, side, False)


def test_gaps_training_scans_and_other_scales_are_named(score, folder, model):
    table = pd.read_csv(folder / "train.csv").drop(columns="read")[:12]
    table.loc[0, "insula"], table.loc[1, "rectus"] = -4, np.nan
    scores, found = score(table)
    split = pd.read_csv(folder / "theta-report/split.csv")[2:12]
    assert list(scores.in_training == 1) == list(split.split == "train")
    assert found["rows_left_out"] == 2
    table[list(REGIONS)] *= 0.6
    assert "times the training median" in score(table)[1]["warnings"][0]


def test_bad_input(cli, new, model, tmp_path):
    def refusal(table, model):
        table.to_csv(path := tmp_path / "t.csv", index=False)
        code, text = cli("pet", "score", path, "--model", model, "--out", tmp_path / "out")
        assert (code, (tmp_path / "out").exists()) == (2, False)
        return text

    assert "lacks the regions insula" in refusal(new.rename(columns={"insula": "insula_l"}), model)
    assert "not a model from pet train" in refusal(new, tmp_path / "t.csv")
    for change in ({"format_version": 2}, {"slopes": [1]}, {"leaves": [[[99, 1, True]] * 2 + [1]]}):
        (tmp_path / "m.json").write_text(json.dumps(json.loads(model.read_bytes()) | change))
        assert "not a model from pet train" in refusal(new, tmp_path / "m.json")
