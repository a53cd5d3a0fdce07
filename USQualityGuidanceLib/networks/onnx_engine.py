"""The CPU engine."""

from pathlib import Path

import onnxruntime

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import Floats


class OnnxNetwork:
    """An exported network: arrays in, arrays out, batch axis first. `threads=0` uses every core."""

    def __init__(self, path: Path, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Several networks take turns on few cores, where one that spins between calls starves the next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(path, f"the network cannot be loaded ({error})") from error
        self._input_names = [node.name for node in self._session.get_inputs()]
        self.output_names = [node.name for node in self._session.get_outputs()]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        outputs: list[Floats] = self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
        return outputs
