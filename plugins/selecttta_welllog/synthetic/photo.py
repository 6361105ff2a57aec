"""Phone photos of generated logs. Training never sees these."""

from dataclasses import replace

import cv2
import numpy as np

from selecttta_welllog.arrays import Pixels
from selecttta_welllog.synthetic.log import GeneratedLog
from selecttta_welllog.synthetic.noise import field, wave


def photograph(log: GeneratedLog, seed: int) -> GeneratedLog:
    """Return the log on yellowed, curling paper under a lamp, blurred and saved as a JPEG, in RGB."""
    rng = np.random.default_rng([seed, 1])
    height, width = log.image.shape[:2]
    curl = 0.006 * log.width * wave(rng, height, 1.2 * log.width)
    columns, rows = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    shifted = columns - curl[:, None].astype(np.float32)
    ink = 1 - cv2.remap(log.image, shifted, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) / 255
    ink = (
        np.atleast_3d(ink)
        * np.clip(0.65 + 0.17 * field(rng, rows.shape, width / 3, width / 3), 0.25, 1)[..., None]
    )
    distance = np.hypot(columns / width - rng.random(), rows / height - rng.random())
    lamp = np.clip(1.05 - 0.5 * distance**2 + 0.1 * field(rng, rows.shape, width / 2, width / 2), 0.35, 1)
    paper = np.array([240, 222, 165]) * rng.uniform(0.93, 1.05, 3)
    photo = cv2.GaussianBlur((1 - ink) * lamp[..., None] * paper, (0, 0), rng.uniform(0.8, 1.5))
    photo = np.clip(photo + rng.normal(0, rng.uniform(3, 7), (height, width, 1)), 0, 255).astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", photo[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 80))])
    return replace(log, image=np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)), left=log.left + curl)


def at_a_slant(
    image: Pixels, keystone: float = 0.0, sideways: float = 0.0, degrees: float = 0.0
) -> tuple[Pixels, Pixels]:
    """The picture as a tilted camera sees it, and the 3 x 3 matrix that moves (column, row, 1) there.

    The top is narrower than the bottom by the share `keystone`, and the left side shorter than the right by
    `sideways`; a negative share shrinks the opposite one. Then the picture is turned.
    """
    height, width = image.shape[:2]
    lean = [-2 * share / (2 - abs(share)) / side for share, side in ((sideways, width), (keystone, height))]
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
    matrix = np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, 1), [*lean, 1]]) @ centred
    corners = cv2.perspectiveTransform(
        np.array([[[x, y] for x in (0.0, width) for y in (0, height)]]), matrix
    )[0]
    matrix[:2] -= corners.min(0)[:, None] * matrix[2]
    size = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    paper = np.percentile(image, 80, axis=(0, 1)).tolist()
    return cv2.warpPerspective(image, matrix, size, borderValue=paper), matrix
