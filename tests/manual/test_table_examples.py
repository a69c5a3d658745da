"""The examples on mixed tables and GPS points, with generated data and from a file."""

import re
import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run(monkeypatch, capsys):
    def printed(example, *args):
        monkeypatch.setattr(sys, "argv", [example["__file__"], *map(str, args)])
        example["main"]()
        return capsys.readouterr().out

    return printed


def load(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))


def test_customer_segments(run, tmp_path):
    example, path = load("customer_segments.py"), tmp_path / "customers.csv"
    assert "4 segments" in run(example, "--rows", 200)
    example["generated"](200).to_csv(path, index=False, sep=";")
    assert "4 segments" in run(example, path, "--separator", ";", "--dates", "joined")
    for incomplete in [path], [path, "--separator", ";"]:
        with pytest.raises(SystemExit):
            run(example, *incomplete)


def test_customer_segments_takes_marked_gaps_and_names_other_stray_cells(run, tmp_path, capsys):
    example, path = load("customer_segments.py"), tmp_path / "customers.csv"
    table = example["generated"](200)
    table.to_csv(path, index=False)
    clean = run(example, path, "--dates", "joined")
    assert "holds firmly" in clean and "What sets them apart" in clean
    table.to_csv(path, index=False, na_rep="?")
    assert run(example, path, "--dates", "joined").endswith(clean)
    for settings, message in [
        ({"na_rep": "unknown"}, "'unknown' in column 'age', data row"),
        ({"date_format": "%d/%m/%Y"}, "in column 'joined', data row 1, is not a date"),
    ]:
        table.to_csv(path, index=False, **settings)
        with pytest.raises(SystemExit):
            run(example, path, "--dates", "joined")
        assert message in capsys.readouterr().err


def test_gps_hot_spots(run, tmp_path):
    example, path = load("gps_hot_spots.py"), tmp_path / "points.csv"
    printed = run(example, "--rows", 1000, "--metres", 200)
    assert printed.startswith("5 hot spots") and re.search(r"around -16\.(79|80)\d+, -?(179\.99|180\.00)", printed)
    example["generated"](1000).to_csv(path, index=False)
    assert run(example, path, "--metres", 200, "--output", tmp_path / "map.png") == printed
    assert (tmp_path / "map.png").exists()
