"""The examples on GPS points and photos read files as people save them, or say what is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.support.examples import load_example, run_example

PLACES = [f"{48.85 + step / 1e5:.5f},{2.35 + step / 1e5:.5f},{step}" for step in range(25)]


@pytest.fixture
def hot_spots(tmp_path, capsys):
    """Runs the example on these lines, and returns what it printed, or its complaint."""

    def printed(lines, *options, encoding="utf-8"):
        path = tmp_path / "points.csv"
        path.write_text("\n".join(lines), encoding=encoding)
        try:
            return run_example("gps_hot_spots.py", path, *options)
        except SystemExit:
            return capsys.readouterr().err

    return printed


def test_a_trailing_comma_or_another_spelling_of_the_header_changes_nothing(hot_spots):
    clean = hot_spots(["latitude,longitude,id", *PLACES])
    assert "25 points around 48.8501, 2.3501" in clean
    assert hot_spots(["latitude,longitude,id", *(f"{place}," for place in PLACES)]) == clean
    assert hot_spots(["Latitude , LONGITUDE,id", *PLACES], encoding="utf-8-sig") == clean
    continental = [place.replace(",", ";").replace(".", ",") for place in PLACES]
    assert hot_spots(["latitude;longitude;id", *continental], "--separator", ";", "--decimal", ",") == clean


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["latitude,longitude", *PLACES], "more values than the first line has names"),
        (["latitude,longitude,id", *PLACES, "?,2.35,0"], "latitude is '?' in data row 26"),
        (["latitude,longitude,latitude", *PLACES], "not one 'latitude'"),
        (["latitude,longitude,id"], "no row has both"),
        (["latitude,longitude,id", "148.85,2.35,0"], "latitude"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(hot_spots, lines, cause):
    assert cause in hot_spots(lines).partition("error:")[2]


@pytest.fixture
def read_photo():
    return load_example("segment_photo.py")["read_photo"]


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [("a.png", "<u2", 65535), ("a.tif", ">u2", 65535), ("a.pgm", "i4", 65535), ("a.tif", "f4", 1)],
)
def test_deep_grey_photos_are_scaled(read_photo, tmp_path, name, dtype, white):
    grey = np.arange(256).reshape(16, 16)
    Image.fromarray((grey * (white / 255)).astype(dtype)).save(tmp_path / name)
    assert_array_equal(read_photo(tmp_path / name), np.dstack([grey] * 3))


def test_values_of_an_unknown_range_are_refused(read_photo, tmp_path):
    Image.fromarray(np.full((2, 2), 3.5, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="scale them to 0 to 1"):
        read_photo(tmp_path / "a.tif")


def test_colours_that_are_transparent_do_not_show(read_photo, tmp_path):
    Image.fromarray(np.array([[[200, 0, 0, 255], [0, 99, 0, 0]]], np.uint8)).save(tmp_path / "a.png")
    assert read_photo(tmp_path / "a.png").tolist() == [[[200, 0, 0], [255, 255, 255]]]
