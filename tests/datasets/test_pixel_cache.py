"""The cache of decoded images, and the mosaic that leans on it."""

import builtins
import errno
import os
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import shapely
import support
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.datasets import transforms as stock
from mmdet.registry import DATASETS, TRANSFORMS

from mmcrrs.datasets import pixel_cache
from mmcrrs.datasets.pixel_cache import PixelCache, Pixels
from mmcrrs.datasets.transforms import loading
from mmcrrs.errors import InputError
from mmcrrs.structures import Outlines


def settle():
    time.sleep(0.03)  # A file that has only just been written is not cached.


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, on a disk with room."""
    (folder := tmp_path / 'cache').mkdir()
    monkeypatch.setattr(pixel_cache, '_own_folder', lambda: folder)
    monkeypatch.setattr(shutil, 'disk_usage', lambda _: SimpleNamespace(free=1e12))
    settle()
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded."""
    paths, read = [], loading.read_image
    monkeypatch.setattr(loading, 'read_image', lambda p, depth: paths.append(p) or read(p, depth))
    return paths


def training_set(root, name='yolox_s_crrs_plus.py', options=None):
    return DATASETS.build(support.tiny_config(root, root, name, options).train_dataloader.dataset)


def epoch(dataset):
    np.random.seed(0)
    samples = [dataset[index] for index in range(len(dataset))]
    return [(sample['inputs'], sample['data_samples'].gt_instances.stars) for sample in samples]


def cached_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.name != 'used')


def test_each_file_is_decoded_once_and_gives_the_same_samples(scenes, folder, decoded):
    first, second = (epoch(training_set(scenes)) for _ in range(2))
    assert len(decoded) == len(set(decoded)) == len(first)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize('resize', [{}, dict(keep_ratio=False, interpolation='area')])
def test_the_cached_steps_give_what_the_plain_ones_do(scenes, folder, resize):
    options = {'pipeline_steps.Resize': resize}
    cached = training_set(scenes, 'yolox_s_crrs.py', options)
    plain = training_set(
        scenes, 'yolox_s_crrs.py', options | {'train_dataloader.dataset.test_mode': True}
    )
    assert len(cached.pipeline.transforms) == len(plain.pipeline.transforms) - 2
    for _ in range(2):
        torch.testing.assert_close(epoch(cached), epoch(plain), atol=0, rtol=0)
    for key in ('ori_shape', 'scale_factor'):
        assert cached[0]['data_samples'].get(key) == plain[0]['data_samples'].get(key)


def test_workers_share_it(scenes, folder, decoded):
    dataset = training_set(scenes, 'yolox_s_crrs.py')
    list(torch.utils.data.DataLoader(dataset, num_workers=2, collate_fn=len))
    epoch(dataset)
    assert decoded == []


@pytest.mark.parametrize('gigabytes', ['1', '0'])
def test_a_changed_file_gives_its_new_pixels(tmp_path, folder, monkeypatch, gigabytes):
    monkeypatch.setenv('MMCRRS_CACHE_GB', gigabytes)
    path, reader = tmp_path / 'a.bmp', loading.LoadImageFromFile()
    reader.use_cache(PixelCache(), [])
    for value in range(6):  # Of one size and with one time of change, at once and after a pause.
        cv2.imwrite(str(path), np.full((4, 4, 3), value, np.uint8))
        os.utime(path, (1, 1))
        if value < 3:
            settle()
        for _ in range(3):
            image = reader(dict(img_path=str(path)))['img']
            assert (image == value).all()
            image += 1  # A later step may change it in place.


def test_another_size_or_depth_is_another_entry(tmp_path, folder):
    cv2.imwrite(path := str(tmp_path / 'a.png'), np.full((8, 8, 3), 1000, np.uint16))
    settle()
    for side, depth, value in ((4, 10, 250), (2, 10, 250), (2, 12, 62)):
        reader = loading.LoadImageFromFile(bit_depth=depth)
        reader.use_cache(PixelCache(), [stock.Resize(scale=(side, side))])
        expected = np.full((side, side, 3), value)
        np.testing.assert_array_equal(reader(dict(img_path=path))['img'], expected)


@pytest.mark.parametrize('trouble', ['limit', 'little room', 'full', 'gone', 'cut short'])
def test_trouble_changes_no_sample(scenes, folder, monkeypatch, decoded, trouble):
    expected = epoch(training_set(scenes))
    for path in list(folder.iterdir()):
        os.truncate(path, 99) if trouble == 'cut short' else path.unlink()

    def full(path, mode='r', **options):
        file = builtins.open(path, mode, **options)  # noqa: SIM115
        if mode == 'xb':
            file.close()
            raise OSError(errno.ENOSPC, 'No space left on device')
        return file

    if trouble == 'limit':
        monkeypatch.setenv('MMCRRS_CACHE_GB', '0.0002')
    elif trouble == 'little room':
        monkeypatch.setattr(shutil, 'disk_usage', lambda _: SimpleNamespace(free=2e9))
    elif trouble == 'full':
        monkeypatch.setattr(pixel_cache, 'open', full, raising=False)
    dataset = training_set(scenes)
    if trouble == 'gone':
        folder.rmdir()
    decoded.clear()
    torch.testing.assert_close(epoch(dataset), expected, atol=0, rtol=0)
    assert len(decoded) == len(dataset)
    if trouble == 'limit':
        assert 1e5 < cached_bytes(folder) <= 2e5
    elif trouble in ('little room', 'full'):
        assert cached_bytes(folder) == 0


