"""ImageNet weights, from Hugging Face."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

RESNET18 = "timm/resnet18.tv_in1k"
VGG16 = "timm/vgg16.tv_in1k"


def imagenet_weights(repository: str) -> dict[str, Tensor]:
    return load_file(hf_hub_download(repository, "model.safetensors"))
