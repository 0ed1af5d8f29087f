import json
import runpy
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

from mmcrrs.cameras.calibration import read_lens, read_pose
from mmcrrs.cameras.ground import ground_points
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.data_tools.synthetic import painting, write_dataset, writer
from mmcrrs.data_tools.synthetic.labels import annotation_record, calibration_record
from mmcrrs.data_tools.synthetic.scene import HARD, compose_scene
from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.errors import InputError

TOOL = Path(__file__).parents[2] / 'tools' / 'make_demo_data.py'
CLASSES = [
    {'person', 'rider'},
    {'bicycle'},
    {'car', 'van'},
    {'motorcycle'},
    {'bus'},
    {'train/tram'},
    {'truck'},
    {'traffic_light_red', 'traffic_light_green', 'traffic_light_yellow', 'unknown_traffic_light'},
]


@pytest.fixture(scope='module')
def scenes():
    return [compose_scene(0, index) for index in range(48)]


def objects(scene, width=320, height=242):
    """(tag, occlusion state, outline) of each labelled object, with its pieces put together."""
    pieces = defaultdict(list)
    for entry in annotation_record(scene, width, height)['annotation']:
        if 'group_id' in entry:
            key = entry['group_id'], entry['tags'][0], entry['states']['occlusion']['id']
            pieces[key].append(shapely.make_valid(shapely.Polygon(entry['segmentation'])))
    return [(tag, state, shapely.union_all(parts)) for (_, tag, state), parts in pieces.items()]


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob('*.*')}


def star_iou(outline):
    center = np.array(outline.centroid.coords[0])
    turns = np.arange(24) * np.pi / 12
    directions = np.column_stack([np.cos(turns), np.sin(turns)])
    hits = [outline & shapely.LineString([center, center + 999 * d]) for d in directions]
    radii = [np.hypot(*(shapely.get_coordinates(hit) - center).T).max(initial=0.01) for hit in hits]
    star = shapely.Polygon(center + directions * np.array(radii)[:, None])
    return (star & outline).area / (star | outline).area


def test_the_tool_writes_woodscapes_layout(tmp_path, capsys):
    out = tmp_path / 'données'
    runpy.run_path(str(TOOL))['main']([str(out), '--images=5', '--width=320', '--workers=1'])
    assert '5 synthetic scenes' in capsys.readouterr().out
    files = contents(out)
    assert 'Synthetic' in json.loads(files.pop('synthetic.json'))['description']
    for stem in ('00001_FV', '00002_RV', '00003_MVL', '00004_MVR', '00005_FV'):
        png = np.frombuffer(files.pop(f'rgb_images/{stem}.png'), np.uint8)
        assert cv2.imdecode(png, cv2.IMREAD_UNCHANGED).shape == (242, 320, 3)
        record = json.loads(files.pop(f'instance_annotations/{stem}.json'))[f'{stem}.json']
        assert (record['image_width'], record['image_height']) == (320, 242)
        assert {'sky', 'road_surface'} < {entry['tags'][0] for entry in record['annotation']}
        assert json.loads(files.pop(f'calibration_data/{stem}.json'))['name'] == stem[6:]
        lens = read_lens(out / 'calibration_data' / f'{stem}.json')
        assert lens == WOODSCAPE_FRONT.resized(320, 242)
    assert not files


def test_files_depend_on_the_seed_but_not_on_workers_or_count(tmp_path):
    write_dataset(tmp_path / 'a', 6, 64, workers=1)
    write_dataset(tmp_path / 'b', 9, 64, workers=2)
    write_dataset(tmp_path / 'c', 6, 64, seed=1, workers=1)
    a, b, c = (contents(tmp_path / name) for name in 'abc')
    assert [name for name in a if a[name] != b[name]] == ['synthetic.json']
    assert not set(a.values()) & set(c.values())


def test_a_scene_looks_the_same_at_any_width(scenes):
    small = painting.paint_scene(scenes[0], 320, 242)
    large = painting.paint_scene(scenes[0], 640, 483)
    assert (
        cv2.absdiff(small, cv2.resize(large, (320, 242), interpolation=cv2.INTER_AREA)).mean() < 2
    )
    assert not small[0, 0].any()  # Past the rim.


