"""What stays together in a seeded split, and that nothing changes sides."""

import shutil
from collections import defaultdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import photo

from mmcrrs.datasets.grouping import Picture, group_pictures
from mmcrrs.datasets.legacy_split import legacy_coco_splits, legacy_woodscape_mask
from mmcrrs.datasets.splits import split_name, validation_mask
from mmcrrs.errors import InputError


def held(pictures, ratio=0.2, seed=0):
    pictures = [Picture(p) if isinstance(p, str) else p for p in pictures]
    return validation_mask(group_pictures(pictures).names, ratio, seed)


def straddling(keys, mask):
    sides = defaultdict(set)
    for key, side in zip(keys, mask, strict=True):
        sides[key].add(side)
    return [key for key, own in sides.items() if len(own) > 1]


def saved(folder, images):
    for name, image in images.items():
        cv2.imwrite(str(folder / name), image)
    return [Picture(name, folder / name) for name in images]


def words(count):
    letters = np.random.default_rng(0).choice(list('ghijklmnopqrstuvwxyz'), (count, 9))
    return [''.join(row) for row in letters]


@pytest.mark.parametrize('seed', [0, 1])
@pytest.mark.parametrize(
    'names',
    [
        [f'{word}.jpg' for word in words(1001)],
        [f'photos/IMG_{number:04}.jpg' for number in range(1, 1002)],
        [f'{number:012}.jpg' for number in np.random.default_rng(0).permutation(581_000)[:1001]],
    ],
    ids=['words', 'numbered', 'sparse ids'],
)
def test_more_images_move_no_other(names, seed):
    whole = held(names, seed=seed)
    assert whole.mean() == pytest.approx(0.2, abs=0.04)
    for count in (70, 71, 100, 150, 200, 201, 500, 1000):
        assert held(names[:count], seed=seed).tolist() == whole[:count].tolist()
    assert held(names[1:], seed=seed).tolist() == whole[1:].tolist()
    assert held([f'../data/{name}' for name in names], seed=seed).tolist() == whole.tolist()


@given(
    st.lists(st.text('ab/_012', min_size=1, max_size=6), min_size=2, unique=True),
    st.floats(0.01, 0.99),
    st.integers(0, 9),
)
def test_a_split_ignores_order_and_leaves_neither_side_empty(names, ratio, seed):
    names = [f'x{name.replace("/", "/x")}.png' for name in names]
    mask = held(names, ratio, seed)
    assert 0 < mask.sum() < len(names)
    assert held(names[::-1], ratio, seed)[::-1].tolist() == mask.tolist()


@pytest.mark.parametrize(
    'patterns',
    [
        ['{name}_jpg.rf.{hash}0.jpg', '{name}_jpg.rf.{hash}1.jpg', '{name}_jpg.rf.{hash}2.jpg'],
        ['train/{name}_PNG.rf.{hash}0.jpg', 'valid/{name}_jpg.rf.{hash}1.jpg'],
        ['{name}.jpg', '{name}.png', '{name} - Copy.jpg', '{name}_flipped.jpg', '{name}_aug_2.jpg'],
    ],
)
def test_copies_stay_together_by_name(patterns):
    pairs = [(w, p.format(name=w, hash=w.encode().hex())) for w in words(70) for p in patterns]
    mask = held([name for _, name in pairs])
    assert straddling([word for word, _ in pairs], mask) == []
    assert mask[:: len(patterns)].tolist() == held([f'{w}.jpg' for w in words(70)]).tolist()


def test_copies_stay_together_by_content_under_any_name(tmp_path):
    names, images = words(90), [photo(i, (320, 240)) for i in range(30)]
    pictures = saved(tmp_path, {f'{n}.png': i for n, i in zip(names, images, strict=False)})
    alone = held(pictures)
    for name, original in zip(names[30:], pictures[:30], strict=False):
        pictures.append(Picture(f'b/{name}.png', shutil.copy(original.path, tmp_path / name)))
    smaller = [cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA) for image in images]
    pictures += saved(tmp_path, {f'{n}x.jpg': i for n, i in zip(names[60:], smaller, strict=True)})
    assert held(pictures).tolist() == alone.tolist() * 3
    assert '60 copies' in group_pictures(pictures).summary
    with pytest.raises(InputError, match='all copies of one picture'):
        held(pictures[::30])


