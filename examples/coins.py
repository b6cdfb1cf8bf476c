"""Outlines of the coins in a photograph, by a pipeline of `scipy.ndimage` filters."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from scipy import ndimage

import fusejit

LEVELS = 256


def threshold(image):
    """Otsu's level, which best parts the histogram into a dark class and a bright one."""
    counts, edges = np.histogram(image, LEVELS, range=(0, 1))
    dark, dark_sum = np.cumsum(counts), np.cumsum(counts * np.arange(LEVELS))
    bright, bright_sum = dark[-1] - dark, dark_sum[-1] - dark_sum
    gap = bright_sum / np.maximum(bright, 1) - dark_sum / np.maximum(dark, 1)
    return edges[np.argmax(dark * bright * gap**2) + 1]


def outline(photograph):
    """The picture without its uneven lighting, and where the coins' rims are."""
    smooth = ndimage.gaussian_filter(ndimage.median_filter(photograph, 3), 1)
    flat = smooth - ndimage.grey_opening(smooth, size=75)
    coins = ndimage.binary_closing(flat > 0.75 * threshold(flat), iterations=3)
    coins = ndimage.binary_opening(coins, iterations=7)
    return flat, coins & ~ndimage.binary_erosion(coins, iterations=2)


@fusejit.fuse
def main(picture=Path("output/coins.png")):
    photograph = skimage.data.coins().astype(np.float32) / 255
    flat, rims = outline(photograph)

    outlined = np.where(rims[..., None], (1, 0.2, 0), flat[..., None] / flat.max())
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.3), layout="constrained")
    for axes, image, title in zip(
        panels, (photograph, outlined), ("Photograph", "Rims"), strict=True
    ):
        axes.imshow(image, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