@pytest.mark.parametrize(('width', 'height'), [(320, 242), (500, 377)])
def test_outlines_match_their_pixels(scenes, monkeypatch, width, height):
    # With one figure white, all else black and even light, a pixel's value is its coverage.
    monkeypatch.setattr(painting, '_texture', lambda _, w, h: np.ones((h, w), np.float32))
    inside = (painting._vignette(width, height) > 0.35).astype(np.float32)
    monkeypatch.setattr(painting, '_vignette', lambda w, h: inside)
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    ious, shifts, areas = [], [], []
    for scene in scenes[:5]:
        labelled = [figure for figure in scene.figures if figure.tag != 'pole']
        for figure, (_, _, outline) in zip(labelled, objects(scene, width, height), strict=True):
            palettes = [
                dict.fromkeys(palette, np.full(3, 255.0 * (other is figure)))
                for other, palette in zip(scene.figures, scene.palettes, strict=True)
            ]
            body = [replace(patch, color=np.zeros(3)) for patch in scene.body]
            alone = replace(scene, backdrop=[], palettes=palettes, body=body)
            cover = painting.paint_scene(alone, width, height)[..., 0] / 255
            painted, label = cover > 0.5, shapely.contains_xy(outline, x, y)
            ious.append((painted & label).sum() / (painted | label).sum())
            center = np.array([(cover * x).sum(), (cover * y).sum()]) / cover.sum()
            shifts.append(center - outline.centroid.coords[0])
            areas.append(cover.sum() / outline.area)
    assert np.mean(ious) > 0.97
    assert min(ious) > 0.9
    assert np.abs(np.mean(shifts, axis=0)).max() < 0.05
    assert np.mean(areas) == pytest.approx(1, abs=0.02)


def test_the_calibration_puts_objects_where_they_are_drawn(scenes):
    for scene in scenes[:4]:
        pose = calibration_record(scene.camera, 1280, 966)['extrinsic']
        axis, w = np.array(pose['quaternion'][:3]), pose['quaternion'][3]
        figure = scene.figures[0]
        x, y, z = (figure.origin + figure.sprite.silhouette @ figure.axes).T
        offsets = np.column_stack([y, -x, z]) - pose['translation']
        rays = offsets + 2 * np.cross(-axis, np.cross(-axis, offsets) + w * offsets)
        np.testing.assert_allclose(WOODSCAPE_FRONT.project(rays), figure.outline.exterior.coords)


def test_labels_do_not_overlap_and_stay_in_the_image(scenes):
    for scene in scenes:
        outlines = [outline for _, _, outline in objects(scene)]
        union = shapely.union_all(outlines)
        assert union.area == pytest.approx(shapely.area(outlines).sum(), rel=0.002)
        assert shapely.box(0, 0, 320, 242).covers(union)


def test_scenes_are_balanced_and_varied(scenes):
    tags, states, outlines = zip(*(row for scene in scenes for row in objects(scene)), strict=True)
    counts = [sum(tag in members for tag in tags) for members in CLASSES]
    assert max(counts) < 2 * min(counts)
    assert set(tags) == set.union(*CLASSES, {'grouped_vehicles'})
    assert 6 <= len(tags) / len(scenes) <= 9
    assert 0 < Counter(states)['occluded-51-75'] < 0.03 * len(states)
    assert any(outline.geom_type == 'MultiPolygon' for outline in outlines)
    bounds = shapely.bounds(outlines)
    lengths = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    assert np.mean((lengths > 20) & (lengths < 90)) > 0.8
    assert lengths.min() < 20 < 100 < lengths.max()


def test_stars_fit_the_objects_and_boxes_do_not(scenes):
    outlines = [outline for scene in scenes[:16] for _, _, outline in objects(scene)]
    assert np.mean([star_iou(outline) for outline in outlines]) >= 0.88
    assert np.mean([outline.area / outline.envelope.area for outline in outlines]) <= 0.68


def test_hard_scenes_have_more_smaller_paler_and_more_hidden_objects(scenes):
    def summary(some):
        figures = [figure for scene in some for figure in scene.figures if figure.tag != 'pole']
        colors = [palette['main'] for scene in some for palette in scene.palettes]
        return np.array(
            [
                len(figures),
                np.mean([figure.occlusion for figure in figures]),
                1 / np.mean([figure.outline.area for figure in figures]),
                1 / np.ptp(colors, axis=1).mean(),
            ]
        )

    hard = [compose_scene(0, index, HARD) for index in range(16)]
    assert (summary(hard) > 1.3 * summary(scenes[:16])).all()


