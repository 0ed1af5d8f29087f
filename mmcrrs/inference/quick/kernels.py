"""Matrix products and attention in float32, for x86 CPUs.

Video gives them a few dozen rows at a time. The libraries that torch calls then spend a third of
their time on rearranging the weights, or on compiling code for each new number of rows. Here the
right-hand matrix is stored once as panels (columns / `COLUMNS`, depth, `COLUMNS`).

All compiled code is in this one file, as Numba's cache does not notice a change to another.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

_FEATURES = binding.get_host_cpu_features()
SUITS_CPU = bool(_FEATURES.get('avx2') and _FEATURES.get('fma'))
_LANES = 16 if _FEATURES.get('avx512f') else 8
# A tile's sums fill 12 vector registers. Depths are multiples of `UNROLL`.
ROWS, COLUMNS, UNROLL = 6, 2 * _LANES, 4
# So much of a panel stays in the first cache, and so many rows and queries in the second.
_DEPTH, _BLOCK, _QUERIES = 6144 // COLUMNS, 24 * ROWS, 8 * ROWS
ACTIVATIONS = ('none', 'gelu', 'swish')
_OPTIONS: dict[str, Any] = dict(error_model='numpy', fastmath=True)
_compiled = register_jitable(**_OPTIONS)
_in_llvm: Any = intrinsic
_F: Any = np.float32


def _job(fields: str) -> np.dtype:
    """Sizes and addresses. Threads take a job's tasks one by one, and count them in `taken`."""
    return np.dtype([(name, np.int64) for name in ('taken', 'threads', *fields.split())])


PRODUCT = _job('x channels starts offsets taps panels bias out rows depth columns activation')
ATTENTION = _job('queries stride keys values out rows heads width tokens')


@_in_llvm
def _tile(_: Any, *arguments: Any) -> Any:
    """out (ROWS, COLUMNS) = start + left (ROWS, depth) @ panel (depth, COLUMNS).

    Takes the address and the row stride in bytes of `out`, `start` and `left`, then the panel's
    address, the depth, and an address from which to prefetch 8 bytes for each step. Written as
    loops in Numba, the sums would not stay in registers.
    """

    def write(_context: Any, code: Any, _signature: Any, packed: Any) -> None:
        *matrices, panel, depth, ahead = cgutils.unpack_tuple(code, packed[0])
        out, start, left = matrices[:2], matrices[2:4], matrices[4:]
        scalar, byte, int32, int64 = ir.FloatType(), *map(ir.IntType, (8, 32, 64))
        vector = ir.VectorType(scalar, _LANES)

        def at(kind: Any, address: Any, *steps: tuple[Any, int]) -> Any:
            for count, size in steps:
                address = code.add(address, code.mul(count, int64(size)))
            return code.inttoptr(address, kind.as_pointer())

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return code.call(cgutils.get_or_insert_function(code.module, kind, name), values)

        def cell(matrix: Any, row: int, half: int) -> Any:
            return at(vector, matrix[0], (matrix[1], row), (int64(half), 4 * _LANES))

        sums = {
            place: cgutils.alloca_once_value(code, code.load(cell(start, *place), align=4))
            for place in np.ndindex(ROWS, 2)
        }
        with cgutils.for_range(code, code.udiv(depth, int64(UNROLL))) as loop:
            wanted = at(byte, ahead, (loop.index, 8 * UNROLL))
            call('llvm.prefetch.p0', ir.VoidType(), wanted, int32(0), int32(2), int32(1))
            for offset in range(UNROLL):
                step = code.add(code.mul(loop.index, int64(UNROLL)), int64(offset))
                line = code.add(panel, code.mul(step, int64(4 * COLUMNS))), int64(0)
                weights = [code.load(cell(line, 0, half), align=4) for half in range(2)]
                for (row, half), total in sums.items():
                    one = code.load(at(scalar, left[0], (left[1], row), (step, 4)))
                    one = code.insert_element(vector(None), one, int32(0))
                    spread = code.shuffle_vector(one, one, ir.VectorType(int32, _LANES)(None))
                    terms = spread, weights[half], code.load(total)
                    code.store(call(f'llvm.fma.v{_LANES}f32', vector, *terms), total)
        for place, total in sums.items():
            code.store(code.load(total), cell(out, *place), align=4)

    return types.void(types.StarArgTuple([types.int64] * 9)), write


@_in_llvm
def _pointer(_: Any, address: Any) -> Any:
    def write(_context: Any, code: Any, _signature: Any, values: Any) -> Any:
        return code.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), write


@_in_llvm
def _take(_: Any, job: Any) -> Any:
    """The number of a job's next task, which no other thread gets."""

    def write(_context: Any, code: Any, _signature: Any, values: Any) -> Any:
        int64 = ir.IntType(64)
        return code.atomic_rmw(
            'add', code.bitcast(values[0], int64.as_pointer()), int64(1), 'monotonic'
        )

    return types.int64(types.voidptr), write


