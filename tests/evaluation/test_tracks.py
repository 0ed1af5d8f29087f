import json

import numpy as np
import pytest
from walkers import body, coco, found, leaning

from mmcrrs.apis import InputError, score_predictions
from mmcrrs.datasets.boxes import Box
from mmcrrs.evaluation.identity import track_scores
from mmcrrs.evaluation.tracks import Objects, TrackMetric, all_iou
from mmcrrs.tracking import track_file


@pytest.fixture
def score(tmp_path):
    def run(tracks, truth):
        for name, rows in (('tracks.txt', tracks), ('gt.txt', truth)):
            text = ''.join(','.join(map(str, row)) + '\r\n\r\n' for row in rows)
            (tmp_path / name).write_text(text, encoding='utf-8-sig')
        scores = score_predictions(tmp_path / 'tracks.txt', tmp_path / 'gt.txt')
        return [scores[f'tracks/{name}'] for name in ('HOTA', 'DetA', 'AssA', 'IDF1')]

    return run


def test_worked_values(score):
    truth = [(frame, 1, 0, 0, 10, 10) for frame in range(1, 11)]
    assert score(truth[::-1], truth) == [1, 1, 1, 1]
    assert score([], truth) == [0, 0, 0, 0]
    switch = [(frame, 1 + (frame > 6), *box) for frame, _, *box in truth]
    assert score(switch, truth) == pytest.approx([0.52**0.5, 1, 0.6**2 + 0.4**2, 0.6])
    assert score(truth[:5], truth) == pytest.approx([0.5, 0.5, 0.5, 2 / 3])
    narrow = [(*row[:4], 4.2, 10) for row in truth]  # An IoU of 0.42 passes 8 of 19 thresholds.
    assert score(narrow, truth) == pytest.approx([8 / 19] * 3 + [0])


def test_only_pedestrians_that_are_marked_count_and_distractors_may_be_tracked(score):
    person, static, car = ((1, n, 20 * n, 0, 10, 10) for n in (1, 2, 3))
    truth = [(*person, 1, 1, 1), (*static, 0, 7, 1), (*car, 0, 3, 1)]
    assert score([person], truth) == score([person, static], truth) == [1, 1, 1, 1]
    assert score([person, car], truth)[1] == 0.5
    assert score([person], [(*person, 1, -4.2, 7, 0), (*static, 0, 1, 1, 0)]) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ((1, 2, 3), 'line 3: it has 3 values'),
        ((2, 1, '', 0, 5, 5), 'line 3: could not convert'),
        ((0, 1, 0, 0, 5, 5), 'frames count from 1'),
        ((2, 1, 0, 0, 'nan', 5), 'not finite'),
        ((2, 'a', 0, 0, 5, 5), 'line 3: could not convert'),
    ],
)
def test_a_bad_row_is_named(score, row, message):
    with pytest.raises(InputError, match=rf'gt\.txt: .*{message}'):
        score([], [(1, 1, 0, 0, 5, 5), row])


def test_an_id_twice_in_a_frame_is_refused_in_tracks_and_named_in_the_truth(score, caplog):
    twins = [(1, 1, 0, 0, 5, 5), (1, 1, 9, 9, 5, 5)]
    with pytest.raises(InputError, match='frame 1: two predicted objects have the same id'):
        score(twins, twins[:1])
    assert score(twins[:1], twins)[1] == 0.5 and 'In 1 frame(s), two true' in caplog.text


def _tracked(folder, frames):
    (folder / 'in.json').write_text(json.dumps(coco(frames)))
    track_file(folder / 'in.json', folder / 'out', formats=['mot'])
    return folder / 'out/predictions.json'


def test_tracks_score_1_against_their_own_mot_file(tmp_path):
    frames = [found([body(50 + i, 99), body(300, 99)], labels=[0, 1]) for i in range(6)]
    tracks, both, truth = (
        _tracked(tmp_path, frames),
        tmp_path / 'out/tracks.txt',
        tmp_path / 'a.txt',
    )
    truth.write_text(''.join(both.read_text().splitlines(True)[::2]))
    assert score_predictions(tracks, truth)['tracks/HOTA'] == 1  # Only people, by default.
    assert score_predictions(tracks, both, classes=['person', 'car'])['tracks/HOTA'] == 1
    truth.write_text(truth.read_text() + '7,1,0,0,5,5,1,-1,-1,-1')
    with pytest.raises(InputError, match='frame_id 6'):
        score_predictions(tracks, truth)
    assert score_predictions(tracks, truth, only_listed=True)['tracks/IDF1'] == 1
    with pytest.raises(InputError, match='has no track_id'):
        score_predictions(tmp_path / 'in.json', both)


def test_cepdofs_rotated_boxes_give_ap_and_hota(tmp_path):
    frames = [[leaning(400 + 3 * i, 300), leaning(200, 150)] for i in range(10)]
    truth = coco(frames)
    for number, entry in enumerate(truth['annotations']):
        box = Box.around(np.reshape(entry['segmentation'], (4, 2)), rotated=True)
        entry.update(bbox=list(box), segmentation=[], person_id=2 if number == 0 else number % 2)
    (tmp_path / 'truth.json').write_text(json.dumps(truth))
    scores = score_predictions(_tracked(tmp_path, frames), tmp_path / 'truth.json')
    assert (scores['polygon/mAP'], scores['tracks/DetA'], scores['tracks/true_ids']) == (1, 1, 3)
    assert scores['tracks/AssA'] == pytest.approx((10 + 9 * 0.9 + 0.1) / 20)
    assert 'tracks/HOTA' not in score_predictions(tmp_path / 'in.json', tmp_path / 'truth.json')


def test_random_videos_agree_with_trackeval():
    metrics = pytest.importorskip('trackeval').metrics
    rng, ours, theirs = np.random.default_rng(0), [], {}
    hota, identity = metrics.HOTA(), metrics.Identity(dict(PRINT_CONFIG=False))
    for video in range(3):
        metric, frames, places = TrackMetric(), [], rng.uniform(0, 60, (6, 2))
        for frame in range(40):
            places += rng.normal(0, 3, places.shape)
            true, seen = (np.flatnonzero(rng.random(6) < share) for share in (0.8, 0.5))
            a = found([body(*p) for p in places[true]]).polygons
            b = found([body(*p + rng.normal(0, 3, 2)) for p in places[seen]]).polygons
            ids, iou = (seen + frame // 15) % 8, all_iou(a, b, [None] * len(a))
            metric.add(Objects(a, true), Objects(b, ids), iou, true >= 0, true < 0)
            frames.append((true, ids, iou))
        true, ids, iou = zip(*frames, strict=True)
        data = dict(gt_ids=true, tracker_ids=ids, similarity_scores=iou, num_timesteps=40)
        data.update(num_gt_dets=sum(map(len, true)), num_tracker_dets=sum(map(len, ids)))
        data.update(num_gt_ids=6, num_tracker_ids=8)
        ours.append(metric.comparison())
        theirs[video] = hota.eval_sequence(data) | identity.eval_sequence(data)
    expected = hota.combine_sequences(theirs) | identity.combine_sequences(theirs)
    scores = track_scores(ours)
    assert scores == pytest.approx({name: np.mean(expected[name]) for name in scores}, abs=1e-9)