def test_a_finished_set_is_kept_and_a_damaged_one_is_repaired(tmp_path):
    assert write_dataset(tmp_path, 2, 64, workers=1)
    before = contents(tmp_path)
    image = tmp_path / 'rgb_images' / '00002_RV.png'
    image.write_bytes(b'edited')
    assert not write_dataset(tmp_path, 2, 64, workers=2)
    assert image.read_bytes() == b'edited'
    image.unlink()
    assert write_dataset(tmp_path, 2, 64, workers=1)
    assert contents(tmp_path) == before


def test_new_settings_replace_only_the_generators_files(tmp_path):
    write_dataset(tmp_path / 'old', 4, 64, workers=1)
    (tmp_path / 'old' / 'rgb_images' / 'mine.png').write_bytes(b'mine')
    for name in ('old', 'new'):
        write_dataset(tmp_path / name, 2, 64, workers=1, hard=True)
    expected = {**contents(tmp_path / 'new'), 'rgb_images/mine.png': b'mine'}
    assert contents(tmp_path / 'old') == expected


def test_an_interrupted_set_is_rendered_again(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError('No space left on device')

    write_dataset(tmp_path, 2, 64, workers=1)
    with monkeypatch.context() as patch, pytest.raises(OSError, match='No space'):
        patch.setattr(writer, 'calibration_record', full_disk)
        write_dataset(tmp_path, 2, 64, seed=1, workers=1)
    assert json.loads((tmp_path / 'synthetic.json').read_text())['finished'] is False
    assert write_dataset(tmp_path, 2, 64, seed=1, workers=1)
    assert len(contents(tmp_path)) == 7


@pytest.mark.parametrize(
    ('earlier', 'name', 'cause'),
    [
        (0, 'rgb_images/00001_FV.png', 'not empty'),
        (0, 'synthetic.json', 'did not write'),
        (1, 'rgb_images/00002_RV.png', 'did not write'),
    ],
)
def test_foreign_data_is_refused_and_left_alone(tmp_path, earlier, name, cause):
    if earlier:
        write_dataset(tmp_path, earlier, 64, workers=1)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"images": 5}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=cause):
        write_dataset(tmp_path, 2, 64, workers=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        ('images', 0),
        ('images', 10**6),
        ('width', 8),
        ('width', 10**5),
        ('seed', -1),
        ('workers', 0),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, name, value):
    with pytest.raises(InputError, match=f'{name} must be a whole number'):
        write_dataset(tmp_path / 'out', **{name: value})
    assert not (tmp_path / 'out').exists()


def test_the_downloads_layout_holds_the_same_scenes_and_can_replace_a_flat_set(tmp_path):
    write_dataset(tmp_path, images=3, width=160, workers=1)
    flat = WoodScapeDataset(data_root=str(tmp_path))
    write_dataset(tmp_path, images=2, width=160, workers=1, as_downloaded=True)
    assert (tmp_path / 'instance_annotations/class_info.json').exists()
    assert (tmp_path / 'calibration_data/calibration/00002_RV.json').exists()
    nested = WoodScapeDataset(data_root=str(tmp_path))
    assert len(nested) == 2 and 'rgb_images/rgb_images' in nested.get_data_info(1)['img_path']
    for key in ('instances', 'lens'):
        assert nested.get_data_info(1)[key] == flat.get_data_info(1)[key]


@pytest.mark.parametrize(('rig', 'names'), [('surround', 'FV MVL MVR RV'), ('ceiling', 'A B')])
def test_a_rigs_cameras_share_a_number_and_agree_where_a_person_stands(tmp_path, rig, names):
    write_dataset(tmp_path, 8, 640, seed=5, workers=1, rig=rig)
    assert sorted(p.stem[6:] for p in tmp_path.glob('rgb_images/00001_*')) == names.split()
    places = []
    for path in sorted(tmp_path.glob('calibration_data/00001_*')):
        (record,) = json.loads((tmp_path / 'instance_annotations' / path.name).read_text()).values()
        lens, pose = read_lens(path), read_pose(path)
        for entry in record['annotation']:
            if entry['tags'] == ['person']:
                feet = ground_points(np.array(entry['segmentation']), lens, pose)
                places.append(feet[np.nanargmin(np.hypot(*(feet - pose.translation[:2]).T))])
    gaps = np.hypot(*(np.array(places)[:, None] - places).T) + np.eye(len(places))
    assert gaps.min() < 0.5
    with pytest.raises(InputError, match='takes a multiple of'):
        write_dataset(tmp_path, 7, rig=rig)
