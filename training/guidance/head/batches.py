"""The head network's batches, resliced and restyled on torch's default device.

A *move* is (n, 3, 3): times a plane, it gives another in the same surface. Its rows are (1, centre), (0, step to the
right edge) and (0, step to the bottom edge).
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.guidance.head.atlas import INPUT_SHAPE, PARTS, SKULL_RADII_MM, VIEW_HALF_SIZE_MM
from USQualityGuidanceTraining.guidance import batch_looks as looks
from USQualityGuidanceTraining.guidance.head.labels import SLICED_PLANES, names_of
from USQualityGuidanceTraining.guidance.head.sources import AtlasVolumes, StillStack, skull_of
from USQualityGuidanceTraining.quality.stills import Still

_FINE = (2 * INPUT_SHAPE[0], 2 * INPUT_SHAPE[1])
_ASPECT = INPUT_SHAPE[0] / INPUT_SHAPE[1]
_ON_PLANE, _OFF_PLANE = 1.0, 1.8
"""In units of 2.5 mm and 6 degrees. A slice in between may have the plane's name or none."""


class Batch(NamedTuple):
    images: Tensor
    planes: Tensor
    """(n, 3, 3) in the atlas, as if the face were on the left."""
    known: Tensor
    """(n, 3): 1 for the coordinates of `planes` that are known."""
    face_left: Tensor
    """1, -1, or 0 where it is not known."""
    parts: Tensor
    """(n, part): true for each answer that is right."""
    names: Tensor
    """(n, name), likewise."""
    unflipped: Tensor
    """-1 where the image is its source's mirror image, else 1."""

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(*map(torch.cat, zip(*batches, strict=True)))


def _numbers(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)


def _signs(count: int) -> Tensor:
    return torch.randn(count).sign()


def move(x: Tensor, y: Tensor, half_width: Tensor, half_height: Tensor, turn_deg: Tensor) -> Tensor:
    cos, sin, zero = turn_deg.deg2rad().cos(), turn_deg.deg2rad().sin(), torch.zeros_like(x)
    entries = [zero + 1, x, y, zero, cos * half_width, sin * half_width, zero, -sin * half_height, cos * half_height]
    return torch.stack(entries, dim=1).view(-1, 3, 3)


def inverse(moves: Tensor) -> Tensor:
    """By cofactors, since torch's own solvers make a GPU wait."""
    cofactors = torch.linalg.cross(moves.roll(-1, dims=1), moves.roll(-2, dims=1))
    return cofactors.mT / (cofactors[:, 0] * moves[:, 0]).sum(dim=1).view(-1, 1, 1)


def _stretch(across: Tensor, down: Tensor) -> Tensor:
    return torch.diag_embed(torch.stack([torch.ones_like(across), across, down], dim=1))


def _roughly_level(count: int) -> Tensor:
    """Views in mm around the head, as far off as a first look or the last frame leaves them."""
    reach = _numbers(count, 0.2, 1.3) * (1 + (torch.rand(count) < 0.12))
    x, y, zoom, turn = reach * torch.randn(4, count)
    size = (0.1 * zoom).exp()
    return move(5 * x, 4 * y, VIEW_HALF_SIZE_MM[0] * size, VIEW_HALF_SIZE_MM[1] * size, 8 * turn)


def _fitted_into_input(half_width: Tensor, half_height: Tensor) -> Tensor:
    """The move from a picture of this size to the input that just holds it."""
    reach = torch.maximum(half_width, half_height / _ASPECT)
    return _stretch(reach / half_width, reach * _ASPECT / half_height)


def _halved(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 2)


class _Pool:
    """Some of the stills. The rarer a still's group is, the more often it is drawn."""

    def __init__(self, stills: Sequence[Still], group_of: Callable[[Still], Hashable]) -> None:
        groups = [group_of(still) for still in stills]
        sizes = Counter(groups)
        weights = torch.tensor([sizes[group] ** -0.7 if group else 0.0 for group in groups])
        self._ends = weights.cumsum(dim=0) / weights.sum()

    def draw(self, count: int) -> Tensor:
        return torch.searchsorted(self._ends, _numbers(count, 1e-6, 1 - 1e-6))


