"""Damage as it reaches people: uneven, several faults at once, and then resized or saved as a JPEG file."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.vision.damage import as_jpeg, on_levels


def then_saved(damage):
    return lambda image, rng: as_jpeg(damage(image, rng), rng.integers(75, 96))


def clouds(levels, rng, cells):
    """A smooth field from 0 to 1, `[rows, columns, 1]`."""
    field = cv2.resize(rng.random((cells, cells)), levels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return ((field - field.min()) / np.ptp(field))[..., None]


def sensor_noise(levels, rng):
    """A camera works each colour out from its neighbours, so its grains are wider than a pixel."""
    grains = cv2.GaussianBlur(rng.normal(size=levels.shape), (0, 0), rng.uniform(0.4, 0.9))
    return grains / grains.std()


@on_levels
def dusk(levels, rng):
    return rng.uniform(0.4, 1) * levels ** rng.uniform(2.5, 4)


@on_levels
def night(levels, rng):
    return rng.uniform(0.08, 0.2) * levels**1.3 + rng.uniform(0.004, 0.015) * sensor_noise(levels, rng)


@on_levels
def overexposed(levels, rng):
    return rng.uniform(1.5, 2.5) * levels + rng.uniform(0, 0.25)


@on_levels
def fog(levels, rng):
    veil = 0.6 + 0.35 * clouds(levels, rng, 4)
    return (1 - veil) * levels + veil * rng.uniform(0.6, 0.9)


@on_levels
def shadow(levels, rng):
    return levels * (0.05 + 0.95 * clouds(levels, rng, 3) ** 3)


@on_levels
def tinted(levels, rng):
    light = rng.permutation([1, rng.uniform(0.4, 0.8), rng.uniform(0.05, 0.3)])
    veil = rng.uniform(0.2, 0.5)
    return light * ((1 - veil) * levels + veil * 0.7)


@on_levels
def dust(levels, rng):
    spots = rng.random(levels.shape[:2]) < rng.uniform(0.01, 0.05)
    if rng.random() < 0.5:
        spots = cv2.dilate(spots.astype(np.uint8), np.ones((2, 2))) > 0
    shades = cv2.resize(rng.integers(2, size=(40, 40), dtype=np.uint8), spots.shape[::-1], interpolation=0)
    return np.where(spots[..., None], shades[..., None], levels)


@on_levels
def grainy(levels, rng):
    grains = sensor_noise(levels, rng)
    grains = grains[..., :1] if rng.random() < 0.3 else grains
    return levels + rng.uniform(0.1, 0.22) * np.sqrt(levels + 0.1) * grains


@on_levels
def unfocused(levels, rng):
    disc = (np.hypot(*np.mgrid[-7:8, -7:8]) <= rng.uniform(2.5, 5.5)).astype(np.float32)
    return cv2.filter2D(levels, -1, disc / disc.sum()) + rng.uniform(0, 0.01) * sensor_noise(levels, rng)


@on_levels
def trembling(levels, rng):
    headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.12, 40).cumsum()
    path = (rng.uniform(0.2, 0.4) * np.c_[np.cos(headings), np.sin(headings)]).cumsum(0)
    kernel = np.histogram2d(*(path - path.mean(0)).T, bins=[np.arange(-10.5, 11)] * 2)[0]
    return cv2.filter2D(levels, -1, kernel / kernel.sum())


def forwarded(image, rng):
    """Shrunk, compressed hard and enlarged again, so that its blocks lie off the grid."""
    share = rng.uniform(0.55, 0.9)
    small = image.resize([round(side * share) for side in image.size], Image.Resampling.BICUBIC)
    return as_jpeg(small, rng.integers(12, 30)).resize(image.size, Image.Resampling.BICUBIC)


def screenshot(image, rng):
    """A phone's, with a title bar, small pictures and lines of text."""
    width = round(image.width * rng.uniform(1.1, 1.7))
    height, paper = round(width * rng.uniform(1.7, 2.1)), int(rng.choice([18, 245, 255]))
    page = Image.new("RGB", (width, height), (paper,) * 3)
    draw = ImageDraw.Draw(page)
    for top in range(50, height, 34):
        draw.ellipse((8, top, 30, top + 22), fill=tuple(rng.integers(256, size=3).tolist()))
        draw.text((38, top), "Look what I saw today " * rng.integers(1, 3), (255 - paper,) * 3, font_size=14)
    draw.rectangle((0, 0, width, 40), fill=tuple(rng.integers(256, size=3).tolist()))
    page.paste(image, (rng.integers(width - image.width), rng.integers(45, height - image.height)))
    return page


def on_table(image, rng):
    """A print that lies a little askew, photographed from too far in uneven light."""
    size = [round(side * rng.uniform(1.8, 2.5)) for side in image.size]
    table = np.ones((*size[::-1], 3)) * rng.uniform(0.15, 0.9) * rng.uniform(0.8, 1, 3)
    table = table * (0.85 + 0.15 * clouds(table, rng, 2)) + rng.uniform(0, 0.012) * sensor_noise(table, rng)
    page = Image.fromarray((255 * table.clip(0, 1)).astype(np.uint8))
    print_ = image.convert("RGBA").rotate(rng.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
    corner = [round(room * rng.uniform(0.15, 0.85)) for room in np.subtract(size, print_.size)]
    page.paste(print_, corner, print_)
    return page


def thumbnail(image, rng):
    side = int(rng.integers(44, 80))
    small = as_jpeg(image.resize((side, side), Image.Resampling.BICUBIC), 90)
    return small.resize(image.size, Image.Resampling.BILINEAR) if rng.random() < 0.5 else small


_DAMAGE = [dusk, night, overexposed, fog, shadow, tinted, dust, grainy, unfocused, trembling]
_DAMAGE += [forwarded, screenshot, on_table, thumbnail]
KINDS = {damage.__name__.replace("_", " "): then_saved(damage) for damage in _DAMAGE}
