"""Small datasets in other tools' formats, for the tests of converting and using one's own data."""

import base64
import io
import json

import numpy as np
import shapely
from PIL import Image

from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.datasets import CocoPolygonDataset
from mmcrrs.datasets.records import read_instances

SIZE = (80, 50)
# An L of whole pixels, which every format holds exactly and no flip or turn leaves in place.
CORNERS = [[8, 5], [40, 5], [40, 15], [24, 15], [24, 35], [8, 35]]
L_SHAPE = shapely.Polygon(CORNERS)
NAMES = [
    "it's",
    'say "hi"\nagain',
    'back\\slash\\',
    '{{ fileDirname }}',
    '{{{$MMCRRS_UNSET:}}}',
    '{{ _base_.model }}',
    r'$\nosuch{$ 5%s',
    '[/bold] 自行车',
]


def pixels_of(outline):
    rows, columns = np.mgrid[: SIZE[1], : SIZE[0]]
    return shapely.contains_xy(outline, columns + 0.5, rows + 0.5)


def save(path, content=None, **options):
    """Write text, JSON or a picture; by default the L in white on black."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = Image.fromarray(pixels_of(L_SHAPE)).convert('RGB')
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_bytes(text.encode())
    return path


def shape(label='car', points=CORNERS, kind='polygon', **others):
    return dict(label=label, points=points, shape_type=kind, group_id=None) | others


def labelme(shapes, image='a.png', **others):
    sides = dict(imageWidth=SIZE[0], imageHeight=SIZE[1])
    return dict(shapes=shapes, imagePath=image, imageData=None, **sides) | others


def yolo_row(label=0, points=CORNERS):
    return ' '.join(map(str, [label, *(np.array(points) / SIZE).ravel()]))


def load(path, **options):
    """A converted file as a dataset of all its classes."""
    names = [category['name'] for category in json.loads(path.read_text())['categories']]
    return CocoPolygonDataset(
        data_root=str(path.parent),
        ann_file=path.name,
        data_prefix=dict(img=''),
        metainfo=dict(classes=[name for name in names if name != '__ignore__']),
        serialize_data=False,  # It runs the garbage collector, which takes most of a test's time.
        **options,
    )


def objects_of(dataset, index=0):
    """An image's objects as (class, outline), with None as the class of an ignore region."""
    outlines, labels, _ = read_instances(dataset.get_data_info(index)['instances'])
    names = [*dataset.metainfo['classes'], None]
    return [(names[label], outline) for label, outline in zip(labels, outlines, strict=True)]


def convert(kind, root, **options):
    """The dataset that a folder converts to, and the conversion's summary."""
    out = root.parent / 'out' / 'coco.json'
    summary = convert_dataset(kind, root, out, **options)
    return load(out), summary


def converted(kind, root, **options):
    """By path in `root`: each image's split, and its annotations as (class, area, iscrowd)."""
    out = root.parent / 'coco.json'
    convert_dataset(kind, root, out, overwrite=True, **options)
    content = json.loads(out.read_text())
    names = {category['id']: category['name'] for category in content['categories']}
    return {
        image['file_name'].removeprefix(f'{root.name}/'): (
            image.get('split'),
            sorted(
                (names[a['category_id']], round(a['area']), a['iscrowd'])
                for a in content['annotations']
                if a['image_id'] == image['id']
            ),
        )
        for image in content['images']
    }


def splits_of(kind, root, **options):
    return {name: split for name, (split, _) in converted(kind, root, **options).items()}


def remarked(summary, words):
    return [place for kind, places in summary.remarks.items() if words in kind for place in places]


def same(a, b):
    return shapely.symmetric_difference(a, b).area < 1e-6


def encoded(image):
    data = io.BytesIO()
    image.save(data, 'PNG')
    return base64.b64encode(data.getvalue()).decode()


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image
