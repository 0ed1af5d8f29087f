"""Photos with one shape painted in each colour channel, to see whether outlines follow pixels."""

import json

import cv2
import numpy as np
import shapely
from pycocotools import mask as coco_mask

from mmcrrs.geometry.outlines import as_outlines

SIZE = (400, 300)
MIN_AREA = 500
CLASSES = ('box', 'pentagon', 'frame')


def pixels_of(outline, shape):
    """The pixels whose centre lies inside."""
    mask = np.zeros(shape[:2], bool)
    x1, y1, x2, y2 = np.int64(outline.bounds)
    y, x = np.ogrid[max(y1, 0) : min(y2 + 1, shape[0]), max(x1, 0) : min(x2 + 1, shape[1])]
    mask[y, x] = shapely.contains_xy(outline, x + 0.5, y + 0.5)
    return mask


def painted_photo(rng):
    """A photo and its three outlines: a box, a pentagon and a box with a hole."""
    x, y = rng.integers((0, 0), (250, 170), (3, 2)).T
    turns = np.linspace(0, 2 * np.pi, 6)[:-1] + rng.uniform(0, 1)
    outlines = [
        shapely.box(x[0], y[0], x[0] + 150, y[0] + 110),
        shapely.Polygon(np.c_[x[1] + 65 + 65 * np.cos(turns), y[1] + 65 + 65 * np.sin(turns)]),
        shapely.box(x[2], y[2], x[2] + 150, y[2] + 130)
        - shapely.box(x[2] + 55, y[2] + 45, x[2] + 95, y[2] + 85),
    ]
    photo = np.dstack([pixels_of(outline, SIZE[::-1]) for outline in outlines])
    return photo.astype(np.uint8) * 255, as_outlines(outlines)


def painted_ious(image, outlines, channels):
    """Each outline of over 500 px², with its IoU against the lit pixels of its channel."""
    for outline, channel in zip(outlines, channels, strict=True):
        if outline.area > MIN_AREA:
            lit, inside = image[..., channel] > 127, pixels_of(outline, image.shape)
            yield outline, (lit & inside).sum() / (lit | inside).sum()


def write_painted_set(root, images=4, name='val.json'):
    """A COCO-format set of such photos. Category 10, 20 or 30 is the channel of a shape."""
    (root / 'images').mkdir(parents=True, exist_ok=True)
    content = dict(
        images=[],
        annotations=[],
        categories=[dict(id=10 * (i + 1), name=n) for i, n in enumerate(CLASSES)],
    )
    for index in range(images):
        photo, outlines = painted_photo(np.random.default_rng(index))
        cv2.imwrite(str(root / 'images' / f'{index}.png'), photo)
        content['images'].append(dict(id=index, file_name=f'{index}.png', license=4))
        rle = coco_mask.encode(np.asfortranarray(photo[..., 2] // 255))
        shapes = [[shapely.get_coordinates(o).ravel().tolist()] for o in outlines[:2]]
        for channel, shape in enumerate([*shapes, dict(rle, counts=rle['counts'].decode())]):
            content['annotations'].append(
                dict(image_id=index, category_id=10 * (channel + 1), segmentation=shape)
            )
    (root / name).write_text(json.dumps(content))
    return root / name