def test_a_process_keeps_only_its_latest_images(scenes, monkeypatch):
    monkeypatch.setenv('MMCRRS_CACHE_GB', '0')
    monkeypatch.setattr(pixel_cache, 'RECENT_BYTES', 3 * 48)
    cache, made, pixels = PixelCache(), [], Pixels(np.zeros((4, 4, 3), np.uint8), (4, 4))
    settle()
    for key in (0, 1, 2, 0, 3, 1, 0):
        cache(scenes, key, lambda key=key: made.append(key) or pixels)
    assert made == [0, 1, 2, 3, 0]


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv('MMCRRS_CACHE_GB', 'lots')
    with pytest.raises(InputError, match='MMCRRS_CACHE_GB=lots'):
        PixelCache()


def test_ranks_take_the_first_folder_that_they_can_see(tmp_path, folder, monkeypatch):
    others = [tmp_path / 'on another machine', None, tmp_path]
    monkeypatch.setattr(pixel_cache, 'all_gather_object', lambda own: [*others, own])
    assert PixelCache(all_ranks=True).folder == tmp_path


def test_a_stopped_run_removes_its_folder_and_a_killed_runs_but_not_a_live_ones(tmp_path):
    for name in ('killed', 'live'):
        (tmp_path / f'mmcrrs-pixels-{name}').mkdir()
        for file in ('lock', 'used'):
            (tmp_path / f'mmcrrs-pixels-{name}' / file).touch()
    code = """
import os, time
from mmcrrs.datasets.pixel_cache import PixelCache
from mmcrrs.errors import report_errors
print(PixelCache().folder.stat().st_mode)
report_errors(lambda: os.kill(os.getpid(), 15) or time.sleep(9))
"""
    with pixel_cache.FileLock(tmp_path / 'mmcrrs-pixels-live/lock'):
        environment = dict(os.environ, TMPDIR=str(tmp_path))
        done = subprocess.run([sys.executable, '-c', code], env=environment, capture_output=True)
    assert (done.returncode, int(done.stdout) & 0o777) == (143, 0o700)
    assert [path.name for path in tmp_path.glob('mmcrrs-*')] == ['mmcrrs-pixels-live']


def test_a_mosaic_mixes_in_the_latest_images(scenes, folder, monkeypatch):
    monkeypatch.setattr('mmcrrs.datasets.mixing.RECENT_IMAGES', 4)
    dataset, asked = training_set(scenes), []
    prepare = dataset.dataset.prepare_data
    monkeypatch.setattr(dataset.dataset, 'prepare_data', lambda i: asked.append(i) or prepare(i))
    epoch(dataset)
    ages = np.arange(len(dataset))[:, None] - np.reshape(asked, (-1, 4))
    assert set(ages[3:, 1:].ravel()) == {1, 2, 3}


def test_without_a_cache_a_mosaic_decodes_one_file(scenes, monkeypatch, decoded):
    monkeypatch.setenv('MMCRRS_CACHE_GB', '0')
    for module in ('mixing', 'pixel_cache'):
        monkeypatch.setattr(f'mmcrrs.datasets.{module}.RECENT_IMAGES', 6)
    dataset = training_set(scenes)
    settle()
    for _ in range(3):
        decoded.clear()
        for index in range(len(dataset)):
            dataset[index]
    assert len(decoded) == len(dataset)


def test_mixup_works_after_a_mosaic_and_is_named_before_it(scenes):
    def options(after):
        return {'pipeline_steps.MixUp': dict(after=after, img_scale=(128, 96))}

    assert training_set(scenes, options=options('CenteredAffine'))[0]['inputs'].shape == (
        3,
        96,
        128,
    )
    with pytest.raises(InputError, match='MixUp needs several images'):
        training_set(scenes, options=options('Resize'))


def sample(rng, size):
    corners = rng.uniform(0, 0.5, (3, 2)) * size
    return dict(
        img=rng.integers(0, 256, (*size[::-1], 3), np.uint8),
        gt_bboxes=Outlines(shapely.box(*corners.T, *(corners + np.divide(size, 2)).T)),
        gt_bboxes_labels=rng.integers(0, 9, 3),
        gt_ignore_flags=rng.random(3) < 0.3,
    )


@pytest.mark.parametrize(
    'step',
    [
        dict(type='Mosaic', img_scale=(40, 30), prob=0.8),
        dict(type='YOLOXHSVRandomAug', hue_delta=100, value_delta=200),
        dict(type='RandomFlip', prob=1.0, direction=['horizontal', 'vertical', 'diagonal']),
    ],
    ids=lambda step: step['type'],
)
@given(seed=st.integers(0, 2**32 - 1))
def test_the_faster_steps_equal_mmdetections(step, seed):
    settings = {key: value for key, value in step.items() if key != 'type'}
    steps, results = (TRANSFORMS.build(step), getattr(stock, step['type'])(**settings)), []
    assert type(steps[0]) is not type(steps[1])
    for transform in steps:
        rng = np.random.default_rng(seed)
        first, *others = (sample(rng, size) for size in [(40, 30), (40, 17), (21, 30), (40, 30)])
        np.random.seed(seed)
        results.append(transform(dict(first, mix_results=others)))
    ours, theirs = results
    for key in ('img', 'gt_bboxes_labels', 'gt_ignore_flags'):
        np.testing.assert_array_equal(ours[key], theirs[key])
    assert shapely.equals(ours['gt_bboxes'].geometries, theirs['gt_bboxes'].geometries).all()
