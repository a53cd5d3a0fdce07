"""A frame's ultrasound, cut out, upright, square and levelled; and the way back to the frame's own pixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, Layout, in_plane
from USQualityGuidanceLib.core.results import GazeMap, PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.picture.levels import levelled

_FLIP_CODES = {"ud": 0, "lr": 1, "both": -1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Picture(Frame):
    """It stands in for its frame: `pixels` and `image_to_reference` are the picture's own."""

    source: Frame
    layout: Layout
    state: State
    """`ok`, or what the screen shows in place of a plain scan."""

    @classmethod
    def of(cls, frame: Frame, layout: Layout, state: State = State.OK) -> "Picture":
        pose = frame.image_to_reference
        if pose is not None and layout.moves_pixels:
            pose = pose @ layout.picture_to_frame
        pixels, doppler = _laid_out(frame.pixels, layout), state is State.DOPPLER
        return cls(frame.index, frame.time_s, pixels, pose, doppler, source=frame, layout=layout, state=state)

    def as_whole_frame(self) -> "Picture":
        """For a model or a landmark set that learned from whole frames. Only the user's crop and flip apply."""
        frame, stated = replace(self.source, index=self.index), self.source.stated
        box = stated.crop or Box.whole(frame.pixels.shape)
        layout = Layout(self.layout.frame_shape, box, flip=stated.flip or "none")
        return self if layout == self.layout else Picture.of(frame, layout, self.state)

    def estimate_in_frame(self, estimate: PoseEstimate) -> PoseEstimate:
        def in_frame(picture_to_model: Matrix | None) -> Matrix | None:
            if picture_to_model is None or not self.layout.moves_pixels:
                return picture_to_model
            return picture_to_model @ self.layout.frame_to_picture

        return replace(
            estimate,
            image_to_model=in_frame(estimate.image_to_model),
            tracked_image_to_model=in_frame(estimate.tracked_image_to_model),
            layout=self.layout,
        )


def layout_of(frame: Frame) -> Layout:
    return frame.layout if isinstance(frame, Picture) else Layout.plain(frame.pixels.shape)


def gaze_in_frame(gaze: GazeMap, layout: Layout) -> GazeMap:
    """The map of a picture as that of its frame."""
    if not layout.moves_pixels:
        return gaze
    heat = _warped(gaze.heat, layout.shape, layout.picture_to_frame, layout.frame_shape)
    peaked = np.asarray(cv2.convertScaleAbs(heat, alpha=int(gaze.heat.max()) / max(int(heat.max()), 1)), np.uint8)
    return replace(gaze, roi=layout.roi_in_frame(gaze.roi), heat=peaked)


def heat_in_picture(heat: GreyImage, layout: Layout) -> GreyImage:
    """A small map that is stretched over a frame, as one that is stretched over its picture."""
    return _warped(heat, layout.frame_shape, layout.frame_to_picture, layout.shape) if layout.moves_pixels else heat


def _warped(heat: GreyImage, from_shape: tuple[int, int], move: Matrix, to_shape: tuple[int, int]) -> GreyImage:
    between_maps = _to_grid(to_shape, heat.shape) @ move @ np.linalg.inv(_to_grid(from_shape, heat.shape))
    return np.asarray(cv2.warpAffine(heat, in_plane(between_maps), heat.shape[::-1]), np.uint8)


def _laid_out(pixels: GreyImage, layout: Layout) -> GreyImage:
    picture = levelled(pixels[layout.box.slices], layout.black, layout.white)
    if layout.pixel_aspect != 1:
        picture = np.asarray(cv2.resize(picture, layout.square_size, interpolation=cv2.INTER_LINEAR), np.uint8)
    if layout.transposed:
        picture = np.asarray(cv2.transpose(picture), np.uint8)
    if layout.flip != "none":
        picture = np.asarray(cv2.flip(picture, _FLIP_CODES[layout.flip]), np.uint8)
    return picture


def _to_grid(shape: tuple[int, ...], grid_shape: tuple[int, ...]) -> Matrix:
    """From an image's pixels to those of a smaller one that is stretched over it."""
    scale = np.array(grid_shape[::-1]) / shape[::-1]
    matrix = np.diag([*scale, 1.0, 1.0])
    matrix[:2, 3] = (scale - 1) / 2
    return matrix
