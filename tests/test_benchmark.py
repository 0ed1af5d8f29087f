"""Both sides of each benchmark do the same work. Nothing here is timed."""

import shutil

import numpy as np
import pytest
import torch

from benchmarks import data, models, overlap, report, scoring
from benchmarks.timing import Contest
from benchmarks.trained import time_runs
from benchmarks.video import agreement
from mmcrrs.detections import Detections
from mmcrrs.errors import InputError
from mmcrrs.geometry import polygon_iou
from mmcrrs.geometry.overlap import box_to_polygon


def test_both_sides_find_the_same_iou():
    contest = overlap.iou_contest('cpu', backward=True, pairs=100)
    np.testing.assert_allclose(contest.ours(), contest.peer(), atol=1e-9)
    assert contest.peer().min() > 0.1


def test_both_sides_find_the_same_ap():
    contest = scoring.scoring_contest(images=20)
    assert contest.ours() == pytest.approx(contest.peer(), abs=0.01)
    assert contest.ours() > 0.1


def test_both_heads_train_about_as_many_priors():
    contest = models.loss_contest('cpu', objects=20, images=1)
    ours, peer = (sum(int(g.any(1).sum()) for g in job()[3:6]) for job in contest[:2])
    assert ours == pytest.approx(peer, rel=0.25)
    assert ours > 100


def test_both_detectors_keep_the_same_objects():
    ours, peer = (job() for job in models.prediction_contest('cpu', 'yolox')[:2])
    iou = polygon_iou(box_to_polygon(ours.bboxes), box_to_polygon(peer.bboxes), aligned=True)
    assert iou.min() > 0.999
    assert torch.equal(ours.labels, peer.labels)


def test_the_made_up_files_open_whole(tmp_path):
    dataset = data.opening_contest(tmp_path, files=34).ours()
    assert [len(dataset.get_data_info(i)['instances']) for i in range(len(dataset))] == [16] * 34


@pytest.mark.parametrize(
    ('limit', 'expected'),
    [(1 / 2, ['3.0x faster', '≥ 2x', 'met']), (1 / 4, ['3.0x faster', '≥ 4x', 'MISSED'])],
)
def test_a_miss_is_reported_as_one(monkeypatch, limit, expected):
    monkeypatch.setattr(report, 'median_seconds', lambda jobs, rounds: [0.02, 0.06])
    line = report.compare(report.Row('work', 'peer', limit, None), Contest(None, None, 10, 1))
    assert line == ['work', '2 ms', 'peer', '6 ms', *expected]


def test_a_trained_run_is_timed_for_each_of_its_images(trained, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="a run's folder"):
        time_runs([tmp_path])
    shutil.copytree(trained[0].parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(trained[0], tmp_path / 'config.py')
    monkeypatch.setattr('benchmarks.trained.IMAGES', 1)
    monkeypatch.setattr(
        'benchmarks.trained.median_seconds',
        lambda jobs, _: [job() or 0.01 * n for n, job in enumerate(jobs, 1)],
    )
    assert time_runs([tmp_path, tmp_path]).split()[-6:] == ['|', '20.0', 'ms', '|', '2.00x', '|']


def test_agreement_is_the_worked_average_precision():
    def squares(lefts, scores):
        boxes = np.array([[x, 0, x + 10, 10] for x in lefts], float)
        rings = box_to_polygon(torch.from_numpy(boxes)).numpy()
        return Detections(rings, np.array(scores), np.zeros(len(lefts), int))

    single = squares([0, 50, 100], [0.9, 0.5, 0.3])  # The last is too weak to be true.
    assert agreement([(single, single)]) == 1
    # A hit, its double, a shape with an IoU of 2/3, and the other hit.
    found = squares([0, 0, 52, 51], [0.9, 0.8, 0.7, 0.6])
    assert agreement([(found, single)]) == pytest.approx((51 * 1 + 50 * 2 / 4) / 101)
