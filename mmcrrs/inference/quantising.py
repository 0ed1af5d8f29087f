"""An exported transformer backbone in 8-bit integers, for CPUs without bfloat16."""

import tempfile
from pathlib import Path
from typing import Any

from ..compat.noise import quiet_logs

# These read the activations with the widest range, and in 8 bits would double the loss of AP.
_LEFT_ALONE = ('/fc2/', '/weights_out/')


def quantise(graph: Any) -> Any:
    """An ONNX model with its blocks' weights in 8 bits. Activations are scaled as it runs."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    names = [node.name for node in graph.graph.node if node.name.startswith('/backbone/')]
    names = [name for name in names if not any(part in name for part in _LEFT_ALONE)]
    with tempfile.TemporaryDirectory() as folder, quiet_logs():
        onnx.save(graph, path := Path(folder, 'model.onnx'))
        # Without VNNI a CPU's sums of full 8-bit products overflow, so the range is reduced.
        quantize_dynamic(
            path, path, ['MatMul'], per_channel=True, reduce_range=True, nodes_to_quantize=names
        )
        return onnx.load(path)
