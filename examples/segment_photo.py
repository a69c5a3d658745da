"""Segment a full-size photo by colour with Ward's method, and save it with each segment in its mean colour."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import gpuclust


def read_photo(path):
    """(height, width, 3) bytes, upright."""
    if path is None:
        return load_sample_image("china.jpg")
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("photo", nargs="?", type=Path, help="default: a sample that comes with scikit-learn")
    add("--colours", type=int, default=8, help="the number of segments (default: %(default)s)")
    add(
        "--count",
        choices=["frequency", "once"],
        default="frequency",
        help="count a colour once per pixel, which is Ward on all the pixels, or once only, which favours rare colours",
    )
    add("--gpu", action="store_true", help="cluster on the GPU, through CuPy")
    add("--output", type=Path, default=Path("segmented.png"), help="default: %(default)s")
    options = parser.parse_args()
    try:
        photo = read_photo(options.photo)
    except OSError as error:
        parser.error(str(error))

    pixels = photo.reshape(-1, 3)
    codes = pixels @ np.array([1 << 16, 1 << 8, 1])
    _, firsts, colour_of, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    colours = pixels[firsts].astype(np.float32)
    print(f"{len(pixels):,} pixels in {len(colours):,} colours. The first run compiles for some seconds.")
    if not 1 <= options.colours <= len(colours):
        parser.error(f"--colours must be from 1 to {len(colours):,}, the number in the photo")
    if options.gpu:
        import cupy

        colours = cupy.asarray(colours)

    start = time.perf_counter()
    model = gpuclust.AgglomerativeClustering(options.colours, linkage="ward")
    labels = model.fit_predict(colours, sample_weight=counts if options.count == "frequency" else None)
    segments = (labels.get() if options.gpu else labels)[colour_of]
    print(f"Ward found {options.colours} segments in {time.perf_counter() - start:.2f} s")

    totals = np.column_stack([np.bincount(segments, channel) for channel in pixels.T])
    palette = np.round(totals / np.bincount(segments)[:, None]).astype(np.uint8)
    Image.fromarray(palette[segments].reshape(photo.shape)).save(options.output)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
