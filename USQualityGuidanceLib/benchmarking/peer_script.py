"""Fits and times one peer. It runs in the peers' own environment, so it imports nothing of this project.

    python peer_script.py fit PEER FOLDER [--export]   # writes PEER.npy, and the networks to time
    python peer_script.py time PEER FOLDER             # names its fastest export, and times it for each line read

`images.npz` holds grey `learned` and `asked` images. The answer is each asked image's anomaly or, for retrieval, the
descriptors of the learned images followed by those of the asked.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

# Each of these libraries reports usage unless it is told not to.
os.environ.update(CI="true", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_CLUSTERS = 32


def _given(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    return ((image * np.float32(1 / 255) - _MEAN) / _SPREAD)[None].astype(np.float32)


def _each(network: Callable[[Tensor], Tensor], images: NDArray[np.uint8]) -> Tensor:
    return torch.cat([network(torch.from_numpy(_given(image))) for image in images])


class _DinoVlad(nn.Module):
    """Frozen patch features, pooled by VLAD over a k-means vocabulary of the landmarks."""

    centres: Tensor

    def __init__(self, learned: NDArray[np.uint8]) -> None:
        from sklearn.cluster import KMeans
        from transformers import AutoModel

        super().__init__()
        self.dino = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        clusters = KMeans(_CLUSTERS, n_init=1, random_state=0).fit(_each(self._patches, learned[::4]).flatten(0, 1))
        self.register_buffer("centres", torch.from_numpy(clusters.cluster_centers_).float())

    def _patches(self, images: Tensor) -> Tensor:
        return normalize(self.dino(images).last_hidden_state[:, 1:], dim=2)

    def forward(self, images: Tensor) -> Tensor:
        patches = self._patches(images)
        nearest = (patches @ self.centres.T - self.centres.square().sum(dim=1) / 2).argmax(dim=2, keepdim=True)
        member = (nearest == torch.arange(_CLUSTERS)).float().transpose(1, 2)
        residuals = member @ patches - member.sum(dim=2, keepdim=True) * self.centres
        return normalize(normalize(residuals, dim=2).flatten(1))


class _Anomalib(nn.Module):
    """Gives the score alone, which spares PatchCore its map."""

    def __init__(self, peer: str, learned: NDArray[np.uint8]) -> None:
        from anomalib.models.image.padim.torch_model import PadimModel
        from anomalib.models.image.patchcore.torch_model import PatchcoreModel

        super().__init__()
        method, _, backbone = peer.partition("-")
        self.model = PadimModel(backbone) if method == "padim" else PatchcoreModel(["layer2", "layer3"], backbone)
        self.model.train().feature_extractor.eval()
        for image in learned:
            self.model(torch.from_numpy(_given(image)))
            if method == "patchcore":  # A coreset of 1%, from a random tenth: from all, it takes ten times as long.
                patches = self.model.embedding_store.pop()
                self.model.embedding_store.append(patches[torch.randperm(len(patches))[: len(patches) // 10]])
        if method == "padim":
            self.model.fit()
        else:
            self.model.subsample_embedding(0.1)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).pred_score.flatten()


@torch.no_grad()
def fit(peer: str, folder: Path, export: bool) -> None:
    torch.manual_seed(0)
    images = np.load(folder / "images.npz")
    learned, asked = images["learned"], images["asked"]
    if peer == "dinov2-vlad":
        network, asked = _DinoVlad(learned), np.concatenate([learned, asked])
    else:
        network = _Anomalib(peer, learned)  # type: ignore[assignment]
    network.eval()
    if export:
        _export(network, learned, folder / f"{peer}.onnx")
    np.save(folder / f"{peer}.npy", _each(network, asked).numpy())


def _export(network: nn.Module, learned: NDArray[np.uint8], path: Path) -> None:
    import nncf
    import openvino

    torch.onnx.export(network, (torch.from_numpy(_given(learned[0])),), path, opset_version=17, dynamo=False)
    kind = nncf.ModelType.TRANSFORMER if isinstance(network, _DinoVlad) else None
    samples = nncf.Dataset(learned[:: max(len(learned) // 8, 1)], _given)
    quantised = nncf.quantize(openvino.Core().read_model(path), samples, subset_size=8, model_type=kind)
    openvino.save_model(quantised, path.with_suffix(".xml"))


def time(peer: str, folder: Path) -> None:
    """Of the network alone: resizing the frame is not counted against a peer."""
    import onnxruntime
    import openvino

    given, path = _given(np.load(folder / "images.npz")["asked"][0]), folder / f"{peer}.onnx"
    session, core = onnxruntime.InferenceSession(path), openvino.Core()
    engines: dict[str, Callable[[], Any]] = {
        "ONNX Runtime": partial(session.run, None, {session.get_inputs()[0].name: given}),
        "OpenVINO": partial(core.compile_model(path, "CPU"), given),
        "OpenVINO, int8": partial(core.compile_model(path.with_suffix(".xml"), "CPU"), given),
    }

    def turn_s(engine: str) -> float:
        return median(repeat(engines[engine], number=1, repeat=15))

    fastest = min(engines, key=turn_s)
    print(fastest, flush=True)
    for _ in sys.stdin:
        print(turn_s(fastest), flush=True)


if __name__ == "__main__":
    job, name, place, *options = sys.argv[1:]
    if job == "fit":
        fit(name, Path(place), "--export" in options)
    else:
        time(name, Path(place))
