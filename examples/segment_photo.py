"""Segment a full-size photo by colour with Ward's method, and save it with each segment in its mean colour."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import gpuclust


def read_photo(path):
    """Returns (height, width, 3) bytes, upright, with white behind whatever is transparent."""
    if path is None:
        return load_sample_image("china.jpg")
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # Pillow would clip these to 255, and not scale them.
        upright = grey_in_bytes(upright)
    white = Image.new("RGBA", upright.size, "white")
    return np.asarray(Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB"))


def grey_in_bytes(image):
    """Scales a grey image of 16-bit integers, or of floats from 0 to 1."""
    values = np.asarray(image).astype(np.float64)
    white = 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}; scale them to 0 to {white}")
    grey = np.round(values * (255 / white)).astype(np.uint8)
    grey[values == image.info.get("transparency", -1)] = 255
    return Image.fromarray(grey)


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
    if Image.registered_extensions().get(options.output.suffix.lower()) not in Image.SAVE:
        parser.error(f"--output must end in the extension of an image format, such as .png; got {options.output}")
    if options.photo and options.output.resolve() == options.photo.resolve():
        parser.error("--output would overwrite the photo; give it another name")
    try:
        photo = read_photo(options.photo)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {options.photo}: {error}")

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
    try:
        Image.fromarray(palette[segments].reshape(photo.shape)).save(options.output)
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error}")
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
