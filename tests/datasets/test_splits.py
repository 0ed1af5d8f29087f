"""What stays together in a seeded split, and that nothing changes sides."""

import json
from collections import defaultdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import photo

from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.datasets.coco_file import CocoFile
from mmcrrs.datasets.splits import split_name
from mmcrrs.errors import InputError

SIZE = (96, 72)


def words(count, seed=0):
    letters = np.random.default_rng(seed).choice(list('ghijklmnopqrstuvwxyz'), (count, 9))
    return [''.join(row) for row in letters]


def split(folder, images, ratio=0.2, seed=0, **keys):
    """The side of each image in a COCO file. An image that is None has no file."""
    for name, image in images.items():
        if image is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name), image)
    entries = [
        dict(id=index, file_name=name, **{key: values[index] for key, values in keys.items()})
        for index, name in enumerate(images)
    ]
    file = CocoFile(folder / 'a.json', dict(images=entries, annotations=[], categories=[]))
    return file.split([folder / name for name in images], ratio, seed).sides


def straddling(keys, sides):
    found = defaultdict(set)
    for key, side in zip(keys, sides, strict=True):
        found[key].add(side)
    return [key for key, own in found.items() if {'train', 'val'} <= own]


def share(sides):
    return sides.count('val') / len(sides)


def still_clip(seed, count, top=25):
    """Someone crosses a fixed camera's view."""
    frames = [photo(seed, SIZE) for _ in range(count)]
    for index, frame in enumerate(frames):
        x = 8 + 70 * index // count
        cv2.rectangle(frame, (x, top), (x + 8, top + 20), (index % 5,) * 3, -1)
    return frames


