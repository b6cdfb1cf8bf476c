"""The demo, on images as people have them."""

import ast
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("skimage")

from PIL import ExifTags, Image

from examples import corners
from tests.pages import ROOT

RECTANGLE_CORNERS = [[10, 20], [10, 49], [29, 20], [29, 49]]


def rectangle():
    pixels = np.full((45, 67), 30, np.uint8)
    pixels[10:30, 20:50] = 220
    return Image.fromarray(pixels)


def turned_by_exif(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rectangle().rotate(90, expand=True).save(path, exif=exif, quality=95)


def deep(dtype, scale):
    return Image.fromarray((np.asarray(rectangle()) * np.float64(scale)).astype(dtype)).save


VARIETIES = {
    "grey.png": rectangle().save,
    "rgb.png": rectangle().convert("RGB").save,
    "rgba.png": rectangle().convert("RGBA").save,
    "grey and alpha.png": rectangle().convert("LA").save,
    "palette.png": rectangle().convert("RGB").quantize().save,
    "palette.gif": rectangle().save,
    "one bit.png": rectangle().convert("1", dither=Image.Dither.NONE).save,
    "16 bit.png": deep("<u2", 257),
    "16 bit big endian.tif": deep(">u2", 257),
    "float.tif": deep("f4", 1 / 255),
    "rgb.jpg": lambda path: rectangle().convert("RGB").save(path, quality=95),
    "cmyk.jpg": lambda path: rectangle().convert("CMYK").save(path, quality=95),
    "from a phone.jpg": turned_by_exif,
    "Zoë's $5 photo (1).PNG": rectangle().save,
}


@pytest.mark.parametrize("name", VARIETIES)
def test_every_kind_of_image_has_the_same_corners(name, tmp_path):
    VARIETIES[name](tmp_path / name)
    strength = corners.corner_strength(corners.read_brightness(tmp_path / name))
    assert sorted(corners.strongest_corners(strength).tolist()) == RECTANGLE_CORNERS


def test_demo_checks_times_and_saves(tmp_path):
    command = [sys.executable, "-m", "examples.corners", "--output", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    assert "400 corners. The fused result equals NumPy's" in run.stdout
    with Image.open(tmp_path / "corners.png") as picture:
        assert (np.asarray(picture) == (255, 0, 0)).all(axis=-1).any()
    source = (tmp_path / "corners_kernel.py").read_text()
    assert [type(node) for node in ast.parse(source).body] == [ast.FunctionDef]
    assert "cuda.threadIdx" in source


@pytest.mark.parametrize(("image", "count"), [(rectangle(), 4), (Image.new("L", (1, 1)), 0)])
def test_demo_takes_a_path_with_spaces(image, count, tmp_path, capsys):
    image.save(tmp_path / "my photo.png")
    corners.main([str(tmp_path / "my photo.png"), "--output", str(tmp_path)])
    assert f"\n{count} corners." in capsys.readouterr().out


def truncated(path):
    path.write_bytes(corners.SAMPLE.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.touch(), "cannot identify image"),
        (lambda path: path.write_text("not a picture"), "cannot identify image"),
        (truncated, "truncated"),
    ],
)
def test_unreadable_image_gets_one_line_and_writes_nothing(make, cause, tmp_path):
    path = tmp_path / "photo.png"
    make(path)
    with pytest.raises(SystemExit) as stopped:
        corners.main([str(path), "--output", str(tmp_path / "output")])
    (line,) = stopped.value.code.splitlines()
    assert str(path) in line
    assert cause in line
    assert not (tmp_path / "output").exists()
