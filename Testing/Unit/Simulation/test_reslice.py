from dataclasses import replace

import cv2
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.simulation.grid import Grid
from USQualityGuidanceLib.simulation.paths import offset_poses, random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look, random_look
from USQualityGuidanceLib.simulation.volume_file import read_volume

SHAPE = (48, 64)
SEEDS = st.integers(0, 2**31)
OBLIQUE = geometry.rotation_about((1, 2, 3), 50, (5, 0, 9)) @ np.diag([0.8, 1.0, 1.2, 1.0])


@given(SEEDS, st.booleans())
def test_a_grid_samples_as_scipy_interpolates(seed, periodic):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(0, 256, (*rng.integers(2, 12, 3), 2), np.uint8)
    transform = geometry.rigid(rng.normal(0, 1, (3, 3)), rng.uniform(-3, 9, 3))
    y, x = np.mgrid[:5, :7].astype(np.float32)
    places = geometry.transform_points(transform, np.stack([x, y, 0 * x], -1).reshape(-1, 3)).T
    mode = "grid-wrap" if periodic else "nearest"
    expected = ndimage.map_coordinates(voxels[..., 1].astype(float), places, order=1, mode=mode)
    # OpenCV 4 rounds positions to a 32nd of a voxel.
    assert Grid(voxels, periodic=periodic).sample(transform, x, y)[1].ravel() == pytest.approx(expected, abs=9)


@given(SEEDS)
def test_a_probe_maps_pixels_to_beams_and_back(seed):
    probe = random_look(np.random.default_rng(seed)).probe
    pixels = probe.pixels(*probe.beams(SHAPE, (1.6, 1.4)), SHAPE, (1.6, 1.4))
    assert pixels == pytest.approx(np.mgrid[:48, :64][::-1], abs=0.01)


@pytest.mark.parametrize("shape", [SHAPE, (300, 400)])
def test_a_bead_appears_at_the_pixel_that_the_pose_gives(shape):
    i, j, k = np.ogrid[:60, :40, :40]
    volume = Volume(20 + 200 * np.exp(-((i - 38) ** 2 + (j - 19.5) ** 2 + (k - 13) ** 2) / 8), OBLIQUE)
    pose = offset_poses(volume.central_plane(shape), shape, (2, -1, 0, 0, 0, 20))
    frame = volume.render(pose, shape, Look(fill_grey=0.0))
    expected = geometry.transform_points(np.linalg.solve(pose, OBLIQUE), [(38, 19.5, 13)])[0]
    assert ndimage.center_of_mass(frame > 200)[::-1] == pytest.approx(expected[:2], abs=0.6)


@pytest.fixture(scope="module")
def cone():
    i, j, k = np.ogrid[-30:30, -30:30, :50]
    tissue = np.random.default_rng(0).uniform(60, 140, (60, 60, 50))
    return Volume(tissue * (np.hypot(i, j) < 8 + 0.4 * k), np.eye(4))


def test_the_scanned_cone_leaves_no_edge(cone):
    frame = cone.render(cone.central_plane(SHAPE), SHAPE, Look(fill_patchiness=0.0)).astype(float)
    assert frame[:12, :10].mean() == pytest.approx(frame[20:40, 26:38].mean(), rel=0.15)
    assert frame[:12, :10].std() > 8
    assert cv2.blur(frame, (3, 3)).min() > 0.6 * frame.mean()


def test_the_fan_stays_with_the_probe(cone):
    poses = random_poses(cone.central_plane(SHAPE, 100), SHAPE, 3, np.random.default_rng(0))
    first, *others = (cone.render(pose, SHAPE, Look(CURVILINEAR)) > 0 for pose in poses)
    assert all(np.array_equal(first, other) for other in others)
    assert first[24, 32] and not first[[0, 0, -1, -1], [0, -1, 0, -1]].any()


def test_only_the_noise_changes_between_frames_at_one_pose(cone):
    pose, look, rng = cone.central_plane(SHAPE), Look(noise=0.1), np.random.default_rng(0)
    assert np.array_equal(cone.render(pose, SHAPE, look), cone.render(pose, SHAPE, look))
    assert not np.array_equal(cone.render(pose, SHAPE, look, rng), cone.render(pose, SHAPE, look, rng))


def test_poor_contact_darkens_its_own_beams_only(cone):
    pose = cone.central_plane(SHAPE)
    clear, shadowed = (cone.render(pose, SHAPE, replace(Look(), shadow=s, shadow_beam=0.5)) for s in (0, 0.25))
    assert np.array_equal(clear[:, :32], shadowed[:, :32])
    assert shadowed[:, 44:52].mean() < 0.1 * clear[:, 44:52].mean()


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_volume_is_placed_where_itk_places_it(tmp_path, suffix):
    image = sitk.GetImageFromArray(np.arange(120, dtype=np.int16).reshape(4, 5, 6))
    image.SetSpacing((0.5, 0.7, 0.9))
    image.SetOrigin((3, -4, 5))
    image.SetDirection(geometry.rotation_about((1, 2, 3), 50)[:3, :3].ravel())
    sitk.WriteImage(image, str(tmp_path / f"v{suffix}"), True)
    voxels, ijk_to_ras = read_volume(tmp_path / f"v{suffix}")
    assert voxels[5, 2, 1] == image[5, 2, 1]
    lps = image.TransformIndexToPhysicalPoint((5, 2, 1))
    assert geometry.transform_points(ijk_to_ras, [(5, 2, 1)])[0] == pytest.approx(np.multiply(lps, (-1, -1, 1)))


@pytest.mark.parametrize(
    ("voxels", "header", "cause"),
    [
        (np.zeros((4, 4, 4)), {"spacings": [1, 1, 1]}, "blank"),
        (np.eye(4), {}, "not a grey 3D volume"),
        (np.arange(64).reshape(4, 4, 4), {}, "no spacing"),
        (np.arange(64).reshape(4, 4, 4), {"spacings": [1, 0, 1]}, "do not span"),
        (np.arange(64).reshape(4, 4, 4), {"Seq_Frame0000_Timestamp": "1"}, "sequence of 2D frames"),
    ],
)
def test_what_is_no_volume_is_refused_with_the_cause(tmp_path, voxels, header, cause):
    nrrd.write(str(tmp_path / "v.nrrd"), voxels.astype(np.uint8), header)
    with pytest.raises(InputError, match=f"v.nrrd: .*{cause}"):
        read_volume(tmp_path / "v.nrrd")


def test_a_header_that_claims_a_huge_volume_is_refused_before_reading(tmp_path):
    (tmp_path / "v.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n")
    with pytest.raises(InputError, match="limit"):
        read_volume(tmp_path / "v.nrrd")


def test_a_real_head_is_resliced_with_no_black_surround(public_data):
    volume = Volume.load(public_data / "fetal_head_volumes" / "22w.nrrd")
    frame = volume.render(volume.central_plane((96, 128)), (96, 128))
    assert (frame == 0).mean() < 0.01
    assert frame[80:88, 50:80].max() > 200, "the far side of the skull"
