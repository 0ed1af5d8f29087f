"""A `pickle_module` for `torch.load` that builds tensors and plain data, and nothing else.

`weights_only=True` cannot do this job: it refuses MMEngine's own checkpoints, which pickle
`HistoryBuffer`, `getattr` and NumPy values, and torch 2.1 has no way to extend it. Here each of
those names maps to a stand-in that only holds data, and any name not listed is refused.
"""

import collections
import pickle
from typing import IO, Any

import numpy as np
import torch


class _Dtype:
    """NumPy's own unpickling would accept object types, whose bytes are pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code


def _values(dtype: _Dtype, data: bytes) -> np.ndarray:
    if np.dtype(dtype.code).kind not in 'biufU':
        raise pickle.UnpicklingError(f'it holds NumPy data of type {dtype.code}, which is refused')
    return np.frombuffer(data, dtype.code)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return _values(dtype, data).item()


class _Array(list):
    """An array, as nested lists."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        values = _values(dtype, data).reshape(shape, order='F' if fortran else 'C')
        self.extend(np.atleast_1d(values).tolist() if values.size else [])


class _Dropped:
    """A log history, or one of its methods. Nothing needs them."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _latin1(text: str, _encoding: str) -> bytes:
    return text.encode('latin1')


_ALLOWED: dict[str, Any] = {
    'collections.OrderedDict': collections.OrderedDict,
    'collections.Counter': collections.Counter,
    'mmengine.config.config.ConfigDict': collections.OrderedDict,
    'torch._utils._rebuild_tensor_v2': torch._utils._rebuild_tensor_v2,
    'torch._utils._rebuild_parameter': torch._utils._rebuild_parameter,
    'torch.Size': torch.Size,
    '_codecs.encode': _latin1,
    'numpy.dtype': _Dtype,
    'numpy.ndarray': _Array,
    'mmengine.logging.history_buffer.HistoryBuffer': _Dropped,
    **{f'numpy.{core}.multiarray.scalar': _scalar for core in ('core', '_core')},
    **{f'numpy.{core}.multiarray._reconstruct': _Array for core in ('core', '_core')},
    **{f'{module}.getattr': _Dropped for module in ('builtins', '__builtin__')},
    **{f'{module}.set': set for module in ('builtins', '__builtin__')},
    **{f'{module}.bytes': lambda: b'' for module in ('builtins', '__builtin__')},
}


class Unpickler(pickle.Unpickler):
    """Resolves only the names above."""

    def find_class(self, module: str, name: str) -> Any:
        if (target := _ALLOWED.get(f'{module}.{name}')) is None:
            raise pickle.UnpicklingError(
                f'it refers to {module}.{name}, which could run code, so it is refused'
            )
        return target


def load(file: IO[bytes], **kwargs: Any) -> Any:
    """`pickle.load`, restricted. torch reads the header of its older format with this."""
    return Unpickler(file, **kwargs).load()