class Batches:
    def __init__(self, volumes: AtlasVolumes, stack: StillStack, tissue: Tensor) -> None:
        """`tissue` is (n, 1, rows, columns): images that show no fetus."""
        self._volumes, self._stack, self._tissue = volumes, stack, tissue
        self._skulls = _Pool(stack.stills, lambda still: skull_of(still) and names_of(still))
        self._heads = _Pool(stack.stills, names_of)
        self._others = _Pool(stack.stills, lambda still: not names_of(still) and (still.plane, still.path.parents[1]))
        self._standard = torch.tensor(SLICED_PLANES)
        self._to_atlas_mm = torch.diag(torch.tensor([1.0, *SKULL_RADII_MM]))

    def draw(self, size: int) -> Batch:
        """About `size` images. The first `2 * pairs(size)` are real heads, set level, and then the same ones again."""
        pairs, eighth = self.pairs(size), max(size // 8, 1)
        heads = self._skulls.draw(pairs)
        level = self._level_stills(heads.repeat(2), torch.cat([_numbers(pairs, 0, 0.6), _numbers(pairs, 0.5, 1.2)]))
        whole = self._whole_stills(torch.cat([self._heads.draw(eighth // 2), self._others.draw(eighth)]))
        slices = self._slices(9 * eighth // 2, level.images[:pairs])
        return Batch.joined([level, whole, slices, self._no_heads(max(eighth // 2, 2))])

    @staticmethod
    def pairs(size: int) -> int:
        return max(size * 3 // 32, 1)

    def _stills(self, rows: Tensor, views: Tensor, pictures: Tensor, strength: Tensor, named: bool) -> Batch:
        """`views` and `pictures` are moves on the stills' canvas. All outside the picture is black."""
        stack, count = self._stack, len(rows)
        strength = strength.view(-1, 1, 1, 1)
        wobble = (
            looks.smooth_noise(count, _FINE, 5, 2) * 0.015 * strength * views[:, 1, 1:].norm(dim=1).view(-1, 1, 1, 1)
        )
        images = stack.sample(rows, looks.points_of(views[..., 1:], _FINE) + wobble)
        # The volumes are coarser than most stills, and the network should not tell the two apart by that.
        coarse = looks.with_speckle_of(looks.blurred(images, 5), looks.filler(count, _FINE))
        images = _halved(torch.lerp(images, coarse, looks.chance(count, 0.4) * strength.clamp(max=1)))
        column, row = looks.points_of((views @ inverse(pictures))[..., 1:], INPUT_SHAPE).chunk(2, dim=1)
        inside = (column.abs() < 1) & (row.abs() < 1) & (looks.fan(column, row) | (looks.chance(count, 0.7) > 0))
        images = self._with_gaps(looks.restyled(images, strength), 0.3 * strength) * inside

        in_atlas = (views @ inverse(stack.skull[rows]) @ self._to_atlas_mm)[..., 1:]
        unflipped = in_atlas[:, 1, 0].sign()
        planes = torch.stack([in_atlas[..., 0] * unflipped[:, None], in_atlas[..., 1], 0 * in_atlas[..., 0]], dim=2)
        known = stack.has_skull[rows, None] * (torch.arange(3) < 2).float()
        parts = stack.part[rows, None] == torch.arange(len(PARTS))
        names = stack.names[rows] | (not named)
        return Batch(images, planes, known, stack.face_left[rows] * unflipped, parts, names, unflipped)

    def _pictures(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The middle and the half size of what is left of each still once its edges are cut, a few of them deeply."""
        count = len(rows)
        cut = torch.rand(2, 2, count) * (0.24 + 0.25 * (torch.rand(count) < 0.2))
        half_size = self._stack.half_size[rows].T
        (x, y), (half_width, half_height) = half_size * (cut[0] - cut[1]) / 2, half_size * (1 - cut.mean(dim=0))
        return x, y, half_width, half_height

    def _level_stills(self, rows: Tensor, strength: Tensor) -> Batch:
        count, skull = len(rows), self._stack.skull[rows]
        unit = (skull[:, 1:, 1:].norm(dim=2) / self._to_atlas_mm.diagonal()[1:]).prod(dim=1).sqrt()
        turn_deg = torch.atan2(skull[:, 1, 2], skull[:, 1, 1]).rad2deg()
        shape = (0.03 * torch.randn(count)).exp()
        head = move(skull[:, 0, 1], skull[:, 0, 2], unit * shape * _signs(count), unit / shape, turn_deg)
        pictures = move(*self._pictures(rows), torch.zeros(count))
        return self._stills(rows, _roughly_level(count) @ head, pictures, strength, named=True)

    def _whole_stills(self, rows: Tensor) -> Batch:
        count, (x, y, half_width, half_height) = len(rows), self._pictures(rows)
        zoom = torch.where(torch.rand(count) < 0.25, _numbers(count, 0.6, 1.7), 1)
        pictures = move(x, y, half_width * zoom * _signs(count), half_height * zoom, 9 * torch.randn(count))
        views = _fitted_into_input(half_width, half_height) @ pictures
        batch = self._stills(rows, views, pictures, _numbers(count, 0.2, 1.2), named=False)
        # Not zoomed, the anatomy lies small within the mother's tissue.
        column, row = looks.points_of(views[..., 1:], INPUT_SHAPE).chunk(2, dim=1)
        half_size = self._stack.half_size[rows, :, None, None]
        beyond = torch.maximum(column.abs() / half_size[:, :1], row.abs() / half_size[:, 1:])
        share = (8 * (beyond - 0.8)).clamp(0, 1) * (zoom > 1.15).view(-1, 1, 1, 1) * looks.chance(count, 0.7)
        around = looks.filler(count, INPUT_SHAPE) * looks.whole_fans(count, INPUT_SHAPE)
        return batch._replace(images=torch.lerp(batch.images, around.clamp(max=1), share))

    def _patches(self, count: int, shape: tuple[int, int], low: float = 0.3, high: float = 0.6) -> Tensor:
        """Real tissue that is no head, this many half canvases wide."""
        x, y, turn = torch.randn(3, count)
        size = _numbers(count, low, high)
        views = move(0.12 * x, 0.08 * y, size * _signs(count), size * _ASPECT, 10 * turn)
        return self._stack.sample(self._others.draw(count), looks.points_of(views[..., 1:], shape), "reflection")

    def _no_heads(self, count: int) -> Batch:
        """Half are parts of other stills, as a mistaken first look would cut them out, and half show no fetus."""
        tissue = self._tissue[torch.randint(len(self._tissue), (count,))]
        real = looks.chance(count, 0.6)
        tissue = torch.lerp(tissue, looks.filler(count, INPUT_SHAPE), looks.chance(count, 0.15))
        images = torch.lerp(tissue, _halved(self._patches(count, _FINE, 0.25, 0.8)), real)
        images = looks.restyled(images) * (looks.whole_fans(count, INPUT_SHAPE) | (looks.chance(count, 0.5) > 0))
        part = torch.arange(len(PARTS))
        parts = torch.where(real.view(-1, 1) > 0, part != PARTS.index("head"), part == PARTS.index("other"))
        names = (torch.arange(len(SLICED_PLANES) + 1) == len(SLICED_PLANES)).expand(count, -1)
        nothing = torch.zeros(count, 3, 3)
        return Batch(images, nothing, nothing[:, 0], nothing[:, 0, 0], parts, names, torch.ones(count))

    @staticmethod
    def _with_gaps(images: Tensor, share: Tensor | float) -> Tensor:
        """Some have a part wiped out, so that no one structure, nor a calliper, decides."""
        count, shape = len(images), images.shape[2:]
        gap = (4 * (looks.smooth_noise(count, shape, 5) - 0.8)).clamp(0, 1) * (looks.uniform(count, 0, 1) < share)
        return torch.lerp(images, images.mean(dim=(2, 3), keepdim=True) * looks.uniform(count, 0.3, 1), gap)

    def _cuts(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Planes of the atlas with steps of 1 mm; whether each is roughly axial; and the names that each may have."""
        standard = self._standard[torch.randint(len(self._standard), (count,))]
        near, reach, axial = torch.rand(count) < 0.45, _numbers(count, 0.2, 1.8), torch.rand(count) > 0.03
        level = torch.where(near, standard[:, 0] + 3.5 * reach * torch.randn(count), _numbers(count, -39, 26))
        pitch = torch.where(near, standard[:, 1] + 7 * reach * torch.randn(count), _numbers(count, -54, 54)).deg2rad()
        roll = torch.where(near, 6 * reach * torch.randn(count), _numbers(count, -28, 28))
        roll = torch.where(axial, roll, _signs(count) * _numbers(count, 65, 90)).deg2rad()
        zero = torch.zeros(count)
        across = torch.stack([pitch.cos(), zero, -pitch.sin()], dim=1)
        down = torch.stack([roll.sin() * pitch.sin(), roll.cos(), roll.sin() * pitch.cos()], dim=1)
        normal = torch.linalg.cross(across, down)
        # Steep planes through a high or a low level would miss the head.
        offset = normal[:, 2] * level - torch.where(near, 0, 6 * (1 - normal[:, 2]))
        planes = torch.stack([normal * offset[:, None], across, down], dim=1)

        levels, pitches = self._standard[:, 0], self._standard[:, 1].deg2rad()
        apart_mm = (offset[:, None] - normal[:, 2:] * levels).abs()
        apart_deg = (normal[:, :1] * pitches.sin() + normal[:, 2:] * pitches.cos()).clamp(max=1).acos().rad2deg()
        apart = torch.hypot(apart_mm / 2.5, apart_deg / 6)
        nearest = apart.amin(dim=1, keepdim=True)
        names = torch.cat([(apart < _OFF_PLANE) & (apart < nearest + 0.3), nearest > _ON_PLANE], dim=1)
        return planes, axial, names

    def _slices(self, count: int, real_heads: Tensor) -> Batch:
        cuts, axial, names = self._cuts(count)
        x, y, turn, zoom, aspect, shape, shear = torch.randn(7, count)
        half_width = (54 * (0.17 * zoom).exp() * torch.where(torch.rand(count) < 0.2, _numbers(count, 1, 3), 1)).clamp(
            37
        )
        half_height, side = half_width * (0.77 + 0.1 * aspect).clamp(0.55, 1.15), _signs(count)
        pictures = move(
            0.17 * half_width * x, 0.12 * half_height * y, half_width * side, half_height, 20 * turn.clamp(-3, 3)
        )
        whole = torch.rand(count) < 0.28
        level_views = _stretch(_signs(count), torch.ones(count)) @ _roughly_level(count)
        views = torch.where(whole.view(-1, 1, 1), _fitted_into_input(half_width, half_height) @ pictures, level_views)
        # No two heads have the same proportions.
        proportions = _stretch((0.045 * shape).exp(), (-0.045 * shape).exp())
        proportions[:, 2, 1] = 0.04 * shear
        planes = views @ proportions @ cuts

        images = self._echoes(planes)
        partners = real_heads[torch.randint(len(real_heads), (count,))]
        matched = looks.chance(count, 0.5) * looks.uniform(count, 0.5, 1) * ~whole.view(-1, 1, 1, 1)
        images = torch.lerp(images, looks.with_greys_of(images, partners), matched)
        column, row = looks.points_of((views @ inverse(pictures))[..., 1:], INPUT_SHAPE).chunk(2, dim=1)
        images = self._with_gaps(looks.restyled(images, looks.uniform(count, 0.3, 1.2)), 0.25) * looks.fan(column, row)

        face_left = planes[:, 1, 0].sign()
        planes = torch.cat([planes[..., :1] * face_left.view(-1, 1, 1), planes[..., 1:]], dim=2)
        parts = torch.where(axial, PARTS.index("head"), PARTS.index("other"))[:, None] == torch.arange(len(PARTS))
        known = axial[:, None].expand(-1, 3).float()
        return Batch(images, planes, known, face_left * axial, parts, names | whole[:, None], face_left)

    def _echoes(self, planes: Tensor) -> Tensor:
        """A few heads made into many: bent, mirrored, patched together, and given real stills' grain and surround."""
        count = len(planes)
        bends = looks.smooth_noise(count, (24, 28), 4, 3) + 0.5 * looks.smooth_noise(count, (24, 28), 9, 3)
        bends = (bends - bends.mean(dim=(2, 3), keepdim=True)) * looks.uniform(count, 0, 1.4)
        points = looks.points_of(planes, _FINE) + functional.interpolate(bends, _FINE, mode="bilinear")
        x, y, z = points.chunk(3, dim=1)
        echoes, scanned = self._volumes.sample(torch.cat([x, y * (1 - 2 * looks.chance(count, 0.15)), z], dim=1))
        patchwork = looks.smooth_noise(count, (24, 28), 4, self._volumes.count) * looks.uniform(count, 0, 3)
        patchwork += torch.randn(count, self._volumes.count, 1, 1) * (1 + 30 * looks.chance(count, 0.5))
        shares = functional.interpolate(patchwork.softmax(dim=1), _FINE, mode="bilinear") * scanned
        kept = shares.sum(dim=1, keepdim=True)
        echo = (echoes * shares).sum(dim=1, keepdim=True) / (kept + 1e-4)

        radius = ((x / 39) ** 2 + (y / 29) ** 2 + (z.clamp(min=-3) / 33) ** 2).sqrt()
        brain = ((0.93 - radius) * 8).clamp(0, 1)
        # The near half of a real brain is often lost in haze, and scanners differ in how bright the bone is.
        haze = brain * ((looks.uniform(count, -12, -2) - y) / 6).clamp(0, 1) * looks.uniform(count, -1, 1).clamp(min=0)
        echo = torch.lerp(echo, looks.uniform(count, 0.03, 0.3), haze) * (brain * looks.normal(count, 0.3)).exp()
        patches = self._patches(count, _FINE, 0.25, 0.55)
        echo = torch.lerp(echo, looks.with_speckle_of(echo, patches), looks.chance(count, 0.6))

        # What surrounds a head belongs to one pregnancy, and the edge of a volume's cone would give the pose away.
        limit = looks.uniform(count, 1.15, 1.5) + 9 * looks.chance(count, 0.45)
        edge = (x * looks.normal(count, 1) + y * looks.normal(count, 1) + z * looks.normal(count, 1)) / 60
        kept = kept * ((limit - radius) * 6).clamp(0, 1) * ((looks.uniform(count, 0.6, 3) - edge) * 8).clamp(0, 1)
        around = torch.lerp(
            looks.filler(count, _FINE), patches.flip(3) * looks.uniform(count, 0.6, 1.6), looks.chance(count, 0.5)
        )
        return _halved(torch.lerp(around, echo, kept))
