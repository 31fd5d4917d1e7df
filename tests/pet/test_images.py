import gzip

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.errors import InputError
from qp_tangle.pet.images import extract_suvrs
from qp_tangle.pet.labels import read_labels
from qp_tangle.pet.regions import REGIONS

NAMES = [f"{name}_{side}" for name in (*REGIONS, "Cerebellum_Crus1") for side in "LR"]
ATLAS = np.arange(len(NAMES) + 1, dtype=np.int16)[:, None, None].repeat(3, 1).repeat(3, 2)
AFFINE = np.diag([2.0, 2, 2, 1])


def save(path, voxels, affine=AFFINE):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, affine), path)
    return path


def uptake(suvrs):
    """Counts in which each region has one hot voxel, and one that is not a number."""
    voxels = 700 * np.array([0, *np.repeat(suvrs, 2), 1, 1], float)[ATLAS]
    voxels[:, 0, 0], voxels[:, 1, 1] = 1e5, np.nan
    return voxels


@pytest.fixture
def atlas(tmp_path):
    (tmp_path / "labels.txt").write_text(
        "".join(f"{n} {name}\n" for n, name in enumerate(NAMES, 1))
    )
    return save(tmp_path / "atlas.nii.gz", ATLAS), tmp_path / "labels.txt"


def test_volumes_score_as_their_table_does(cli, score, new, atlas, tmp_path):
    table = new[["participant", *REGIONS]].iloc[[0, 30]]
    first, second = (uptake(suvrs) for suvrs in table[list(REGIONS)].to_numpy())
    save(tmp_path / "pet/a.nii.gz", first[..., None])
    flipped = AFFINE @ nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [len(NAMES), 0, 0])
    save(tmp_path / "pet/b.nii", second[::-1], flipped)
    options = ["--atlas", atlas[0], "--labels", atlas[1]]
    expected, (scores, _) = score(table)[0], score(tmp_path / "pet", *options)
    assert list(scores.scan) == ["a.nii.gz", "b.nii"]
    assert list(scores.theta) == pytest.approx(list(expected.theta), abs=1e-6)
    assert list(scores.meta_temporal) == pytest.approx(list(table[list(REGIONS[:6])].mean(axis=1)))

    extract = ["pet", "extract", tmp_path / "pet", *options, "--out", tmp_path / "suvrs.csv"]
    assert [cli(*extract)[0] for _ in range(2)] == [0, 2]
    assert pd.read_csv(tmp_path / "suvrs.csv").equals(pd.read_csv(tmp_path / "out/suvrs.csv"))
    score(tmp_path / "out/suvrs.csv")
    assert (tmp_path / "out/suvrs.csv").exists()


def test_each_scan_s_own_atlas_and_another_reference(atlas, tmp_path):
    voxels = uptake(np.full(len(REGIONS), 2.0))
    voxels[1, :2] = 0  # mostly outside the field of view
    save(tmp_path / "atlases/a.nii", ATLAS)
    scan = save(tmp_path / "a.nii.gz", voxels)
    row = extract_suvrs([scan], tmp_path / "atlases", atlas[1], ["insula_l"]).iloc[0]
    assert (row.Cerebellum_Crus1_L, row.rectus_R, row.rectus_R_voxels) == (0.5, 1, 9)
    assert np.isnan(row.amygdala_L)


@pytest.mark.parametrize(
    ("voxels", "affine", "cause"),
    [
        (np.ones((5, 5, 5)), AFFINE, "not on one grid"),
        (np.ones(ATLAS.shape), np.diag([2, 2, 3, 1]), "not on one grid"),
        (np.ones((*ATLAS.shape, 4)), AFFINE, "Average a dynamic scan"),
        (np.ones(ATLAS.shape, np.complex64), AFFINE, "colours or complex numbers"),
        (np.zeros(ATLAS.shape), AFFINE, "no uptake in Cerebellum_Crus1_L"),
    ],
)
def test_unusable_scans(atlas, tmp_path, voxels, affine, cause):
    with pytest.raises(InputError, match=cause):
        extract_suvrs([save(tmp_path / "a.nii", voxels, affine)], *atlas)


def test_an_interpolated_atlas(atlas, tmp_path):
    scan = save(tmp_path / "a.nii.gz", np.random.default_rng(0).random(ATLAS.shape))
    with pytest.raises(InputError, match="nearest neighbour"):
        extract_suvrs([scan], save(tmp_path / "blurred.nii", ATLAS + 0.3), atlas[1])


@pytest.mark.parametrize("name", ["b.nii", "b.nii.gz", "b.mgz"])
def test_empty_cut_and_mislabelled_volumes(atlas, tmp_path, name):
    voxels = np.random.default_rng(0).random(ATLAS.shape, np.float32)
    whole = save(scan := tmp_path / name, voxels).read_bytes()
    for content in (b"", whole[:100], whole[:2000], b"scan,x\n" * 99, gzip.compress(b"x" * 999)):
        scan.write_bytes(content)
        with pytest.raises(InputError, match=f"{name} (cannot be read|is damaged)"):
            extract_suvrs([scan], *atlas)


def test_a_label_table_s_own_mistakes_are_named(tmp_path):
    for content, cause in ((b"index,name\n1,A\ntwo,B", "line 3"), (b"1 A\n2 Pr\xe9", "UTF-8")):
        (tmp_path / "labels.txt").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_labels(tmp_path / "labels.txt")


def test_volumes_and_models_beyond_the_limits_are_refused_in_little_memory(
    atlas, tmp_path, assert_refused
):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "large.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "deep.json").write_text('{"card": {"a": ' + "[" * 10**6)
    (tmp_path / "wrong.json").write_text('{"leaves": [' + "0," * 10**6 + "0]}")
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(2**30)
    extract = "images.extract_suvrs([Path('large.nii')], Path('atlas.nii.gz'), Path('labels.txt'))"
    causes = {"large.json": "32 MiB", "deep.json": "recursion limit", "wrong.json": "not a model"}
    assert_refused(
        "from qp_tangle.pet import images, model",
        {extract: "134,217,728 voxels"}
        | {f"model.load_theta_model(Path({name!r}))": cause for name, cause in causes.items()},
    )


@given(
    st.dictionaries(st.integers(1, 9999), st.sampled_from(NAMES), min_size=1, max_size=5),
    st.sampled_from(
        [
            ("index\tname\n", "{0}\t{1}\n"),
            ("Atlas\n\nName;Label\n", "{1};{0}\n"),
            ("", "{0},{1}\r\n"),
            ("#No. Label Name: R G B A\n0  Unknown  0 0 0 0\n", "{0}   {1}   220 20 10 0\n"),
        ]
    ),
)
def test_label_tables(tmp_path_factory, names, layout):
    path = tmp_path_factory.mktemp("labels") / "labels.txt"
    path.write_text(layout[0] + "".join(layout[1].format(*item) for item in names.items()))
    if len(set(names.values())) == len(names):
        assert read_labels(path) == names
    else:
        with pytest.raises(InputError, match="repeats a number or a name"):
            read_labels(path)


def test_a_failed_checksum_is_refused(data, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("index,name\n1,Cerebelum_Crus1\n")
    damaged = data / "cases/pet-flipped-bit.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2)), np.eye(4)), atlas := tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"pet-flipped-bit\.nii\.gz is damaged \(CRC"):
        extract_suvrs([damaged], atlas, labels)
