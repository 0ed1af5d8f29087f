"""A stopped run keeps its work, and `resume` finishes it."""

import json
import shutil
import signal
import tracemalloc

import av
import blobs
import cv2
import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO

from mmcrrs import Detections, Result
from mmcrrs.apis import Frame, InputError, run_prediction
from mmcrrs.inference.video import VideoWriter
from mmcrrs.inference.writers import coco

FRAMES = 12


def scene(number):
    return blobs.paint((160, 96), [(shapely.Point(20 + 10 * number, 48).buffer(12), number % 2)])


@pytest.fixture
def clip(tmp_path):
    video = VideoWriter(tmp_path / 'clip.mp4', 4)
    for number in range(FRAMES):
        video.write(scene(number), number / 4)
    video.close()
    return tmp_path / 'clip.mp4'


@pytest.fixture
def photos(tmp_path):
    (tmp_path / 'in').mkdir()
    for number in range(FRAMES):
        cv2.imwrite(str(tmp_path / 'in' / f'{number:02d}.png'), scene(number))
    return tmp_path / 'in'


def run(source, out, stop=None, after=5, network=None, **options):
    """`stop` is called as the frame after the first few leaves the predictor."""
    seen = []

    def stage(result):
        if stop and len(seen) == after:
            stop()
        seen.append(result)
        return result

    return run_prediction(blobs.inferencer(network), source, out, stages=[stage], **options)


def saved(out):
    return json.loads((out / 'predictions.json').read_text())


def shown_times(out):
    with av.open(str(out / 'predictions.mp4')) as video:
        return [frame.time for frame in video.decode(video=0)]


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ('stop', 'error'), [(ctrl_c, KeyboardInterrupt), (lambda: 1 / 0, ZeroDivisionError)]
)
def test_a_stopped_video_keeps_its_frames_and_goes_on(clip, tmp_path, stop, error):
    run(clip, whole := tmp_path / 'whole')
    with pytest.raises(error):
        run(clip, out := tmp_path / 'out', stop)
    assert saved(out)['info']['complete'] is False
    times = [image['time'] for image in COCO(str(out / 'predictions.json')).imgs.values()]
    assert times == shown_times(out) == [number / 4 for number in range(5)]

    with pytest.raises(InputError, match='--resume'):
        run(clip, out)
    report = run(clip, out, resume=True, network=(network := blobs.BlobNetwork()))
    assert (report.resumed, report.images, sum(network.batches)) == (5, FRAMES, FRAMES - 5)
    assert saved(out) == saved(whole) and saved(out)['info']['complete'] is True
    assert shown_times(out) == shown_times(whole)


@pytest.mark.parametrize('torn', ['predictions.jsonl', 'predictions.mp4'])
@pytest.mark.parametrize('share', [0.02, 0.8])
def test_files_that_a_kill_has_torn_go_on(clip, tmp_path, torn, share):
    run(clip, whole := tmp_path / 'whole')
    out = shutil.copytree(whole, tmp_path / 'out')
    content = (out / torn).read_bytes()
    start = content.index(b'\n') + 1 if torn.endswith('l') else 0  # The log appears with its head.
    (out / torn).write_bytes(content[: start + int((len(content) - start) * share)])
    (out / 'predictions.json').unlink()
    assert run(clip, out, resume=True).resumed < FRAMES
    assert saved(out) == saved(whole) and shown_times(out) == shown_times(whole)


@pytest.mark.parametrize('damaged', [False, True])
def test_a_lost_video_does_not_cost_the_detections(clip, tmp_path, monkeypatch, damaged):
    run(clip, out := tmp_path / 'out')
    (out / 'predictions.mp4').unlink()
    if damaged:
        monkeypatch.setattr('mmcrrs.inference.out_folder.MAX_KILLED_FRAMES', 5)
        (out / 'predictions.mp4').touch()
    with pytest.raises(InputError, match='it holds 0 of 12 frames'):
        run(clip, out, resume=True)
    assert len(saved(out)['images']) == FRAMES


