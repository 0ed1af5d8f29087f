"""A bad file gets one line that names it, and a bug keeps its traceback."""

import copy
import json

import pytest
import support
import torch
from labelled import labelme, save, shape
from lively import lively_model

from mmcrrs import PolygonInferencer
from mmcrrs.apis import make_config, run_training, score_predictions
from mmcrrs.cameras.calibration import read_lens, woodscape_intrinsic
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.datasets import CocoPolygonDataset, coco
from mmcrrs.datasets.records import Findings
from mmcrrs.datasets.woodscape_format import read_annotation
from mmcrrs.errors import InputError
from mmcrrs.experiments.star_simulation import read_outlines

RING = [5, 5, 30, 5, 30, 30]
GONE = object()


def paths(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 2)):
            yield from paths(node[key], (*path, key))


def damaged(content, values=(GONE, None, 7, -0.5, 'x', [], [None], [[1]], {}, {'a': 1})):
    """The content with each of its parts in turn missing, or of every other type."""
    for path in paths(content):
        for value in values:
            parent = top = [copy.deepcopy(content)]
            *route, last = (0, *path)
            for key in route:
                parent = parent[key]
            if value is not GONE:
                parent[last] = value
            elif path:
                del parent[last]
            yield top[0]


def assert_read_or_named(file, content, read, write=lambda f, c: f.write_text(json.dumps(c)), **kw):
    write(file, content)
    read()
    refused = 0
    for broken in damaged(content, **kw):
        write(file, broken)
        try:
            read()
        except InputError as error:
            refused += 1
            assert file.parent.name in str(error), broken
    assert refused > 10


def coco_content(tmp_path):
    for name in 'ab':
        save(tmp_path / f'{name}.png', support.photo(name, (40, 40)))
    extras = dict(group='g', camera='FV', source_file='p.png', source_group='p', source_id=1)
    mask = dict(size=[40, 40], counts=[100, 200, 1300])
    return dict(
        info=dict(folder='', score_thr=0.1, model_score_thr=0.1),
        images=[
            dict(id=1, file_name='a.png', width=40, height=40, split='train', **extras),
            dict(id=2, file_name='b.png', width=40, height=40, split='val'),
        ],
        categories=[dict(id=1, name='car')],
        annotations=[
            dict(id=1, image_id=1, category_id=1, segmentation=[RING], bbox=RING[:4], score=0.5),
            dict(image_id=2, category_id=1, segmentation=mask, iscrowd=1, attributes={}, score=1),
        ],
    )


@pytest.mark.parametrize('reader', ['dataset', 'simulation', 'predictions', 'truth'])
def test_a_damaged_coco_file_is_read_or_named(tmp_path, reader):
    file, content = tmp_path / 'coco.json', coco_content(tmp_path)
    whole = save(tmp_path / 'whole.json', content)
    settings = dict(data_prefix=dict(img=str(tmp_path)), metainfo=dict(classes=['car']))
    settings.update(split='train', val_ratio=0.5, serialize_data=False)
    read = dict(
        dataset=lambda: CocoPolygonDataset(ann_file=str(file), **settings),
        simulation=lambda: read_outlines(file),
        predictions=lambda: score_predictions(file, whole),
        truth=lambda: score_predictions(whole, file),
    )
    assert_read_or_named(file, content, read[reader])


def test_a_damaged_woodscape_file_is_read_or_named(tmp_path):
    piece = dict(tags=['car'], segmentation=[[5, 5], [30, 5], [30, 30]], group_id=1)
    piece['states'] = dict(occlusion=dict(id='occluded-0'))
    content = {'a.json': dict(image_width=80, image_height=50, annotation=[piece])}
    file, image = tmp_path / 'a.json', save(tmp_path / 'a.png')
    assert_read_or_named(
        file, content, lambda: read_annotation(file, image, {'car': 0}, Findings())
    )


def test_a_damaged_labelme_file_is_read_or_named(tmp_path):
    save(tmp_path / 'a.png')
    content = labelme([shape(), shape('bus', [[1, 1], [9, 9]], 'circle')])
    out = tmp_path.parent / f'{tmp_path.name}.json'
    assert_read_or_named(
        tmp_path / 'a.json', content, lambda: convert_dataset('labelme', tmp_path, out, True)
    )


@pytest.mark.parametrize(
    'content',
    [
        dict(intrinsic=woodscape_intrinsic(WOODSCAPE_FRONT)),
        dict(
            image_size=[64, 48],
            K=dict(data=[18, 0, 33, 0, 18, 22, 0, 0, 1]),
            D=[0.02, 0, 0, 0],
            distortion_model='equidistant',
            roi=dict(x_offset=0, width=0),
            binning_x=1,
        ),
    ],
)
def test_a_damaged_calibration_is_read_or_named(tmp_path, content):
    assert_read_or_named(tmp_path / 'lens.json', content, lambda: read_lens(tmp_path / 'lens.json'))


def test_a_damaged_checkpoint_is_read_or_named(tmp_path, scenes):
    content = torch.load(lively_model(scenes)[1], weights_only=True)
    entry, file = content['meta']['mmcrrs'], tmp_path / 'model.pth'
    model = entry.pop('model')
    entry.update(pipeline=entry['pipeline'][1:3], model=dict(test_cfg=model['test_cfg']))

    def write(file, meta):
        stated = isinstance(meta, dict) and meta.get('mmcrrs')
        if isinstance(stated, dict) and isinstance(stated.get('model'), dict):
            meta = dict(meta, mmcrrs=dict(stated, model=model | stated['model']))
        torch.save(dict(content, meta=meta), file)

    read = lambda: PolygonInferencer(file, 'cpu')  # noqa: E731
    assert_read_or_named(file, content['meta'], read, write, values=(GONE, 'x', [None]))


@pytest.mark.parametrize('bug', [AttributeError, TypeError, KeyError, IndexError])
def test_a_bug_in_a_reader_is_not_blamed_on_the_file_or_the_config(tmp_path, monkeypatch, bug):
    def broken(*args):
        raise bug('a slip')

    make_config(
        save(tmp_path / 'coco.json', coco_content(tmp_path)), tmp_path / 'own.py', base='demo.py'
    )
    monkeypatch.setattr(coco, 'read_shapes', broken)
    with pytest.raises(bug, match='a slip'):
        run_training(support.tiny_config(tmp_path, tmp_path / 'work', tmp_path / 'own.py'))


def test_coordinates_from_0_to_1_are_refused(tmp_path):
    settings = support.write_coco(tmp_path, [dict(segmentation=[[0.1, 0.1, 0.8, 0.15, 0.7, 0.9]])])
    with pytest.raises(InputError, match=r'coco\.json: .*must be pixels'):
        CocoPolygonDataset(**settings)


def test_a_misspelt_switch_on_the_command_line_is_named(scenes, tmp_path):
    with pytest.raises(InputError, match='did you mean img_scale'):
        support.tiny_config(scenes, tmp_path, options={'img_size': 320})
