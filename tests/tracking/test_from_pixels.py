import json
from dataclasses import replace

import blobs
import cv2
import numpy as np
import pytest
from walkers import blob, labelme, rows

from mmcrrs.apis import InputError, run_prediction
from mmcrrs.visualization.drawing import track_colour

SIZE = (160, 160)
SHAPES = ('door', 'line', [[0, 80], [160, 80]]), ('till', 'rectangle', [[0, 60], [160, 160]])
FILES = 'events.csv', 'summary.csv', 'tracks.txt'


@pytest.fixture(scope='module')
def frames():
    """One walks down from the start. Another comes later, on a line, and walks up."""
    return [
        blobs.paint(SIZE, [blob(40, 42 + 4 * i)] + [blob(120, 82 - 4 * (i - 12))] * (i >= 12))
        for i in range(24)
    ]


@pytest.fixture
def run(frames, tmp_path):
    (tmp_path / 'in').mkdir()
    for index, image in enumerate(frames):
        cv2.imwrite(str(tmp_path / f'in/{index}.png'), image)
    defaults = dict(regions=labelme(tmp_path / 'r.json', *SHAPES, size=SIZE), fps=10)

    def run(out, **options):
        return run_prediction(
            blobs.inferencer(), tmp_path / 'in', tmp_path / out, **defaults | options
        )

    return run


def test_python_gets_ids_events_and_one_colour_for_each(frames, tmp_path):
    inferencer = blobs.inferencer(regions=labelme(tmp_path / 'r.json', SHAPES[0], size=SIZE))
    for _ in range(2):  # Each call starts afresh.
        timed = ((image, index / 10) for index, image in enumerate(frames))
        done = list(inferencer(timed, return_vis=True))
        found = [result['predictions'][0] for result in done]
        assert (found[0]['track_ids'], sorted(found[-1]['track_ids'])) == ([None], [1, 2])
        events = [(e['track'], e['event']) for own in found for e in own['events']]
        assert events == [(1, 'down'), (2, 'up')]
    picture = done[-1]['visualization'][0][..., ::-1].astype(int)
    for track, (x, y) in ((1, (40, 86)), (2, (120, 64))):  # On their trails.
        assert np.abs(picture[y, x - 1 : x + 1] - track_colour(track)).sum(1).min() < 30


@pytest.mark.parametrize('stop', [1, 10, 13, 16])
def test_a_resumed_run_writes_what_an_unbroken_one_does(run, tmp_path, stop):
    def stopping(result):
        if result.frame.index == stop:
            raise KeyboardInterrupt
        return result

    options = dict(formats=['mot'], pictures=False)
    whole = run('whole', **options)
    assert list(whole.counts.values()) == [1, 1, 2, 1]
    with pytest.raises(KeyboardInterrupt):
        run('broken', stages=[stopping], **options)
    assert len(rows(tmp_path / 'broken/summary.csv')) == (2 if stop > 10 else stop > 1)
    assert run('broken', resume=True, **options).counts == whole.counts
    for name in (*FILES, 'predictions.jsonl'):
        assert (tmp_path / 'broken' / name).read_text() == (tmp_path / 'whole' / name).read_text()


def test_a_run_has_its_files_and_leaves_none_of_an_earlier_one(run, tmp_path):
    run('out', formats=['mot'])
    assert cv2.imread(str(tmp_path / 'out/dwell.png')).shape == (160, 160, 3)
    with pytest.raises(InputError, match='the earlier run had interval=60'):
        run('out', formats=['mot'], resume=True, interval=5)
    run('out', regions=None, track=True, overwrite=True)
    names = {path.name for path in (tmp_path / 'out').iterdir()}
    assert names == {'predictions.json', 'predictions.jsonl', 'predictions.mp4'}
    annotations = json.loads((tmp_path / 'out/predictions.json').read_text())['annotations']
    assert {entry['track_id'] for entry in annotations} == {None, 1, 2}


def test_photos_need_a_rate(run):
    with pytest.raises(InputError, match='--fps'):
        run('out', fps=None)


def test_a_private_region_is_blank_and_holds_no_object(run, frames, tmp_path):
    shape = ('private', 'rectangle', [[100, 0], [160, 160]])
    window = labelme(tmp_path / 'w.json', shape, size=SIZE)
    assert run('out', regions=window, fps=None, formats=['labelme']).detections == len(frames)
    picture = cv2.imread(str(tmp_path / 'out/pictures/23.png'))
    assert np.ptp(cv2.imread(str(tmp_path / 'out/labelme/23.jpg'))[:, 112:]) < 3
    assert (picture[:, 100:] == 114).all() and frames[23][30, 120, 0] == 255


def test_only_what_your_own_stages_keep_is_counted(run):
    def left_half(result):
        found = result.detections
        return replace(result, detections=found[found.centers[:, 0] < 80])

    counts = run('out', stages=[left_half]).counts
    assert (counts['door', 'down'], counts['door', 'up']) == (1, 0)
