"""Kinds of damage to a photo. Each draws its strength from a range, and knows nothing of the remedies."""

import functools
import io

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def on_levels(function):
    """Lift a function of levels from 0 to 1 to a function of Pillow images."""

    @functools.wraps(function)
    def damage(image, rng):
        levels = function(np.asarray(image, np.float32) / 255, rng)
        return Image.fromarray((levels.clip(0, 1) * 255).round().astype(np.uint8))

    return damage


def turned(image, rng):
    return image.rotate(90 * rng.integers(1, 4), expand=True)


@on_levels
def dark(levels, rng):
    return rng.uniform(0.08, 0.3) * levels ** rng.uniform(1, 1.8) + rng.normal(
        0, rng.uniform(0, 0.006), levels.shape
    )


@on_levels
def hazy(levels, rng):
    kept = rng.uniform(0.1, 0.3)
    return kept * levels + (1 - kept) * rng.uniform(0.5, 0.9)


@on_levels
def cast(levels, rng):
    return levels * rng.permutation([1, rng.uniform(0.5, 0.8), rng.uniform(0.15, 0.4)])


@on_levels
def specks(levels, rng):
    shape = levels.shape if rng.random() < 0.5 else (*levels.shape[:2], 1)
    return np.where(rng.random(shape) < rng.uniform(0.02, 0.1), rng.integers(2, size=shape), levels)


@on_levels
def noisy(levels, rng):
    if rng.random() < 0.5:
        return levels + rng.normal(0, rng.uniform(0.08, 0.2), levels.shape)
    photons = rng.uniform(12, 60)
    return rng.poisson(levels * photons) / photons


def blurred(image, rng):
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1.5, 3)))


@on_levels
def shaken(levels, rng):
    half, angle = rng.uniform(4, 8), rng.uniform(0, np.pi)
    right, down = round(half * np.cos(angle)), round(half * np.sin(angle))
    kernel = cv2.line(np.zeros((17, 17), np.float32), (8 - right, 8 - down), (8 + right, 8 + down), 1)
    return cv2.filter2D(levels, -1, kernel / kernel.sum())


def as_jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def jpeg(image, rng):
    return as_jpeg(image, rng.integers(6, 16))


def framed(image, rng):
    """In a plain border, or in a page with bars and text."""
    width, height = (round(side * rng.uniform(1.8, 2.6)) for side in image.size)
    page = Image.new("RGB", (width, height), tuple(rng.choice([0, 40, 235, 255], 1).tolist() * 3))
    if rng.random() < 0.5:
        draw = ImageDraw.Draw(page)
        for top in range(height // 8, height, 22):
            draw.text((10, top), "Posted on Monday. Reply, share or save " * rng.integers(1, 3), fill="grey")
        draw.rectangle((0, 0, width, height // 10), fill=tuple(rng.integers(256, size=3).tolist()))
    page.paste(
        image,
        [
            round((whole - side) * rng.uniform(0.2, 0.8))
            for whole, side in zip(page.size, image.size, strict=True)
        ],
    )
    return page


def tiny(image, rng):
    side = int(rng.integers(40, 72))
    small = image.resize((side, side), Image.Resampling.LANCZOS)
    return small.resize(image.size, Image.Resampling.NEAREST) if rng.random() < 0.3 else small


KINDS = {
    "turned": turned,
    "dark": dark,
    "hazy": hazy,
    "cast": cast,
    "specks": specks,
    "noisy": noisy,
    "blurred": blurred,
    "shaken": shaken,
    "jpeg": jpeg,
    "framed": framed,
    "tiny": tiny,
}


def damaged(path, kind, kinds=KINDS):
    image, rng = Image.open(path).convert("RGB"), np.random.default_rng(list(f"{kind}{path.name}".encode()))
    return image if kind == "clean" else kinds[kind](image, rng)
