"""An ONNX file with one input and one output, run by onnxruntime on the calling thread."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from servotwin_core.errors import InputError

Singles = NDArray[np.float32]

_FATAL_ONLY = 4
"""onnxruntime's log level. Its errors also arrive as exceptions."""


class Network:
    """Raises `InputError` for a file that cannot be run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._session = _open(path)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise InputError(
                f"{path}: a policy needs one input and one output, so it cannot be recurrent; "
                f"this takes {_describe(inputs)} and gives {_describe(outputs)}"
            )
        shape = inputs[0].shape
        if inputs[0].type != "tensor(float)" or not shape or any(_fixed(n) and n != 1 for n in shape[:-1]):
            raise InputError(f"{path}: the input must be float32 of shape [1, N]; it is {_describe(inputs)}")
        if outputs[0].type != "tensor(float)":
            raise InputError(f"{path}: the output must be float32; it is {_describe(outputs)}")
        self.width: int | None = shape[-1] if _fixed(shape[-1]) else None
        """Of the input, where the file states it."""

    def bind(self, observation: Singles) -> Singles:
        """Run once on `observation`, and return the output. `run` reads and writes those two in place."""
        source, result = self._session.get_inputs()[0], self._session.get_outputs()[0]
        batch = observation.reshape(*[1] * (len(source.shape) - 1), -1)
        try:
            output: Singles = self._session.run(None, {source.name: batch})[0].copy()
        except Exception as error:
            raise InputError(f"{self._path}: does not run on {observation.size} inputs: {error}") from error
        # onnxruntime holds only their addresses.
        self._buffers = batch, output
        self._binding = self._session.io_binding()
        self._binding.bind_input(source.name, "cpu", 0, np.float32, batch.shape, batch.ctypes.data)
        self._binding.bind_output(result.name, "cpu", 0, np.float32, output.shape, output.ctypes.data)
        return output.reshape(-1)

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)


def _open(path: Path) -> Any:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error

    import onnxruntime  # Slow to load, and a test motion has no use for it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    options.log_severity_level = _FATAL_ONLY
    try:
        # By path, so that weights stored beside the file are found.
        return onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"], enable_fallback=0
        )
    except Exception as error:  # Its errors share no narrower base.
        raise InputError(f"{path}: not an ONNX model that onnxruntime can load: {error}") from error


def _fixed(dimension: object) -> bool:
    return isinstance(dimension, int)


def _describe(tensors: list[Any]) -> str:
    return ", ".join(f"{each.name} {each.type} {each.shape}" for each in tensors) or "nothing"