def test_another_program_can_follow_the_log(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(coco, 'SAVE_SECONDS', 0)
    out, followed = tmp_path / 'out', []

    class Follower:
        def write(self, result):
            if (out / 'predictions.jsonl').exists():
                lines = (out / 'predictions.jsonl').read_text().splitlines()[1:]
                followed.append(([json.loads(line) for line in lines], saved(out)))

        def close(self, complete):
            followed.append(complete)

    run(photos, out, writers=[Follower()])
    assert followed.pop() is True
    for count, (lines, content) in enumerate(followed, 1):
        assert len(lines) == len(content['images']) == count and not content['info']['complete']
        assert [a for line in lines for a in line['annotations']] == content['annotations']
    assert count == FRAMES - 1


def test_a_folder_goes_on_with_its_missing_and_new_images(photos, tmp_path):
    run(photos, whole := tmp_path / 'whole')
    last = shutil.move(photos / '11.png', tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run(photos, out := tmp_path / 'out', ctrl_c)
    assert len(list((out / 'pictures').iterdir())) == len(saved(out)['images']) == 5
    assert run(photos, out, resume=True).images == 11
    assert run(photos, out, resume=True).resumed == 11 and saved(out)['info']['complete']
    shutil.move(last, photos)
    run(photos, out, resume=True)
    assert saved(out) == saved(whole) and len(list((out / 'pictures').iterdir())) == FRAMES


def test_an_unreadable_image_leaves_a_run_incomplete(photos, tmp_path):
    (photos / '03.png').write_bytes(b'')
    assert run(photos, out := tmp_path / 'out').failures and not saved(out)['info']['complete']
    cv2.imwrite(str(photos / '03.png'), scene(3))
    assert run(photos, out, resume=True).images == FRAMES and saved(out)['info']['complete']


def test_only_the_same_work_is_resumed(clip, photos, tmp_path):
    run(photos, out := tmp_path / 'out')
    before = (out / 'predictions.json').read_bytes()
    for source, options, message in [
        (clip, {}, 'another input'),
        (photos, dict(score_thr=0.5), 'score_thr=0.01, and this one has 0.5'),
        (photos, dict(pictures=False), 'pictures'),
        (photos, dict(overwrite=True), 'either'),
    ]:
        with pytest.raises(InputError, match=message):
            run(source, out, resume=True, **options)
    cv2.imwrite(str(photos / '02.png'), scene(5))
    with pytest.raises(InputError, match=r'02\.png has changed'):
        run(photos, out, resume=True)
    assert (out / 'predictions.json').read_bytes() == before


def test_a_run_that_fails_at_once_replaces_nothing(photos, tmp_path):
    run(photos, out := tmp_path / 'out')
    before = {path: path.read_bytes() for path in out.rglob('*.*')}
    with pytest.raises(KeyboardInterrupt):
        run(photos, out, ctrl_c, after=0, overwrite=True)
    assert {path: path.read_bytes() for path in out.rglob('*.*')} == before


def test_a_writer_that_fails_ends_the_run_and_the_files_still_agree(clip, tmp_path):
    class Full:
        def write(self, result):
            if result.frame.index == FRAMES - 1:
                raise OSError('no space left')

        def close(self, complete):
            self.complete = complete

    with pytest.raises(OSError, match='no space'):
        run(clip, out := tmp_path / 'out', writers=[full := Full()])
    assert len(saved(out)['images']) == len(shown_times(out)) == FRAMES - 1
    assert saved(out)['info']['complete'] is full.complete is False


def test_two_runs_cannot_share_a_folder(photos, tmp_path):
    with pytest.raises(InputError, match='another process is writing'):
        run(photos, out := tmp_path / 'out', lambda: run(photos, out, resume=True))


def test_the_log_gives_back_what_was_written_and_holds_nothing_in_memory(tmp_path):
    rings = np.array([[[0, 0], [9, 0], [9, 9.5]], [[1, 1], [5, 1], [5, 5]]], np.float32)
    contacts = np.array([[1.5, -2], [np.nan] * 2], np.float32)
    found = Detections(
        rings, np.float32([0.9, 0.3]), np.array([1, 0]), None, contacts, np.array([7, -1]), 'üx'
    )
    frame = Frame(None, (9, 8), 0.5, 3, record=dict(file_name='ü,"annotations":[' * 12))
    writer, held = coco.CocoWriter(tmp_path, found.classes, {}), []
    tracemalloc.start()
    for count in (100, 500):
        for number in range(count):
            writer.write(Result(frame, found[: 2 * (number % 2)]))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    writer.close(True)
    assert held[1] - held[0] < 40_000  # The names alone would take 100,000 bytes as text.
    assert len(COCO(str(tmp_path / 'predictions.json')).imgs) == 600
    empty, full = coco.PredictionLog(tmp_path).results(2)
    assert not len(empty.detections) and vars(full.frame) == vars(frame)
    np.testing.assert_equal(full.detections.columns(), found.columns())
