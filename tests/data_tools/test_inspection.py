import json

import numpy as np
import pytest
import support
from labelled import NAMES, labelme, save, shape
from PIL import Image

from mmcrrs.apis import inspect_dataset, load_config, make_config
from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.visualization import class_colours

BAR = [[10, 50], [210, 70]]


def write_config(folder, shapes, count=5, base='demo.py'):
    """A config for nearly black 240x120 images that each have these LabelMe shapes."""
    for number in range(count):
        save(folder / f'{number}.png', np.full((120, 240), number, np.uint8))
        content = labelme(shapes, f'{number}.png', imageWidth=240, imageHeight=120)
        save(folder / f'{number}.json', content)
    convert_dataset('labelme', folder, folder / 'coco.json', boxes=True)
    make_config(folder / 'coco.json', folder / 'own.py', base=base)
    return folder / 'own.py'


@pytest.mark.parametrize('rays, iou, ap', [(24, 0.687, 0.4), (36, 0.784, 0.6), (72, 0.973, 1)])
def test_a_bar_passes_the_thresholds_below_its_fit(tmp_path, rays, iou, ap):
    shapes = [shape('bar', BAR, 'rectangle'), shape('disc', [[99, 95], [99, 75]], 'circle')]
    shapes += [shape('__ignore__', [[0, 0], [30, 30]], 'rectangle')]
    cfg = load_config(write_config(tmp_path, shapes), {'model.bbox_head.num_rays': rays})
    result = inspect_dataset(cfg, tmp_path / 'out', samples=0)
    assert (result.errors, result.warnings) == ([], [])
    assert result.counts == dict(train=dict(bar=4, disc=4), val=dict(bar=1, disc=1))
    assert result.fits['bar'][f'{rays} rays'] == pytest.approx(iou, abs=5e-4)
    assert result.fits['disc']['box'] == pytest.approx(np.pi / 4, abs=1e-3)
    assert (result.best['class/bar'], result.best['class/disc']) == pytest.approx((ap, 1))
    assert f'{iou:.3f}' in (tmp_path / 'out' / 'dataset_report.txt').read_text()


def test_every_problem_is_listed_with_its_file(tmp_path, capsys):
    config = write_config(tmp_path, [shape('bar', BAR, 'rectangle')], count=30)
    for number in range(12):
        (tmp_path / f'{number}.png').unlink()
    damaged = bytearray((tmp_path / '12.png').read_bytes())
    damaged[45:60] = bytes(15)  # Its header and its end stay as they were.
    (tmp_path / '12.png').write_bytes(damaged)
    content = json.loads((tmp_path / 'coco.json').read_text())
    ids = {image['file_name']: image['id'] for image in content['images']}
    content['annotations'] += [
        dict(id=77, image_id=ids['13.png'], category_id=1, segmentation=[[1, 1, 5, 5]]),
        dict(id=78, image_id=ids['14.png'], category_id=1, bbox=[1, 1, 5, 5]),
        dict(id=79, image_id=999, category_id=1),
    ]
    save(tmp_path / 'coco.json', content)
    arguments = [str(config), '--out-dir', str(tmp_path / 'out'), '--samples', '0']
    assert support.tool('inspect_dataset').main(arguments) == 1
    warnings, errors = capsys.readouterr().out.split('15 error(s):')
    assert all(f'/{number}.png is missing' in errors for number in range(12))
    assert '12.png: the image is damaged' in errors and 'annotation 79 has no image' in errors
    assert 'a box and no outline, first in 14.png' in errors
    assert warnings.count('annotation 77 (bar in 13.png) has no area') == 1


def test_settings_that_would_spoil_a_run(tmp_path):
    config = write_config(tmp_path, [shape('dot', [[5, 5], [9, 9]], 'rectangle')])
    options = {'model.bbox_head.num_classes': 3, 'train_dataloader.dataset.split': 'all'}
    result = inspect_dataset(load_config(config, options), tmp_path / 'out', samples=0)
    assert result.errors == [
        "model.bbox_head.num_classes is 3, but the dataset has 1 classes: ['dot']"
    ]
    shared, small = result.warnings
    assert 'in both train and val' in shared and small.startswith('5 objects in train are under')
    result = inspect_dataset(load_config(config, data_root=tmp_path / 'x'), tmp_path / 'out')
    assert ['no such annotation file' in error for error in result.errors] == [True]


@pytest.mark.parametrize('base', ['demo.py', 'yolox_s_crrs_mosaic.py'])
def test_pictures_take_any_class_name_and_show_the_stars(tmp_path, base):
    shapes = [
        shape(n, [[15 + 30 * i, 60], [15 + 30 * i, 73]], 'circle') for i, n in enumerate(NAMES)
    ]
    config = write_config(tmp_path, shapes, base=base)
    arguments = [str(config), '--out-dir', str(tmp_path / 'out'), '--samples', '2']
    assert support.tool('inspect_dataset').main(arguments) == 0
    assert Image.open(tmp_path / 'out' / 'dataset_fits.png').height > 400
    sheet = np.asarray(Image.open(tmp_path / 'out' / 'dataset_samples.jpg'), int)
    drawn = [(np.abs(sheet - colour).max(2) < 25).sum() > 20 for colour in class_colours(8)]
    assert sum(drawn) >= 6  # The photos are black, and augmentation can push a shape out.


def test_woodscape_data(scenes, tmp_path):
    result = inspect_dataset(support.tiny_config(scenes, tmp_path), tmp_path, samples=1)
    fits = result.fits['car']
    assert not result.errors and fits['box'] < fits['24 rays'] < fits['72 rays']
    assert len(result.files) == 3 and all(path.is_file() for path in result.files)
