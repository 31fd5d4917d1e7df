import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from qp_tangle.reports import findings as module
from qp_tangle.reports.findings import Findings


def findings(folder, value, rows=1):
    found = Findings("cohort grades", "Title", folder, statistics={"value": value})
    for name in ("first", f"only{value}"):
        found.table(name, pd.DataFrame({"value": [value]}))
    found.table("last", pd.DataFrame({"value": [value] * rows}), pd.DataFrame())
    return found


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, full_disk):
    findings(tmp_path, 1).write()
    before = contents(tmp_path)
    with full_disk(50_000), pytest.raises(OSError, match="too large"):
        findings(tmp_path, 2, rows=50_000).write()
    assert contents(tmp_path) == before


def test_ctrl_c_leaves_the_earlier_run_whole(tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    findings(tmp_path, 1).write()
    before = contents(tmp_path)
    monkeypatch.setattr(module, "write_page", interrupt)
    with pytest.raises(KeyboardInterrupt):
        findings(tmp_path, 2).write()
    assert contents(tmp_path) == before


def test_runs_into_one_folder_do_not_mix(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda value: findings(tmp_path, value).write(), range(24)))
    value = json.loads((tmp_path / "statistics.json").read_bytes())["value"]
    tables = {path.stem: pd.read_csv(path).value[0] for path in tmp_path.glob("*.csv")}
    assert tables == dict.fromkeys(["first", f"only{value}", "last"], value)


def test_an_edited_table_is_kept_beside_the_new_one(tmp_path):
    findings(tmp_path, 1).write()
    (tmp_path / "first.csv").write_text("value,my note\n1,check\n")
    findings(tmp_path, 2).write()
    assert [path.name for path in tmp_path.glob("*.kept-*")] == ["first.kept-1.csv"]
    assert "check" in (tmp_path / "first.kept-1.csv").read_text()
    assert pd.read_csv(tmp_path / "first.csv").value.tolist() == [2]


def test_someone_elses_page_is_kept(tmp_path):
    (path := tmp_path / "model.html").write_text("my notes")
    for _ in range(2):
        module.write_page(path, "base.html")
    assert [copy.read_text() for copy in tmp_path.glob("model.kept-*.html")] == ["my notes"]
