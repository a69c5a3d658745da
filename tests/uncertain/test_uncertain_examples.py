"""The two examples of uncertain objects, and the files that the climate example reads and writes."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.datasets import ROOT
from tests.support.examples import run_example


@pytest.mark.filterwarnings("ignore:The objects do not diverge")  # some have only five samples
def test_the_study_covers_forty_data_sets(tmp_path):
    printed = run_example("uncertain_study.py", "--scale", 0.2, "--out", tmp_path / "study.png")
    assert len(re.findall(r"^(continuous|discrete) +\w+ +\d+( +\d\.\d\d/\d\.\d\d){7}$", printed, re.MULTILINE)) == 40
    assert (tmp_path / "study.png").stat().st_size > 10_000


def test_the_climate_example_finds_the_generated_zones(tmp_path):
    printed = run_example("climate_zones.py", "--generate", 40, "--out", tmp_path / "map.png")
    by_shape, by_means = map(float, re.findall(r"^(?:K-Medoids-KL|UK-means) .* (\S+)$", printed, re.MULTILINE))
    assert by_shape > 0.95 and by_means < 0.85
    assert (tmp_path / "map.png").stat().st_size > 10_000


def test_the_climate_example_on_the_us_stations(tmp_path):
    records, stations = ROOT / "climate" / "us_1993.csv.gz", tmp_path / "stations.csv"
    if not records.exists():
        pytest.skip("the data file climate/us_1993.csv.gz is absent; set GPUCLUST_TEST_DATA to its folder")
    table = pd.read_csv(ROOT / "climate" / "us_1993_stations.csv")
    table.assign(koppen=table["koppen"].str[0]).to_csv(stations, index=False)
    args = "--stations", stations, "--features", "tmax_f", "tmin_f", "prcp_in", "--clusters", 2, "--classes", "koppen"
    printed = run_example("climate_zones.py", records, *args, "--out", tmp_path / "map.png")
    assert "131 stations" in printed
    assert re.search(r"K-Medoids-KL +0\.82 +0\.76 +0\.57", printed)


def write_days(path, ids, header="station,date,lat,lon,high,rain", line_end=""):
    """Eight days at each station. Every other station is 20 degrees warmer."""
    rng = np.random.default_rng(0)
    rows = [
        f"{station},2020-01-0{day},{40 + i},{10 + i},{20 * (i % 2) + rng.normal():.1f},{rng.random():.1f}{line_end}"
        for i, station in enumerate(ids)
        for day in range(1, 9)
    ]
    path.write_text("\n".join([header, *rows, ""]))


def zones_of(path, *args):
    labels = path.with_name("zones.csv")
    args = *args, "--clusters", 2, "--min-days", 5, "--out", path.with_name("map.png"), "--labels", labels
    printed = run_example("climate_zones.py", path, *args)
    return pd.read_csv(labels, dtype={"station": str}, keep_default_na=False, index_col=0)["K-Medoids-KL"], printed


def test_the_climate_example_keeps_ids_as_text(tmp_path):
    write_days(
        tmp_path / "days.csv", ["=1+1", "NA", "007", "@x", "-5", "null"], " Station,DATE,Lat,Lon,High,Rain,", ","
    )
    zones, _ = zones_of(tmp_path / "days.csv")
    assert set(zones.index) == {"'=1+1", "NA", "007", "'@x", "-5", "null"}
    assert set(zones.index[zones == zones["NA"]]) == {"NA", "'@x", "null"}


def test_the_climate_example_reads_gaps_and_names_what_it_leaves_out(tmp_path):
    path = tmp_path / "days.csv"
    write_days(path, "abcd")
    with path.open("a") as file:
        file.write("e,2020-01-01,1,1,N/A,0\na,2020-01-09,40,10,-9999.0,0\n,,,,,\nb,2020-01-09,41,11,?,0\n")
    with pytest.raises(SystemExit, match=r"'high' of station b is '\?'"):
        zones_of(path)
    zones, printed = zones_of(path, "--missing", "?", "-9999")
    assert "4 stations with 32 complete days" in printed and "such days: e" in printed
    assert zones["a"] == zones["c"] != zones["b"] == zones["d"]
