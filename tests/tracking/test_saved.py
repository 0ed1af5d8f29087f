import io
import json
import random

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from walkers import body, coco, found, labelme, rows

from mmcrrs.errors import InputError
from mmcrrs.tracking import saved, scanning, track_file

FRAMES = [[body(200, 148 + 5 * i)] * (i not in (4, 5)) for i in range(20)]


@pytest.fixture
def run(tmp_path):
    def run(content, **options):
        (tmp_path / 'in.json').write_text(json.dumps(content), encoding='utf-8-sig')
        door = labelme(tmp_path / 'r.json', ('door', 'line', [[100, 200], [300, 200]]))
        options = dict(regions=door, overwrite=True) | options
        report = track_file(tmp_path / 'in.json', tmp_path / 'out', **options)
        return report, json.loads((tmp_path / 'out/predictions.json').read_bytes().decode('ascii'))

    return run


@pytest.mark.parametrize('chunk', [1, 7, 1000])
def test_scanning_agrees_with_json(monkeypatch, chunk):
    monkeypatch.setattr(scanning, 'CHUNK', chunk)
    content = dict(a=[dict(x='],"{' * 50), 12345.678, []], b=1234567, c=[], d=[1, 2])
    text = json.dumps(content, indent=1)
    expected = [('a', entry) for entry in content['a']] + [('b', 1234567), ('d', [1, 2])]
    assert list(scanning.scan(io.StringIO(text), 'ac')) == expected
    for broken in [text[:end] for end in range(len(text))] + [text + '}']:
        with pytest.raises(InputError, match='not valid JSON'):
            list(scanning.scan(io.StringIO(broken), 'ac'))


def test_a_file_in_any_order_keeps_its_entries_and_gains_tracks(run, tmp_path):
    content = coco(FRAMES) | dict(info=dict(by='Zoë'))
    content['annotations'][0]['note'] = 'é'
    for key in ('images', 'annotations'):
        random.Random(0).shuffle(content[key])
    report, tracked = run(content, formats=['mot'])
    assert (report.images, report.tracks, report.filled) == (20, 1, 2)
    assert report.counts == {('door', 'down'): 1, ('door', 'up'): 0}
    real = [a for a in tracked['annotations'] if not a.get('interpolated')]
    assert real == sorted(
        (a | dict(track_id=1) for a in content['annotations']), key=lambda a: a['id']
    )
    fills = [a for a in tracked['annotations'] if a not in real]
    assert [(a['id'], a['image_id'], a['category_id'], a['bbox']) for a in fills] == [
        (19, 'f4', 5, [190, 108, 20, 60]),
        (20, 'f5', 5, [190, 113, 20, 60]),
    ]
    assert tracked['info']['by'] == 'Zoë' and tracked['info']['complete']
    assert [row['time'] for row in rows(tmp_path / 'out/events.csv')] == ['1.04']
    lines = (tmp_path / 'out/tracks.txt').read_text().splitlines()
    assert (len(lines), lines[0]) == (20, '1,1,190.0,88.0,20.0,60.0,0.9,-1,-1,-1')
    (tmp_path / 'out/mine.csv').touch()
    run(content, regions=None)
    assert {path.name for path in (tmp_path / 'out').iterdir()} == {'predictions.json', 'mine.csv'}


def _as_mask(ring):
    rle = coco_mask.frPyObjects([ring.ravel().tolist()], 480, 640)[0]
    return dict(segmentation=dict(rle, counts=rle['counts'].decode()))


@pytest.mark.parametrize(
    'shape',
    [
        lambda ring: dict(bbox=[*ring[0], 20, 60]),
        lambda ring: dict(bbox=[*ring.mean(0), 60, 20, 90]),
        lambda ring: dict(
            segmentation=[ring[:3].ravel().tolist(), ring[[2, 3, 0]].ravel().tolist()]
        ),
        _as_mask,
    ],
)
def test_any_kind_of_shape_gives_the_same_crossing(run, tmp_path, shape):
    content = coco(FRAMES)
    for entry in content['annotations']:
        entry.update(shape(np.reshape(entry.pop('segmentation'), (4, 2))))
    run(content)
    assert [row['time'] for row in rows(tmp_path / 'out/events.csv')] == ['1.04']


def test_frames_without_times_go_by_name_and_need_a_rate_to_count(run, tmp_path):
    content = coco(FRAMES)
    for image in content['images']:
        del image['time'], image['frame_id']
    report, tracked = run(content, regions=None)
    assert (report.timed, report.tracks) == (False, 1) and 'time' not in tracked['images'][0]
    with pytest.raises(InputError, match='needs --fps'):
        run(content)
    run(content, fps=5)
    assert [row['time'] for row in rows(tmp_path / 'out/events.csv')] == ['2.08']


def test_classes_and_ignored_regions_are_left_out(run, tmp_path):
    frames = [found([body(50, 99), body(200, 99), body(400, 99)], labels=[0, 0, 1])] * 5
    poster = labelme(tmp_path / 'p.json', ('ignore', 'rectangle', [[0, 0], [55, 200]]))
    _, tracked = run(coco([*frames, []]), regions=poster, classes=['Person'])
    assert {(a['segmentation'][0][0], a['track_id']) for a in tracked['annotations']} == {(190, 1)}


def test_a_stopped_run_keeps_files_that_agree(run, monkeypatch, tmp_path):
    def stopping(results, whole=saved.in_hindsight):
        for result in whole(results):
            if result.frame.index == 17:
                raise KeyboardInterrupt
            yield result

    monkeypatch.setattr(saved, 'in_hindsight', stopping)
    monkeypatch.setattr(saved, 'BATCH', 4)
    with pytest.raises(KeyboardInterrupt):
        run(coco(FRAMES))
    tracked = json.loads((tmp_path / 'out/predictions.json').read_text())
    assert (len(tracked['images']), tracked['info']['complete']) == (16, False)
    assert [(row['end'], row['down']) for row in rows(tmp_path / 'out/summary.csv')] == [
        ('1.5', '1')
    ]


@pytest.mark.parametrize(
    ('table', 'change', 'message'),
    [
        ('images', dict(frame_id=0), 'several images have the frame_id 0'),
        ('images', dict(id='f0'), 'several images have the id'),
        ('images', dict(time=None), 'only 19 of its 20 images have a time'),
        ('images', dict(time=0), 'time must go forward'),
        ('images', dict(video_id=2), '2 videos'),
        ('images', dict(width=0), 'states no size'),
        ('annotations', dict(image_id=7), 'of the image 7, which is not listed'),
        ('annotations', dict(category_id=7), 'no category has the id 7'),
        ('annotations', dict(score=90), 'from 0 to 1'),
        ('annotations', dict(score='high'), r'annotations\[3\]: expected'),
        ('annotations', dict(segmentation=[[1, 2, 3, 4, 5, 'x']]), 'pairs of numbers'),
        ('annotations', dict(segmentation=[]), 'no bbox'),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(run, tmp_path, table, change, message):
    content = coco(FRAMES)
    content[table][3].update(change)
    with pytest.raises(InputError, match=rf'in\.json: .*{message}'):
        run(content)
    assert not list((tmp_path / 'out').iterdir())


def test_it_replaces_neither_its_input_nor_unasked_an_output(run, tmp_path):
    run(coco(FRAMES))
    with pytest.raises(InputError, match='already exists'):
        run(coco(FRAMES), overwrite=False)
    with pytest.raises(InputError, match='is an input'):
        track_file(tmp_path / 'out/predictions.json', tmp_path / 'out', overwrite=True)
