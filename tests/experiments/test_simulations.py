import json

import numpy as np
import pytest
import shapely
import torch
from PIL import Image
from support import shapely_iou, tool

from mmcrrs.errors import InputError
from mmcrrs.experiments import box_simulation as boxes
from mmcrrs.experiments import simulation
from mmcrrs.experiments import star_simulation as stars
from mmcrrs.geometry import outline_to_star, star_to_polygon
from mmcrrs.models.losses.box_losses import BOX_LOSSES


def test_the_cases_are_the_papers():
    points = boxes.anchor_points(5000)
    distances = (points - 10).norm(dim=1)
    assert len(points) * boxes.CASES_PER_POINT == 1_715_000
    assert distances.max() <= 3
    assert (distances < 1.5).float().mean() == pytest.approx(0.25, abs=0.02)  # Uniform by area.

    anchors, targets = (cases[:, 0].double() for cases in boxes.box_cases(points[:1]))
    shapes = torch.stack(
        [anchors[2] * anchors[3], anchors[2] / anchors[3], targets[2] / targets[3]]
    )
    aspects = [0.25, 0.33, 0.5, 1, 2, 3, 4]
    assert set(map(tuple, shapes.T.numpy().round(2))) == {
        (area, a, b)
        for area in (0.5, 0.67, 0.75, 1, 1.33, 1.5, 2)
        for a in aspects
        for b in aspects
    }
    np.testing.assert_allclose(targets[2] * targets[3], 1, rtol=1e-6)
    assert (targets[:2] == 10).all() and (points[0] == anchors[:2].T).all()


def test_the_descent_is_adam_with_one_decay_whatever_the_chunks(monkeypatch):
    points = boxes.anchor_points(3)
    anchors, targets = (cases.double().numpy() for cases in boxes.box_cases(points))
    m = v = 0
    expected = [np.abs(anchors - targets).sum(0).mean()]
    for step in range(1, 101):
        gradient = 2 * (anchors - targets)
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        move = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
        anchors = anchors - (0.1 if step <= 80 else 0.01) * move
        anchors[2:] = anchors[2:].clip(1e-3)
        expected.append(np.abs(anchors - targets).sum(0).mean())

    monkeypatch.setattr(boxes, 'CHUNK_POINTS', 2)
    errors = boxes.simulate_boxes(
        lambda pred, target: sum((a - b) ** 2 for a, b in zip(pred, target, strict=True)), points
    )
    np.testing.assert_allclose(errors.curve, expected, rtol=0.01, atol=2e-3)
    assert errors.final.shape == (3, 343)


def test_from_afar_iou_cannot_move_a_box_and_siou_fits_it():
    far = torch.tensor([[12.1, 12.1]])
    stuck, fitted = (boxes.simulate_boxes(BOX_LOSSES[name], far) for name in ('iou', 'siou'))
    assert stuck.curve[-1] == stuck.curve[0] > 4
    assert fitted.summary()['mean_error'] < 0.1


def test_stars_converge_on_what_shapely_says_their_targets_score():
    outlines = stars.synthetic_outlines(6)
    polygons = [shapely.Polygon(star_to_polygon(outline_to_star(o))) for o in outlines]
    chunks, target = stars.star_cases(outlines), shapely_iou(outlines, polygons).mean()
    assert stars.sampled_iou(chunks) == pytest.approx(target, abs=1e-4)
    result = stars.simulate_stars(stars.STAR_LOSSES['rectangles + Poly IoU'], chunks)
    assert result['curve'][0] < 0.4
    assert result['outline_iou'] == pytest.approx(target, abs=0.03)


def test_outlines_from_a_coco_file(tmp_path):
    square, path = [0, 0, 10, 0, 10, 10, 0, 10], tmp_path / 'outlines.json'
    annotations = [
        dict(image_id=1, segmentation=[square, [x + 20 for x in square]]),
        dict(image_id=1, segmentation=[square], iscrowd=1),
        dict(image_id=1, segmentation=[[0, 0, 1, 0, 1, 1]]),
    ]
    annotations = [dict(annotation, category_id=1) for annotation in annotations]
    images, categories = [dict(id=1, file_name='a', width=50, height=50)], [dict(id=1, name='car')]
    content = dict(images=images, categories=categories, annotations=annotations)
    path.write_text(json.dumps(content), encoding='utf-8-sig')
    outlines, left_out = stars.read_outlines(path)
    assert (shapely.area(outlines).tolist(), left_out) == ([200], 2)

    annotations.append(dict(id=7, image_id=1, category_id=1, bbox=[0, 0, 5, 5]))
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r'outlines\.json: annotation 7 has no segmentation'):
        stars.read_outlines(path)


def test_the_tool_writes_tables_and_figures_and_labels_synthetic_outlines(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, 'SYNTHETIC_OUTLINES', 3)
    args = ['--points', '4', '--iterations', '3', '--work-dir', str(tmp_path)]
    tool('simulate_regression').main(args)
    result = json.loads((tmp_path / 'boxes.json').read_text())
    assert (result['cases'], list(result['losses'])) == (1372, list(boxes.LABELS.values()))
    siou = result['losses']['SIoU']
    assert siou['mean_error'] < siou['worst_point'] < siou['worst_case']
    assert f'{siou["mean_error"]:.4f}' in (tmp_path / 'boxes.md').read_text()
    assert '3 synthetic outlines' in (tmp_path / 'stars.md').read_text()
    for name in ('box_errors', 'box_surfaces', 'star_fits'):
        assert len(Image.open(tmp_path / f'{name}.png').getcolors()) > 20
