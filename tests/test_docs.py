"""The code, the numbers and the links in the docs."""

import importlib
import re
import runpy
import shutil
import sys

import pytest
import torch
from answers import give_answers
from mmdet.registry import MODELS
from support import CONFIGS, ROOT, tiny_config

from mmcrrs.apis import run_training
from mmcrrs.experiments.dwa_plots import read_history
from mmcrrs.experiments.recipes import Recipe
from mmcrrs.models import losses


def page(name):
    return (ROOT / 'docs' / name).read_text(encoding='utf-8')


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A copy of configs/ with the files that docs/losses.md says to save."""
    text = page('losses.md')
    files = re.findall(r'Save this as `(.+?)`:\n\n```python\n(.+?)```', text, re.DOTALL)
    assert len(files) == text.count('```python')
    shutil.copytree(CONFIGS, tmp_path / 'configs')
    for name, code in files:
        (tmp_path / name).write_text(code, encoding='utf-8')
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / 'configs' / 'ablations'
    sys.modules.pop('tip_loss', None)
    MODELS.module_dict.pop('TipDistanceLoss', None)


def test_a_loss_is_swapped_in_three_lines(saved, scenes, tmp_path, monkeypatch):
    assert len((saved / 'my_swap.py').read_text().splitlines()) == 3
    cfg = tiny_config(scenes, tmp_path / 'run', saved / 'my_swap.py')
    rectangles = MODELS.build(cfg.model).bbox_head.loss_reg.losses[0]
    assert (rectangles.mode, rectangles.theta) == ('siou', 3)
    give_answers(monkeypatch)
    assert run_training(cfg)['polygon/mAP'] == pytest.approx(1)


def test_a_loss_is_added_in_one_class(saved, scenes, tmp_path):
    run_training(tiny_config(scenes, tmp_path / 'run', saved / 'my_tips.py', max_epochs=2))
    weights = {k: v for k, v in read_history(tmp_path / 'run')[2].items() if 'weight/tip' in k}
    assert list(weights) == [f'dwa/weight/tip_{ray}' for ray in range(24)]
    assert len(set(weights.values())) > 1

    target = torch.tensor([[0.0, 0.0] + [10.0] * 24])
    pred = target.clone().requires_grad_()
    loss = MODELS.build(dict(type='TipDistanceLoss'))
    loss(pred, target).backward()
    assert pred.grad.isfinite().all()
    shifted = target + torch.tensor([6.0, 8.0] + [0.0] * 24)
    assert loss(shifted, target).item() == pytest.approx(torch.tensor(2).log().item())

    moved = Recipe('demo.py').settings(saved / 'my_tips.py')
    assert moved['model']['bbox_head']['loss_reg'][0]['type'] == 'TipDistanceLoss'
    assert moved['model']['bbox_head']['in_channels'] != 128


def test_the_worked_losses_are_what_the_code_gives():
    rows = re.findall(r'^\| `(\w+\(.*\))` \| (\d+) \| (.+) \| (.+) \|$', page('method.md'), re.M)
    pred, target = torch.tensor([[[110, 105] + [40] * 24], [[100, 100] + [50] * 24]]).double()
    assert len(rows) == 6
    for call, count, first, mean in rows:
        terms = eval(call, vars(losses)).terms(pred, target)[0]
        stated = [float(value) for value in first.split(',')]
        assert len(terms) == int(count)
        assert terms[: len(stated)].tolist() == pytest.approx(stated, abs=1e-5)
        assert terms.mean().item() == pytest.approx(float(mean), abs=1e-5)


def test_the_map_of_the_papers_names_code_that_exists():
    places = re.findall(r'`([\w/]+)\.py`: `(\w+)`', page('method.md'))
    assert len(places) > 15
    for module, name in places:
        assert hasattr(importlib.import_module(f'mmcrrs.{module.replace("/", ".")}'), name)


@pytest.mark.modern
def test_the_api_page_is_current():
    assert runpy.run_path(ROOT / 'docs/write_api.py')['page']() == page('api.md')


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob('*.md'), *ROOT.glob('docs/*.md'), *CONFIGS.rglob('*.md')]
    for source in pages:
        for name, anchor in re.findall(
            r'\]\((?!http)([^)#]*)#?([^)]*)\)', source.read_text('utf-8')
        ):
            target = source.parent / name if name else source
            assert target.exists(), f'{source}: {name}'
            if anchor:
                titles = re.findall(r'^#+ (.+)', target.read_text('utf-8'), re.M)
                anchors = [re.sub(r'[^\w -]', '', t.lower()).replace(' ', '-') for t in titles]
                assert anchor in anchors, f'{source}: {name}#{anchor}'