def test_frames_of_a_still_camera_are_no_copies(tmp_path):
    images = {f'{name}.png': photo(0, (320, 240)) for name in words(30)}
    for index, image in enumerate(images.values()):
        image[10, 10 * index] ^= 128
    assert len(set(group_pictures(saved(tmp_path, images)).names)) == 30


@pytest.mark.parametrize(
    'pattern',
    [
        'clips/take{clip}/{frame:04}.png',
        '{word}/images/frame_{frame}.jpg',
        '{word}\\{random}.jpg',
        'video{clip}_frame{frame:03}.jpg',
        '{word}_mp4-{frame:04}_jpg.rf.{hash}.jpg',
        '{hash:.8}-{word}_{frame}.jpg',
    ],
)
@pytest.mark.parametrize('clips', [3, 10])
def test_clips_stay_whole(pattern, clips):
    names, keys = [], []
    for index, random in enumerate(words(60 * clips)):
        clip, frame = divmod(index, 60)
        parts = dict(word=words(clips)[clip], random=random, hash=random.encode().hex())
        names.append(pattern.format(clip=clip, frame=frame, **parts))
        keys.append(clip)
    mask = held(names)
    assert straddling(keys, mask) == [] and 0.09 < mask.mean() < 0.41
    assert f'{60 * clips} images in {clips} ' in group_pictures([*map(Picture, names)]).summary


@pytest.mark.parametrize(
    'name',
    [
        'frame_{:d}.png'.format,
        lambda i: f'{30 * i:06}_cam2.png',
        lambda i: f'{1520530308199447626 + 50_000_000 * i + i % 7}.png',
        lambda i: f'{1305031102.175304 + i / 30:.6f}.png',
    ],
)
def test_one_video_is_split_in_long_runs(tmp_path, name):
    scene = np.hstack([photo(i) for i in range(8)])
    pictures = saved(tmp_path, {name(i): scene[:, 2 * i : 2 * i + 64] for i in range(200)})
    mask = held(pictures)
    assert np.count_nonzero(np.diff(mask)) <= 4 and 0.1 < mask.mean() < 0.3


def test_a_folder_for_each_class_is_no_clip():
    folders = [name for name in ('cat', 'dog', 'bird', 'fish') for _ in range(50)]
    pictures = [
        Picture(f'{folder}/{word}.jpg', classes=frozenset([folder]))
        for folder, word in zip(folders, words(200), strict=True)
    ]
    assert straddling(folders, held(pictures)) == ['cat', 'dog', 'bird', 'fish']


def test_the_users_groups_win():
    pictures = [Picture(f'{i // 10}/{i}.jpg', group=i % 5) for i in range(100)]
    assert straddling([i % 5 for i in range(100)], mask := held(pictures)) == []
    assert mask.sum() == 20


def test_woodscape_at_full_size_keeps_a_moments_four_views_together():
    names = [f'{i:05}_{("FV", "RV", "MVL", "MVR")[i % 4]}.png' for i in range(8234)]
    mask = held(names, 0.05)
    assert mask.sum() == pytest.approx(412, abs=45)
    assert straddling(np.arange(120, 8234) // 40, mask[120:]) == []


def test_split_names():
    names = ['Train', ' valid', 'Validation', 'val2017', 'TEST', 'test-dev', 'trainval', 'contest']
    expected = ['train', 'val', 'val', 'val', 'test', 'test', None, None]
    assert list(map(split_name, names)) == expected


def test_the_legacy_split_gives_what_0_1_0_gave():
    sides = legacy_coco_splits([dict(file_name=f'{i}.png') for i in range(20)], 0.2, 0)
    assert [i for i, side in enumerate(sides) if side == 'val'] == [1, 8, 9, 16]
    names = [f'{i:05}_fv' for i in range(1, 13)]
    assert np.flatnonzero(legacy_woodscape_mask(names, 0.15, 0)).tolist() == [6, 11]
