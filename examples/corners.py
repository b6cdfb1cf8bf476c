"""Find the corners in a photograph, with NumPy and with one fused kernel, and compare them."""

import argparse
import sys
import timeit
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageOps

import fusejit

SAMPLE = Path(skimage.data.data_dir) / "motorcycle_left.png"
MOST_CORNERS = 400


def box_sum(a):
    rows = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
    return rows[:-2] + rows[1:-1] + rows[2:]


def box_max(a):
    rows = np.maximum(np.maximum(a[:, :-2], a[:, 1:-1]), a[:, 2:])
    return np.maximum(np.maximum(rows[:-2], rows[1:-1]), rows[2:])


def corner_strength(image):
    """Harris's corner response where it is a local maximum, and zero elsewhere."""
    padded = np.pad(image, 3, mode="edge")
    dx = padded[:, 2:] - padded[:, :-2]
    dy = padded[2:] - padded[:-2]
    ix = dx[:-2] + 2 * dx[1:-1] + dx[2:]
    iy = dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]
    sxx, syy, sxy = box_sum(ix * ix), box_sum(iy * iy), box_sum(ix * iy)
    response = sxx * syy - sxy * sxy - 0.04 * (sxx + syy) ** 2
    centre = response[1:-1, 1:-1]
    return np.where(centre == box_max(response), centre, 0)


def read_brightness(path):
    """The image's brightness, scaled to 0..1 whatever its depth and colour mode."""
    try:
        with Image.open(path) as photograph:
            grey = np.asarray(ImageOps.exif_transpose(photograph).convert("F"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}")
    return (grey - grey.min()) / (np.ptp(grey) or 1)


def strongest_corners(strength):
    """(row, column) pairs, strongest first."""
    corners = np.argwhere(strength > 1e-3 * strength.max())
    return corners[np.argsort(-strength[tuple(corners.T)], kind="stable")[:MOST_CORNERS]]


def draw(image, corners):
    picture = Image.fromarray(np.uint8(255 * image)).convert("RGB")
    pen = ImageDraw.Draw(picture)
    radius = max(3, max(image.shape) // 200)
    for y, x in corners:
        bounds = (x - radius, y - radius, x + radius, y + radius)
        pen.ellipse(bounds, outline="red", width=radius // 3)
    return picture


def milliseconds(function, image, repeat):
    return 1e3 * min(timeit.repeat(lambda: function(image), number=1, repeat=repeat))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for results")
    options = parser.parse_args(argv)

    image = read_brightness(options.image.expanduser())
    print(f"{options.image.name}: {image.shape[1]} x {image.shape[0]} pixels\n")

    fused = fusejit.fuse(corner_strength, strict=True)
    print(fused.explain(image), end="\n\n", flush=True)

    first_call = milliseconds(fused, image, repeat=1)
    strength = fused(image)
    np.testing.assert_array_equal(strength, corner_strength(image), strict=True)
    corners = strongest_corners(strength)
    print(f"{len(corners)} corners. The fused result equals NumPy's, bit for bit.")

    plain_time, fused_time = (milliseconds(f, image, repeat=10) for f in (corner_strength, fused))
    print(f"NumPy    {plain_time:8.2f} ms")
    print(f"fusejit  {fused_time:8.2f} ms  {plain_time / fused_time:.1f}x", end="  ")
    print(f"(the first call took {first_call:.0f} ms)\n")

    picture, source = options.output / "corners.png", options.output / "corners_kernel.py"
    options.output.mkdir(parents=True, exist_ok=True)
    draw(image, corners).save(picture)
    cuda_plan = fusejit.fuse(corner_strength, backend="cuda").explain(image)
    source.write_text("\n\n".join(kernel.source for kernel in cuda_plan.kernels), encoding="utf-8")
    print(f"Wrote {picture}, and the CUDA kernel to {source}")


if __name__ == "__main__":
    main()
