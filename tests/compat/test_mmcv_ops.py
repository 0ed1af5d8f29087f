import subprocess
import sys

import mmcv.ops
import pytest
import shapely
import torch
from support import shapely_iou

from mmcrrs.compat import mmcv_ops

COMPILED = hasattr(sys.modules['mmcv._ext'], '__file__')


def random_boxes(count):
    corners = torch.rand(count, 2) * 100
    return torch.cat([corners, corners + 10 + torch.rand(count, 2) * 40], 1), torch.rand(count)


def test_mmcvs_nms_works_on_either_stack():
    boxes, scores = random_boxes(200)
    shapes, expected = shapely.box(*boxes.numpy().T), []
    for index in scores.argsort(descending=True).tolist():
        if not (shapely_iou(shapes[index], shapes[expected]) > 0.3).any():
            expected.append(index)
    assert mmcv.ops.nms(boxes, scores, 0.3)[1].tolist() == expected


@pytest.mark.skipif(not COMPILED, reason='needs a compiled mmcv')
@pytest.mark.parametrize('offset', [0, 1])
def test_the_stand_in_equals_the_compiled_nms(offset):
    boxes, scores = random_boxes(1000)
    assert torch.equal(
        mmcv_ops.box_nms(boxes, scores, 0.5, offset), mmcv.ops.nms(boxes, scores, 0.5, offset)[1]
    )


@pytest.mark.skipif(COMPILED, reason='needs mmcv-lite')
def test_another_compiled_operator_says_how_to_get_it():
    with pytest.raises(
        NotImplementedError, match=r"'roi_align_forward' is compiled.*install mmcv 2\.1"
    ):
        mmcv.ops.roi_align(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)


def test_without_mmcv_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setattr(mmcv_ops, 'find_spec', lambda name: None)
    with pytest.raises(ImportError, match='pip install mmcv-lite'):
        mmcv_ops.provide_ops()


@pytest.mark.modern
def test_the_import_leaves_out_slow_libraries_and_does_not_block_them():
    code = "import sys, mmcrrs; assert 'transformers' not in sys.modules; import transformers"
    subprocess.run([sys.executable, '-c', code], check=True)


@pytest.mark.modern
def test_what_the_import_puts_off_still_works():
    code = """
import builtins, sys
stock, seen = builtins.__import__, []
class AnotherLibrary:  # One that is imported along the way meets no stand-in.
    def find_spec(name, path, target=None):
        if name == 'mmdet.models.task_modules.coders':
            from scipy.sparse import csr_matrix
            seen.append((builtins.__import__ is stock, isinstance(csr_matrix, type)))
sys.meta_path.insert(0, AnotherLibrary)
import mmcrrs, mmdet.registry, mmengine.registry
assert seen == [(True, True)] and 'Deferring' not in repr(sys.meta_path), (seen, sys.meta_path)
assert not {'torch.distributed.fsdp', 'scipy.optimize', 'matplotlib.pyplot'} & set(sys.modules)
from mmdet.models.task_modules.assigners.hungarian_assigner import linear_sum_assignment
assert linear_sum_assignment([[2, 1], [1, 2]])[1].tolist() == [1, 0]
assert isinstance(mmdet.registry.OPTIMIZERS.get('ZeroRedundancyOptimizer'), type)
assert isinstance(mmengine.registry.MODEL_WRAPPERS.get('MMFullyShardedDataParallel'), type)
"""
    subprocess.run([sys.executable, '-c', code], check=True)
