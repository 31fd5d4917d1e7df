from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.errors import InputError
from qp_tangle.study.identity import identify
from qp_tangle.study.pattern import NamePattern
from qp_tangle.study.sources import Entry
from qp_tangle.study.vocabulary import is_neocortex, stain_target

USUAL = "{donor}_{region}_{stain}"


@pytest.mark.parametrize(
    ("target", "stains"),
    [
        ("tau", "AT8,at-8,PHF-1,PHF1,CP13,p-tau (AT8),pTau,Tau,RD4,pS396,anti-tau"),
        ("amyloid", "4G8,6E10,NAB228,Aβ,Abeta42,beta-amyloid,6F/3D,A-beta"),
        ("other", "TDP-43,GFAP,H&E,aSyn,LFB,amyloid precursor protein,AT8 + 4G8,DAB,CD68"),
    ],
)
def test_antibodies_are_known_as_people_write_them(target, stains):
    assert {name: stain_target(name) for name in stains.split(",")} == dict.fromkeys(
        stains.split(","), target
    )


def test_only_the_neocortex_is_neocortex():
    yes = "MFG,Frontal,middle temporal gyrus,Inferior_parietal,V1,BA9,SMT,DLPFC,Calcarine cortex"
    no = "Hippocampus,Entorhinal cortex,Medial temporal lobe,Cerebellar cortex,Putamen,CA1,A,BA28"
    assert list(filter(is_neocortex, f"{yes},{no}".split(","))) == yes.split(",")


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        (USUAL, "x/NP-12_MFG_PHF-1.ome.tif", "NP-12 MFG PHF-1"),
        (USUAL, "D1_MFG_AT8_2.svs", "D1 MFG AT8"),
        (USUAL, "D1_MFG_AT8 (2).svs", "D1 MFG AT8"),
        (USUAL, "D1_MFG_TDP_43.svs", "D1 MFG TDP_43"),
        (USUAL, "D1_MFG_CD-68.svs", "D1 MFG CD-68"),
        (USUAL, "D1_MFG_AT8.czi - Scene #1", "D1 MFG AT8"),
        (USUAL, "NP_12_MFG_AT8.svs", None),
        (USUAL, "D1_MFG_AT8_negative.svs", None),
        (USUAL + "*", "D1_MFG_AT8_rescan.svs", "D1 MFG AT8"),
        (USUAL + ".svs", "D1_MFG_AT8.SVS", "D1 MFG AT8"),
        ("{Case}-{Region}-{Antibody}", "D1-MFG-PHF-1.svs", "D1 MFG PHF-1"),
        ("{donor}\\{region}_{block}_{stain}", "all/D1/MFG_B3_4G8.svs", "D1 MFG 4G8"),
        ("{donor}/{donor}_{region}_{stain}", "D1/D2_MFG_4G8.svs", None),
    ],
)
def test_patterns(pattern, path, found):
    fields = NamePattern(pattern).match(path.split("/"))
    assert (fields and " ".join(fields.values())) == found


@given(*[st.text("abXY019é-", min_size=1, max_size=8)] * 2, st.sampled_from(["AT8", "GFAP"]))
def test_a_name_made_by_a_pattern_gives_its_fields_back(donor, region, stain):
    fields = {"donor": donor, "region": region, "stain": stain}
    assert NamePattern(USUAL).match([USUAL.format(**fields) + ".svs"]) == fields


@pytest.mark.parametrize("pattern", ["donor_region", "{donor}{region}", "{donor_{region}"])
def test_bad_patterns(pattern):
    with pytest.raises(InputError, match="--pattern"):
        NamePattern(pattern)


def entries(*names, **metadata):
    return [Entry(name, ("disk", *name.split("/")), Path(name), metadata) for name in names]


def test_a_sheet_as_people_type_it(tmp_path):
    (sheet := tmp_path / "slides.csv").write_text(
        "Our slides;;;\nFile name;Case ID;Brain region;Antibody\n"
        "A;007;MFG;PHF-1\nC:\\scans\\b.SVS;7;mfg;phf1\n;;;\nD2/x.tif;8;CA1;4G8\n"
        "c;9;MFG;AT8\nc;10;MFG;AT8\nd;9;NA;AT8\nx;9;MFG;AT8\ngone;9;MFG;AT8\n"
    )
    slides = entries("a.svs", "b.svs", "c.svs", "d.svs", "e.svs", "D1/x.tif", "D2/x.tif")
    found, unmatched = identify(slides, sheet, None, {})
    assert found == {
        "a.svs": ("007", "MFG", "PHF-1"),
        "b.svs": ("007", "MFG", "PHF-1"),
        "D2/x.tif": ("8", "CA1", "4G8"),
    }
    assert dict(unmatched) == {
        "c.svs": "lines 7 and 8 of slides.csv differ",
        "d.svs": "no region is given for it",
        "e.svs": "not in slides.csv",
        "D1/x.tif": "not in slides.csv",
        "slides.csv, line 10: x": "it may be D1/x.tif, D2/x.tif",
        "slides.csv, line 11: gone": "no such slide",
    }


def test_metadata_fills_in_what_a_name_lacks():
    slides = entries("D1_AT8.svs", Donor="other", npSchema={"regionName": "MFG"})
    assert identify(slides, None, "{donor}_{stain}", {})[0] == {"D1_AT8.svs": ("D1", "MFG", "AT8")}