@_compiled
def _floats(address: int, shape: Any) -> np.ndarray:
    return carray(_pointer(address), shape, _F)


@_compiled
def rounded_up(count: int, step: int) -> int:
    """The next multiple of `step`."""
    return -(-count // step) * step


@_compiled
def _copy(source: int, target: int, count: int) -> None:
    """Between addresses. Slices would count their references, and check for overlap."""
    old, new = _floats(source, count), _floats(target, count)
    for i in range(count):
        new[i] = old[i]


@_compiled
def _exp(x: Any) -> Any:
    """Within 3e-7 of the value from -60 to 60, and level outside. Unlike libm's, it vectorises."""
    power = min(max(x, _F(-60)), _F(60)) * _F(math.log2(math.e))
    whole = np.floor(power + _F(0.5))
    rest, series = (power - whole) * _F(math.log(2)), _F(1 / 720)
    for factor in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + _F(factor)
    return series * np.int32((np.int32(whole) + 127) << 23).view(_F)


@_compiled
def _activate(values: np.ndarray, activation: int) -> None:
    if activation == 1:  # With formula 7.1.26 of Abramowitz and Stegun for erf, within 2e-7.
        for i in range(len(values)):
            x = values[i]
            t, tail = _F(1) / (_F(1) + _F(0.3275911 / math.sqrt(2)) * abs(x)), _F(0)
            for factor in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
                tail = (tail + _F(factor / 2)) * t
            values[i] = max(x, _F(0)) - abs(x) * tail * _exp(_F(-0.5) * x * x)
    elif activation == 2:
        for i in range(len(values)):
            values[i] /= _F(1) + _exp(-values[i])


@_compiled
def _multiply(out: int, stride: int, bias: int, left: np.ndarray, rows: int, panel: int) -> None:
    """Write `COLUMNS` columns of `out`: a bias, plus the first rows of `left` times a panel."""
    for first in range(0, left.shape[1], _DEPTH):
        depth, own = min(_DEPTH, left.shape[1] - first), panel + 4 * COLUMNS * first
        for row in range(0, rows, ROWS):
            target = out + row * stride
            start, start_stride = (target, stride) if first else (bias, 0)
            source = left.ctypes.data + row * left.strides[0] + 4 * first
            # The first tiles each fetch a part of what comes next.
            ahead = own + depth * (4 * COLUMNS + 8 * min(row // ROWS, COLUMNS // 2 - 1))
            _tile(target, stride, start, start_stride, source, left.strides[0], own, depth, ahead)


@_compiled
def _block_size(rows: int, most: int) -> int:
    """At most `most`, such that the last block is about as large as the others."""
    return rounded_up(-(-rows // -(-rows // most)), ROWS)


def _product(pointer: Any) -> None:
    """Row i of `out` comes from the rows `starts[i] + offsets` of `x`. `out` is whole tiles."""
    job = carray(pointer, 1, PRODUCT)[0]
    starts = carray(_pointer(job.starts), job.rows, np.int64)
    offsets = carray(_pointer(job.offsets), job.taps, np.int64)
    size, panels, stride = _block_size(job.rows, _BLOCK), job.columns // COLUMNS, 4 * job.columns
    blocks, left = -(-job.rows // size), np.zeros((size, job.depth), _F)
    # With few rows, the threads share out the panels too.
    parts = 1 if job.threads == 1 else min(panels, -(-2 * job.threads // blocks))
    while True:
        task = _take(pointer)
        if task >= blocks * parts:
            return
        first, part = task // parts * size, task % parts
        rows, out = min(size, job.rows - first), job.out + first * stride
        for row in range(rows):
            for tap in range(job.taps):
                source = job.x + 4 * job.channels * (starts[first + row] + offsets[tap])
                target = left.ctypes.data + 4 * (row * job.depth + tap * job.channels)
                _copy(source, target, job.channels)
        low, high = COLUMNS * (part * panels // parts), COLUMNS * ((part + 1) * panels // parts)
        for column in range(low, high, COLUMNS):
            panel = job.panels + 4 * job.depth * column
            _multiply(out + 4 * column, stride, job.bias + 4 * column, left, rows, panel)
        if parts == 1:  # Short rows would not be vectorised.
            _activate(_floats(out, rows * job.columns), job.activation)
        else:
            for row in range(rows):
                _activate(_floats(out + row * stride + 4 * low, high - low), job.activation)


@_compiled
def _exponentiate(scores: np.ndarray) -> Any:
    """A softmax in place, but for the division by the sum, which it returns."""
    top, total = scores[0], _F(0)
    for i in range(len(scores)):
        top = scores[i] if scores[i] > top else top
    for i in range(len(scores)):
        scores[i] = _exp(scores[i] - top)
        total += scores[i]
    return total


def _attention(pointer: Any) -> None:
    """`keys` and `values` are as `_remember` leaves them."""
    job = carray(pointer, 1, ATTENTION)[0]
    queries = _floats(job.queries, (job.rows, job.stride))
    out = _floats(job.out, (job.rows, job.heads, job.width))
    tokens, width = rounded_up(job.tokens, COLUMNS), rounded_up(job.width, COLUMNS)
    size = _block_size(job.rows, _QUERIES)
    blocks, scale = -(-job.rows // size), _F(job.width**-0.5)
    left, scores = np.zeros((size, width), _F), np.empty((size, tokens), _F)
    sums, totals, zeros = np.empty((size, width), _F), np.empty(size, _F), np.zeros(COLUMNS, _F)
    while True:
        task = _take(pointer)
        if task >= job.heads * blocks:
            return
        head, first = task // blocks, task % blocks * size
        rows, own = min(size, job.rows - first), 4 * head * tokens * width
        for row in range(rows):
            for i in range(job.width):
                left[row, i] = scale * queries[first + row, head * job.width + i]
        for column in range(0, tokens, COLUMNS):
            panel = job.keys + own + 4 * width * column
            _multiply(
                scores.ctypes.data + 4 * column, 4 * tokens, zeros.ctypes.data, left, rows, panel
            )
        for row in range(rows):
            totals[row] = _exponentiate(scores[row, : job.tokens])
        for column in range(0, width, COLUMNS):
            panel = job.values + own + 4 * tokens * column
            _multiply(
                sums.ctypes.data + 4 * column, 4 * width, zeros.ctypes.data, scores, rows, panel
            )
        for row in range(rows):
            for i in range(job.width):
                out[first + row, head, i] = sums[row, i] / totals[row]


def _remember(inputs: np.ndarray, places: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """Write the keys and values of `inputs` (n, 3, heads, width) at these tokens' places.

    `keys` are panels (heads, tokens / COLUMNS, width, COLUMNS), and `values` are panels
    (heads, width / COLUMNS, tokens, COLUMNS). Both are padded with zeros.
    """
    for head in range(inputs.shape[2]):
        for row, place in enumerate(places):
            panel, lane = divmod(place, COLUMNS)
            for i in range(inputs.shape[3]):
                keys[head, panel, i, lane] = inputs[row, 1, head, i]
                values[head, i // COLUMNS, place, i % COLUMNS] = inputs[row, 2, head, i]


def _sample(maps: np.ndarray, points: np.ndarray, image: np.ndarray, out: np.ndarray) -> None:
    """As `sample_features`, for maps (B, H, W, C) in which a cell's channels lie together."""
    _, height, width, channels = maps.shape
    for n in range(out.shape[0]):
        for k in range(out.shape[1]):
            x = min(max(points[n, k, 0] - _F(0.5), _F(0)), _F(width - 1))
            y = min(max(points[n, k, 1] - _F(0.5), _F(0)), _F(height - 1))
            # Limited again as whole numbers, so that NaN cannot lead outside the map.
            column, row = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
            first = maps.ctypes.data + image[n] * maps.strides[0]
            first += row * maps.strides[1] + column * maps.strides[2]
            right, down = (
                maps.strides[2] * (column < width - 1),
                maps.strides[1] * (row < height - 1),
            )
            a, b = _floats(first, channels), _floats(first + right, channels)
            c, d = _floats(first + down, channels), _floats(first + down + right, channels)
            across, along = x - _F(column), y - _F(row)
            for i in range(channels):
                upper, lower = a[i] + across * (b[i] - a[i]), c[i] + across * (d[i] - c[i])
                out[n, k, i] = upper + along * (lower - upper)


def _kept(compiler: Callable[..., Any], signature: Any, function: Any, **options: Any) -> Any:
    try:
        return compiler(signature, cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # There is no folder in which to keep it.
        return compiler(signature, **_OPTIONS, **options)(function)


@cache
def worker(job: np.dtype) -> Any:
    """The C function that each thread calls with the address of a `PRODUCT` or an `ATTENTION`."""
    return _kept(numba.cfunc, types.void(types.voidptr), _product if job == PRODUCT else _attention)


@cache
def remember() -> Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]:
    """`_remember`, compiled."""
    inputs, panels = types.float32[:, :, :, :], types.float32[:, :, :, ::1]
    return _kept(numba.njit, (inputs, types.int64[::1], panels, panels), _remember, nogil=True)


@cache
def sample() -> Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]:
    """`_sample`, compiled."""
    maps, rows = types.float32[:, :, :, :], types.float32[:, :, ::1]
    return _kept(numba.njit, (maps, rows, types.int64[::1], rows), _sample, nogil=True)
