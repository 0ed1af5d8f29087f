import pkgutil

from mmcrrs.compat.mmcv_ops import has_compiled_ops
from mmcrrs.compat.new_python import provide_find_loader


def test_mmengine_finds_compiled_operators_on_a_python_without_find_loader(monkeypatch):
    from mmengine.utils.dl_utils import mmcv_full_available

    monkeypatch.delattr(pkgutil, 'find_loader')
    provide_find_loader()
    assert mmcv_full_available() == has_compiled_ops()
