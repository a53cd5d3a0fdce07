"""The network that finds a fetal head."""

from monai.networks.nets import UNet
from torch import nn


def build_roi_network() -> nn.Module:
    """(n, 1, h, w) in 0-1 to the logit that each pixel lies within the skull."""
    channels = (16, 24, 48, 64, 96)
    return UNet(2, 1, 1, channels=channels, strides=(2, 2, 2, 2), num_res_units=1, norm="batch", act="relu")
