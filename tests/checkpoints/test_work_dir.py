"""No run replaces what another run, or the user, wrote."""

import errno
import shutil

import pytest
from PIL import PngImagePlugin
from support import TINY, tiny_config

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_test, run_training
from mmcrrs.checkpoints.work_dir import claim_folder, find_checkpoint, resume_point
from mmcrrs.errors import InputError


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def touch(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch()


def test_a_fine_tune_in_the_same_folder_leaves_the_first_run_whole(trained, scenes, tmp_path):
    work = shutil.copytree(trained[1].parent, tmp_path / 'work')
    before, options = contents(work), {'load_from': str(work / 'epoch_2.pth')}
    for _ in ('starts afresh', 'finds its own last save'):
        run_training(tiny_config(scenes, work, options=options, max_epochs=3), resume=True)
    assert contents(work) == before and not (work / 'run_3').exists()
    assert find_checkpoint(work) == work / 'run_2' / 'epoch_3.pth'
    assert {'demo.py', 'metrics.json'} <= {path.name for path in (work / 'run_2').iterdir()}
    assert len(PolygonInferencer(work, 'cpu').settings.classes) == 8


def test_the_users_config_in_the_work_directory_is_untouched(trained, tmp_path):
    mine = tmp_path / 'mine.py'
    mine.write_text(text := f'_base_ = {str(trained[0])!r}  # Mine.\n')
    run_training(load_config(mine, TINY, work_dir=tmp_path, max_epochs=1))
    run_test(load_config(mine, work_dir=tmp_path), tmp_path)
    assert mine.read_text() == text
    assert load_config(tmp_path / 'mine_2.py').train_cfg.max_epochs == 1


def test_only_a_resume_from_its_last_save_goes_on_in_a_runs_folder(tmp_path):
    touch(tmp_path, 'epoch_1.pth', 'epoch_2.pth', 'pretrained.pth')
    (tmp_path / 'last_checkpoint').write_text('/moved/away/epoch_2.pth')
    for resumed, expected in [('epoch_2.pth', ''), ('epoch_1.pth', 'run_2'), (None, 'run_2')]:
        with claim_folder(tmp_path, resumed and tmp_path / resumed) as folder:
            assert folder == tmp_path / expected
    # A run that saved nothing hides no other.
    assert resume_point(tmp_path, None) == tmp_path / 'epoch_2.pth'


def test_two_runs_at_once_get_a_folder_each_and_cannot_both_resume(tmp_path):
    touch(tmp_path, 'pretrained.pth')
    with claim_folder(tmp_path, None) as first, claim_folder(tmp_path, None) as second:
        assert (first, second) == (tmp_path, tmp_path / 'run_2')
        touch(first, 'epoch_1.pth')
        with pytest.raises(InputError, match='still training'):
            claim_folder(tmp_path, first / 'epoch_1.pth').__enter__()


def test_a_work_directory_stands_for_its_latest_runs_checkpoints(tmp_path):
    with pytest.raises(InputError, match='no checkpoint'):
        find_checkpoint(tmp_path, best=True)
    touch(tmp_path / 'run_2', 'epoch_9.pth')
    assert find_checkpoint(tmp_path, best=True) == tmp_path / 'run_2/epoch_9.pth'
    best = 'best_polygon_mAP_epoch_3.pth'
    touch(tmp_path / 'run_10', 'epoch_5.pth', best, 'best_polygon_mAP_50_epoch_4.pth')
    assert find_checkpoint(tmp_path, best=True) == tmp_path / 'run_10' / best
    assert find_checkpoint(tmp_path) == tmp_path / 'run_10/epoch_5.pth'


def test_show_dir_replaces_only_its_own_pictures_and_leaves_no_half_one(
    trained, scenes, tmp_path, monkeypatch
):
    def show(**options):
        cfg = load_config(trained[0], dict(options, score_trained=True), work_dir=tmp_path)
        run_test(cfg, trained[1], show_dir=shown)

    shown = shutil.copytree(scenes / 'rgb_images', tmp_path / 'shown')
    mine = contents(shown)
    show(**{'test_dataloader.dataset.split': 'train'})
    show()
    drawn = contents(shown)
    assert drawn.items() > mine.items() and len(drawn) == 12 + 2

    def full_disk(file, *args):
        file.write(b'half a picture')
        raise OSError(errno.ENOSPC, 'No space left on device')

    monkeypatch.setattr(PngImagePlugin, 'putchunk', full_disk)
    with pytest.raises(InputError, match=r'\.png: No space left'):
        show()
    assert contents(shown) == drawn
