"""The examples on mixed tables and GPS points, with generated data and from a file."""

import re

import pytest

from tests.support.examples import load_example, run_example


def test_customer_segments(tmp_path):
    example, path = load_example("customer_segments.py"), tmp_path / "customers.csv"
    assert "4 segments" in run_example(example, "--rows", 200)
    example["generated"](200).to_csv(path, index=False, sep=";")
    assert "4 segments" in run_example(example, path, "--separator", ";", "--dates", "joined")
    for incomplete in [path], [path, "--separator", ";"]:
        with pytest.raises(SystemExit):
            run_example(example, *incomplete)


def test_customer_segments_takes_marked_gaps_and_names_other_stray_cells(tmp_path, capsys):
    example, path = load_example("customer_segments.py"), tmp_path / "customers.csv"
    table = example["generated"](200)
    table.to_csv(path, index=False)
    clean = run_example(example, path, "--dates", "joined")
    assert "holds firmly" in clean and "What sets them apart" in clean
    table.to_csv(path, index=False, na_rep="?")
    assert run_example(example, path, "--dates", "joined").endswith(clean)
    for settings, message in [
        ({"na_rep": "unknown"}, "'unknown' in column 'age', data row"),
        ({"date_format": "%d/%m/%Y"}, "in column 'joined', data row 1, is not a date"),
    ]:
        table.to_csv(path, index=False, **settings)
        with pytest.raises(SystemExit):
            run_example(example, path, "--dates", "joined")
        assert message in capsys.readouterr().err


def test_gps_hot_spots(tmp_path):
    example, path = load_example("gps_hot_spots.py"), tmp_path / "points.csv"
    printed = run_example(example, "--rows", 1000, "--metres", 200)
    assert printed.startswith("5 hot spots") and re.search(r"around -16\.(79|80)\d+, -?(179\.99|180\.00)", printed)
    example["generated"](1000).to_csv(path, index=False)
    assert run_example(example, path, "--metres", 200, "--output", tmp_path / "map.png") == printed
    assert (tmp_path / "map.png").exists()
