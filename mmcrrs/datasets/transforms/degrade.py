"""Make a good photo look like a cheap camera's frame."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...errors import InputError
from .outlines import Results

# The most that resolution drops by, the most noise in grey levels, and the JPEG qualities.
MAX_SHRINK, MAX_NOISE, QUALITIES = 4.0, 14.0, (15, 60)


def _blur(image: np.ndarray) -> np.ndarray:
    """A far object in a zoomed view has this few pixels."""
    size = np.array(image.shape[1::-1])
    small = np.ceil(size / MAX_SHRINK ** np.random.uniform(0.25, 1)).astype(int)
    return cv2.resize(
        cv2.resize(image, small.tolist(), interpolation=cv2.INTER_AREA), size.tolist()
    )


def _grey(image: np.ndarray) -> np.ndarray:
    """Any mix of the channels, as a colour does not say how bright it is in infrared."""
    mix = np.tile(np.random.dirichlet([2, 2, 2]), (3, 1))
    curve = 255 * np.linspace(0, 1, 256) ** (1.5 ** np.random.uniform(-1, 1))
    return cv2.LUT(cv2.transform(image, mix), curve.round().astype(np.uint8))


def _noise(image: np.ndarray) -> np.ndarray:
    grain = np.random.normal(0, np.random.uniform(0.2, 1) * MAX_NOISE, (*image.shape[:2], 1))
    return (image + grain).round().clip(0, 255).astype(np.uint8)


def _compress(image: np.ndarray) -> np.ndarray:
    quality = [cv2.IMWRITE_JPEG_QUALITY, np.random.randint(*QUALITIES)]
    return np.asarray(cv2.imdecode(cv2.imencode('.jpg', image, quality)[1], cv2.IMREAD_COLOR))


@TRANSFORMS.register_module()
class RandomDegrade(BaseTransform):
    """Lowers the resolution, takes the colour, adds noise and compresses. No outline moves.

    Each argument is the share of samples that get that change.
    """

    def __init__(
        self, blur: float = 0.2, grey: float = 0.15, noise: float = 0.1, jpeg: float = 0.15
    ) -> None:
        self.shares = blur, grey, noise, jpeg
        if not all(0 <= share <= 1 for share in self.shares):
            raise InputError(f'each share must be from 0 to 1, got {self.shares}')

    def transform(self, results: Results) -> Results:
        for change, share in zip((_blur, _grey, _noise, _compress), self.shares, strict=True):
            if np.random.random() < share:
                results['img'] = change(results['img'])
        return results