def moving_clip(seed, count):
    """Its first and last frames have nothing in common."""
    scene = np.hstack([photo((seed, part), SIZE) for part in range(2 + count // 40)])
    return [scene[:, 2 * index : 2 * index + SIZE[0]] for index in range(count)]


def fisheye(image):
    """With the rim and the bonnet that all frames of one car share."""
    seen = cv2.circle(np.zeros_like(image), (48, 36), 38, (1, 1, 1), -1) * image
    return cv2.ellipse(seen, (48, 76), (30, 16), 0, 0, 360, (230, 230, 230), -1)


def fisheye_clip(seed, count):
    return [fisheye(frame) for frame in still_clip(seed, count)]


@pytest.mark.parametrize('make', [still_clip, moving_clip, fisheye_clip])
@pytest.mark.parametrize(
    'pattern',
    [
        '2026-03-01_12-{minute:02}-{second:02}.jpg',
        'vlcsnap-2026-03-01-12h{minute:02}m{second:02}s{index:03}.png',
        '{frame:04}_video{clip}.jpg',
        '{random}.jpg',
    ],
)
def test_clips_stay_whole_whatever_their_names(tmp_path, pattern, make):
    frames, images = [frame for clip in range(6) for frame in make(clip, 15)], {}
    for index, (frame, random) in enumerate(zip(frames, words(90), strict=True)):
        parts = dict(minute=index // 12, second=index % 12 * 5, index=index, random=random)
        images[pattern.format(clip=index // 15, frame=index % 15, **parts)] = frame
    sides = split(tmp_path, images)
    assert straddling(np.arange(90) // 15, sides) == [] and sides.count('val') in (15, 30)


def test_dark_and_blank_frames_stay_in_their_clip(tmp_path):
    frames = [frame for clip in range(6) for frame in still_clip(clip, 10)]
    for index in range(4, 60, 10):
        frames[index], frames[index + 3] = np.full_like(frames[0], index), frames[index + 3] // 12
    sides = split(tmp_path, {f'{index * 977}.png': frame for index, frame in enumerate(frames)})
    assert straddling(np.arange(60) // 10, sides) == []


COPIES = {
    'brighter': lambda image: cv2.convertScaleAbs(image, alpha=1.3, beta=10),
    'mirrored': lambda image: image[:, ::-1] // 2,
    'smaller': lambda image: cv2.resize(image, (40, 40), interpolation=cv2.INTER_AREA),
    'grey': lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    'upside down': lambda image: image[::-1],
    'on its side': np.rot90,
}


@pytest.mark.parametrize(
    ('change', 'pattern'),
    [
        ('brighter', 'aug_{copy}_IMG_{number}.jpg'),
        ('brighter', 'aug{copy}/IMG_{number}.jpg'),
        *((change, 'copy_{random}.jpg') for change in COPIES),
    ],
)
def test_copies_follow_their_originals_under_any_name(tmp_path, change, pattern):
    images = {f'IMG_{1000 + index}.png': photo(index, SIZE) for index in range(30)}
    alone = split(tmp_path, images)
    for index, (image, random) in enumerate(zip([*images.values()] * 2, words(60), strict=True)):
        name = pattern.format(copy=1 + index // 30, number=1000 + index % 30, random=random)
        images[name] = cv2.add(np.copy(COPIES[change](image), 'C'), (index // 30 * 9,) * 4)
    assert split(tmp_path, images) == alone * 3


@pytest.mark.parametrize(
    'patterns',
    [
        ['{name}_jpg.rf.{hash}0.jpg', '{name}_jpg.rf.{hash}1.jpg', '{name}_jpg.rf.{hash}2.jpg'],
        ['train/{name}_PNG.rf.{hash}0.jpg', 'valid/{name}_jpg.rf.{hash}1.jpg'],
        ['{name}.jpg', '{name}.png', '{name} - Copy.jpg', '{name}_rot15.jpg', '{name}_crop_2.jpg'],
    ],
)
def test_copies_that_look_different_are_known_by_name(tmp_path, patterns):
    names = [p.format(name=w, hash=w.encode().hex()) for w in words(70) for p in patterns]
    alone = split(tmp_path, dict.fromkeys(f'{word}.jpg' for word in words(70)))
    assert split(tmp_path, dict.fromkeys(names)) == np.repeat(alone, len(patterns)).tolist()


@pytest.mark.parametrize(
    'second', [still_clip(1, 12), still_clip(0, 13, top=40)[::-1]], ids=['other', 'same']
)
def test_two_clips_in_two_folders_get_a_side_each(tmp_path, second):
    clips = dict(
        monday=still_clip(0, 30), tuesday=[cv2.add(frame, (1, 1, 1, 0)) for frame in second]
    )
    images = {f'{day}/{i}.png': frame for day in clips for i, frame in enumerate(clips[day])}
    for seed in range(3):
        assert split(tmp_path, images, seed=seed) == ['train'] * 30 + ['val'] * len(second)


@pytest.mark.parametrize('make', [still_clip, moving_clip, fisheye_clip])
def test_a_lone_clip_is_cut_once_with_a_gap(tmp_path, make):
    images = {f'frame_{30 * index}.png': frame for index, frame in enumerate(make(0, 60))}
    expected = ['train'] * 45 + ['unused'] * 3 + ['val'] * 12
    assert split(tmp_path, images) == expected
    images |= {f'aug_1_{name}': COPIES['brighter'](frame) for name, frame in images.items()}
    assert split(tmp_path, images) == expected * 2


@pytest.mark.parametrize(
    ('name', 'change'),
    [
        ('small/img{:03}.png', lambda frame: cv2.resize(frame, (80, 60))),
        ('turned{:03}.png', np.fliplr),
        ('f1{:02}.png', COPIES['brighter']),
    ],
)
def test_a_lone_clips_copies_stay_with_their_frames_under_any_names(tmp_path, name, change):
    frames = still_clip(0, 60)
    images = {f'f{index:03}.png': frame for index, frame in enumerate(frames)}
    images |= {name.format(index): change(frame) for index, frame in enumerate(frames)}
    sides = split(tmp_path, images)
    assert not straddling([*range(60)] * 2, sides) and share(sides) == pytest.approx(0.2, abs=0.05)


def test_plain_bars_neither_join_photos_nor_hide_copies(tmp_path):
    def padded(image, level):
        return cv2.copyMakeBorder(image, 24, 24, 0, 0, cv2.BORDER_CONSTANT, value=(level,) * 3)

    photos = [photo(number, SIZE) for number in range(60)]
    images = [*(padded(own, 255) for own in photos), *(padded(own, 0) for own in photos), *photos]
    sides = split(tmp_path, {f'{w}.png': own for w, own in zip(words(180), images, strict=True)})
    assert not straddling([*range(60)] * 3, sides) and share(sides) == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize('make', [still_clip, moving_clip])
def test_a_lone_clip_with_random_names_gives_one_stretch(tmp_path, make):
    sides = split(tmp_path, {f'{w}.png': f for w, f in zip(words(60), make(0, 60), strict=True)})
    held = np.flatnonzero(np.array(sides) == 'val')
    assert len(held) == 12 and np.ptp(held) == 11 and sides.count('unused') == 3


@pytest.mark.parametrize('style', [np.copy, fisheye])
def test_photos_split_near_the_ratio_and_more_of_them_move_none(tmp_path, style):
    even = {f'IMG_{n:04}.jpg': style(photo(n, SIZE)) for n in range(0, 400, 2)}
    odd = {f'IMG_{n:04}.jpg': style(photo(n, SIZE)) for n in range(1, 200, 2)}
    before, after = split(tmp_path, even), split(tmp_path, even | odd)
    assert after[:200] == before and set(after) == {'train', 'val'}
    assert (share(before), share(after)) == pytest.approx((0.2, 0.2), abs=0.02)


@pytest.mark.parametrize(
    'names',
    [
        [f'{word}.jpg' for word in words(1001)],
        [f'photos/IMG_{10 * number:05}.jpg' for number in range(1, 1002)],
        [f'{number:012}.jpg' for number in np.random.default_rng(0).permutation(581_000)[:1001]],
    ],
    ids=['words', 'numbered', 'sparse ids'],
)
def test_neither_other_images_nor_another_folder_move_an_image(tmp_path, names):
    whole = split(tmp_path, dict.fromkeys(names))
    assert share(whole) == pytest.approx(0.2, abs=0.04)
    assert split(tmp_path, dict.fromkeys(names), seed=1) != whole
    for count in (70, 71, 200):
        assert split(tmp_path, dict.fromkeys(names[:count])) == whole[:count]
    assert split(tmp_path, dict.fromkeys(f'../data/{name}' for name in names)) == whole


@given(
    st.lists(st.text('ab/012', min_size=1, max_size=6), min_size=2, unique=True),
    st.floats(0.01, 0.99),
    st.integers(0, 9),
)
def test_a_split_ignores_order_and_leaves_neither_side_empty(tmp_path, names, ratio, seed):
    names = [f'x{name.replace("/", "/x")}.png' for name in names]
    sides = split(tmp_path, dict.fromkeys(names), ratio, seed)
    assert set(sides) == {'train', 'val'}
    assert split(tmp_path, dict.fromkeys(names[::-1]), ratio, seed)[::-1] == sides


def test_copies_of_one_picture_cannot_be_split(tmp_path):
    with pytest.raises(InputError, match='all copies of one picture'):
        split(tmp_path, {'a.png': photo(0), 'b.bmp': photo(0)})


def test_the_users_groups_and_test_images_win(tmp_path):
    images = {f'{index}.png': frame for index, frame in enumerate(still_clip(0, 52))}
    groups = [index % 5 for index in range(52)]
    sides = split(tmp_path, images, group=groups, split=[None] * 50 + ['test'] * 2)
    assert straddling(groups, sides) == [] and sides.count('val') in (10, 20)
    assert sides[50:] == ['test'] * 2 and 'unused' not in sides
    with pytest.raises(InputError, match='all in one `group`'):
        split(tmp_path, images, group=['one'] * 52)


def woodscape_val(root, frames):
    for folder in ('rgb_images', 'instance_annotations'):
        (root / folder).mkdir()
    for name, image in frames.items():
        cv2.imwrite(str(root / f'rgb_images/{name}.png'), image)
        content = {f'{name}.json': dict(image_width=SIZE[0], image_height=SIZE[1], annotation=[])}
        (root / f'instance_annotations/{name}.json').write_text(json.dumps(content))
    val = WoodScapeDataset(data_root=str(root), split='val', val_ratio=0.2, test_mode=True)
    held = {val.get_data_info(index)['file_name'] for index in range(len(val))}
    return ['val' if f'{name}.png' in held else 'train' for name in frames]


def test_woodscape_keeps_a_moments_four_views_together(tmp_path):
    numbers, cameras = np.arange(16, 120), ('FV', 'RV', 'MVL', 'MVR')
    frames = {f'{n:05}_{cameras[n % 4]}': fisheye(photo(n, SIZE)) for n in numbers}
    sides = woodscape_val(tmp_path, frames)
    assert straddling(numbers // 4, sides) == [] and share(sides) == pytest.approx(0.2, abs=0.05)


def test_clips_in_woodscapes_layout_stay_whole(tmp_path):
    frames = [frame for clip in range(5) for frame in fisheye_clip(clip, 12)]
    sides = woodscape_val(
        tmp_path, {f'{i % 12:04}_video{i // 12}': f for i, f in enumerate(frames)}
    )
    assert straddling(np.arange(60) // 12, sides) == []


def test_split_names():
    names = ['Train', ' valid', 'Validation', 'val2017', 'TEST', 'test-dev', 'trainval', 'contest']
    expected = ['train', 'val', 'val', 'val', 'test', 'test', None, None]
    assert list(map(split_name, names)) == expected
