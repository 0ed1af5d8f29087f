"""Predictions as label files: they read back as they were drawn, and corrections are safe."""

import json
import shutil
from dataclasses import replace

import blobs
import cv2
import numpy as np
import pytest
import shapely
import support
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmcrrs.apis import convert_dataset, run_prediction, score_predictions
from mmcrrs.detections import Detections
from mmcrrs.errors import InputError
from mmcrrs.geometry.simplifying import simple_ring
from mmcrrs.inference.results import Frame, Result
from mmcrrs.inference.writers import FORMATS, Output
from mmcrrs.pixels import read_image

SIZE, CLASSES = (160, 100), ('no', '自行车: "#1"')
ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
# One inside the frame, one over its edge, a weak one, and one outside it.
RINGS = CIRCLE * (30, 20) + np.array([(50, 40), (150, 70), (80, 80), (300, 40)])[:, None]
SCORES, LABELS = np.array([0.9, 0.3, 0.29, 0.8]), np.array([1, 0, 0, 0])
KINDS = ['labelme', 'yolo']
both = pytest.mark.parametrize('kind', KINDS)


def photo(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = support.photo(str(path), SIZE) if pixels is None else pixels
    Image.fromarray(pixels).save(path, **options)
    return Frame.of(read_image(path), path=path)


def run(kind, folder, frames, shift=0, count=4, classes=CLASSES):
    labels = np.array([classes.index(CLASSES[label]) for label in LABELS])
    found = Detections(RINGS + shift, SCORES, labels, classes=classes)[:count]
    writer = FORMATS[kind].writer(Output(folder, None, classes, 0.3, {}, model='a model'))
    for frame in frames:
        writer.write(Result(frame, found))
    writer.close(True)


def read_back(kind, folder):
    """By each image's name, its annotations with their `name` and `shape`."""
    convert_dataset(kind, folder / kind, folder / 'coco.json', overwrite=True)
    content = json.loads((folder / 'coco.json').read_text())
    names = {category['id']: category['name'] for category in content['categories']}
    return {
        image['file_name'].rpartition('/')[2]: [
            dict(
                a,
                name=names[a['category_id']],
                shape=shapely.Polygon(np.reshape(a['segmentation'], (-1, 2))),
            )
            for a in content['annotations']
            if a['image_id'] == image['id']
        ]
        for image in content['images']
    }


def label_file(kind, folder, stem):
    return folder / (
        f'labelme/{stem}.json' if kind == 'labelme' else f'yolo/labels/train/{stem}.txt'
    )


@given(st.integers(0, 1 << 30), st.floats(0.5, 80), st.floats(0, 0.4))
def test_a_simple_ring_is_valid_inside_its_frame_and_close(seed, radius, roughness):
    rng = np.random.default_rng(seed)
    ring = CIRCLE * radius * rng.uniform(1 - roughness, 1, (64, 1)) + rng.uniform(0, SIZE)
    parts = shapely.get_parts(shapely.Polygon(ring) & shapely.box(0, 0, *SIZE))
    simple = shapely.Polygon(simple_ring(ring, SIZE))
    assert simple.is_valid and shapely.box(0, 0, *SIZE).covers(simple)
    assert support.shapely_iou(simple, max(parts, key=shapely.area)) >= 0.95 - 1e-9


def test_a_square_keeps_four_corners_and_a_circle_few():
    square = shapely.get_coordinates(shapely.box(10, 10, 50, 50).segmentize(3))[5:]
    assert len(simple_ring(np.vstack([square, square[-1:].repeat(9, 0)]), SIZE)) <= 5
    assert 12 <= len(simple_ring(RINGS[0], SIZE)) <= 16  # A regular 11-gon has an IoU of 0.946.


@both
def test_confident_objects_read_back_as_model_labelled(tmp_path, kind, log):
    run(kind, tmp_path, [photo(tmp_path / 'in' / 'a.b é.png')])
    run(kind, tmp_path, [photo(tmp_path / 'in' / 'empty.jpg')], count=0)
    shutil.rmtree(tmp_path / 'in')
    images = read_back(kind, tmp_path)
    assert images.pop('empty.jpg') == [] and label_file(kind, tmp_path, 'empty').exists()
    assert [label['name'] for label in images['a.b é.png']] == [CLASSES[1], CLASSES[0]]
    for label, ring in zip(images['a.b é.png'], RINGS, strict=False):
        visible = shapely.Polygon(ring) & shapely.box(0, 0, *SIZE)
        assert support.shapely_iou(label['shape'], visible) > 0.949
        assert label['labelled_by'] == 'a model' and len(label['shape'].exterior.coords) < 20
    content = json.loads((tmp_path / 'coco.json').read_text())
    content['annotations'] = [dict(a, score=1) for a in content['annotations']]
    (tmp_path / 'found.json').write_text(json.dumps(content))
    scores = score_predictions(tmp_path / 'found.json', tmp_path / 'coco.json')
    assert 'against the model-labelled outlines' in log() and 'polygon/mAP_boxes' not in scores


def test_in_labelme_a_person_adds_unmarked_shapes_and_can_lift_the_mark(tmp_path):
    run('labelme', tmp_path, [photo(tmp_path / 'a.png')], count=1)
    content = json.loads((path := label_file('labelme', tmp_path, 'a')).read_text())
    content['shapes'].append(dict(label='no', points=[[0, 0], [9, 0], [0, 9]]))
    for flag in (True, False):
        path.write_text(json.dumps(content | dict(flags={'model-labelled': flag})))
        marks = ['labelled_by' in label for label in read_back('labelme', tmp_path)['a.png']]
        assert marks == [flag, False]


@both
def test_every_kind_of_frame_gets_a_picture_that_matches_its_label(tmp_path, kind):
    pixels, exif = support.photo('turned', SIZE), Image.Exif()
    exif[0x0112] = 8
    frames = {
        'turned.jpg': photo(tmp_path / 'turned.jpg', np.rot90(pixels, -1), exif=exif),
        'deep.jpg': photo(tmp_path / 'deep.png', pixels[..., 0].astype(np.uint16) << 4),
        'clip_000007.jpg': Frame.of(pixels, path=tmp_path / 'clip.mp4', time=0.28, index=7),
        'timed.png': replace(photo(tmp_path / 'timed.png'), time=0.1, index=1),
        'frame_000000.jpg': Frame.of(pixels, time=0.0, index=0),
    }
    run(kind, tmp_path / 'out', frames.values())
    assert read_back(kind, tmp_path / 'out').keys() == frames.keys()
    for name, frame in frames.items():
        (path,) = (tmp_path / 'out').rglob(name)
        assert np.abs(cv2.imread(str(path)) - frame.image.astype(int)).mean() < 3


@both
def test_namesakes_do_not_clash_in_any_order(tmp_path, kind):
    frames = [photo(tmp_path / name) for name in ('a.jpg', 'a.png', 'other/A.jpg')]
    for count, frame in enumerate(frames):
        run(kind, tmp_path / 'apart', [frame], count=count)
    for count, frame in list(enumerate(frames))[::-1]:
        run(kind, tmp_path / 'apart', [frame], shift=1, count=count)
    run(kind, tmp_path / 'together', frames)
    images = read_back(kind, tmp_path / 'apart')
    assert len(images) == 3 and read_back(kind, tmp_path / 'together').keys() == images.keys()
    for name, labels in images.items():
        (path,) = (tmp_path / 'apart').rglob(name)
        assert path.read_bytes() == frames[len(labels)].path.read_bytes()


@both
def test_only_untouched_labels_are_replaced(tmp_path, kind, caplog):
    frames = [photo(tmp_path / f'{name}.png') for name in ('same', 'fixed', 'gone', 'own')]
    run(kind, tmp_path, frames[:3])
    same, fixed, gone, own = (label_file(kind, tmp_path, frame.path.stem) for frame in frames)
    before = same.read_bytes()
    fixed.write_bytes(corrected := fixed.read_bytes().replace(b'5', b'6'))
    gone.unlink()
    own.write_bytes(b'')
    for shift in (1, 2):
        run(kind, tmp_path, frames, shift)
        assert before != (before := same.read_bytes())
        assert (fixed.read_bytes(), gone.exists(), own.read_bytes()) == (corrected, False, b'')
    assert '3 label file(s)' in caplog.text


@both
def test_a_run_that_was_killed_before_its_entry_still_gets_its_mark(tmp_path, kind):
    run(kind, tmp_path, frames := [photo(tmp_path / 'a.png')])
    (tmp_path / kind / 'model_labels.jsonl').write_text('')
    run(kind, tmp_path, frames)
    run(kind, tmp_path, frames, count=1)
    assert [label['labelled_by'] for label in read_back(kind, tmp_path)['a.png']] == ['a model']


def test_another_models_classes_take_the_numbers_that_the_folder_has(tmp_path):
    run('yolo', tmp_path, [photo(tmp_path / 'a.png')])
    settings = (tmp_path / 'yolo' / 'data.yaml').read_text()
    # CVAT would take any other key for a subset.
    assert yaml.safe_load(settings) == dict(
        train='images/train', val=[], names=dict(enumerate(CLASSES))
    )
    run('yolo', tmp_path, [photo(tmp_path / 'b.png')], classes=CLASSES[::-1])
    for labels in read_back('yolo', tmp_path).values():
        assert [label['name'] for label in labels] == [CLASSES[1], CLASSES[0]]
    with pytest.raises(InputError, match=r"data\.yaml: its names lack \['cone'\]"):
        run('yolo', tmp_path, [], classes=(*CLASSES, 'cone'))
    assert (tmp_path / 'yolo' / 'data.yaml').read_text() == settings


def test_a_correction_outlives_overwrite_and_resume(tmp_path):
    car, out = shapely.box(30, 20, 90, 60), tmp_path / 'out'
    photo(tmp_path / 'in' / 'a.png', blobs.paint(SIZE, [(car, 1)]))

    def predict(**options):
        run_prediction(blobs.inferencer(), tmp_path / 'in', out, formats=KINDS, **options)
        return [read_back(kind, out) for kind in KINDS]

    for images in predict():
        (label,) = images['a.png']
        assert label['name'] == 'car' and support.shapely_iou(label['shape'], car) > 0.9
    for kind, (old, new) in zip(KINDS, [('"car"', '"person"'), ('1 0.', '0 0.')], strict=True):
        path = label_file(kind, out, 'a')
        path.write_text(path.read_text().replace(old, new, 1))
    photo(tmp_path / 'in' / 'b.png', blobs.paint(SIZE, [(car, 2)]))
    for options, found in ((dict(resume=True), 1), (dict(overwrite=True, score_thr=0.95), 0)):
        for images in predict(**options):
            assert [label['name'] for label in images['a.png']] == ['person']
            assert len(images['b.png']) == found
