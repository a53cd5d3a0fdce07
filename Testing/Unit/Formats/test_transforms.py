import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.io.transforms import find_chain, format_matrix, parse_matrix, read_configuration, split_name

SCALE = "0.5 0 0 1  0 0.5 0 2  0 0 1 3  0 0 0 1"


def configuration(tmp_path, *transforms):
    body = "".join(f'<Transform From="{a}" To="{b}" Matrix="{matrix}"/>' for a, b, matrix in transforms)
    path = tmp_path / "config.xml"
    path.write_text(f"<PlusConfiguration><CoordinateDefinitions>{body}</CoordinateDefinitions></PlusConfiguration>")
    return path


@pytest.mark.parametrize(
    ("name", "frames"),
    [("ToolToTracker", ("Tool", "Tracker")), ("TopToolToTool2", ("TopTool", "Tool2")), ("Stylus", None)],
)
def test_a_name_is_split_at_the_to_between_its_frames(name, frames):
    assert split_name(name) == frames


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans(), st.floats(-180, 180)), min_size=1, max_size=7))
def test_any_two_frames_of_a_tree_are_joined_correctly(branches):
    to_root, transforms = [np.eye(4)], {}
    for child, (choice, reverse, degrees) in enumerate(branches, 1):
        parent = choice % child
        to_parent = rotation_about((1, child, 2), degrees) @ np.diag([0.5, 2, 1, 1])
        to_parent[:3, 3] = (child, degrees, 3)
        to_root.append(to_root[parent] @ to_parent)
        transforms |= (
            {f"F{parent}ToF{child}": np.linalg.inv(to_parent)} if reverse else {f"F{child}ToF{parent}": to_parent}
        )
    chain = find_chain(transforms, f"F{len(branches)}", "F1")
    assert chain.apply(transforms) == pytest.approx(np.linalg.inv(to_root[1]) @ to_root[-1], abs=1e-6)
    assert not chain.names or chain.apply(transforms | {chain.names[0]: None}) is None


@pytest.mark.parametrize("text", [SCALE, SCALE.replace(".", ","), ", ".join(SCALE.split()), ",".join(SCALE.split())])
def test_a_matrix_is_read_however_it_is_punctuated(text):
    assert format_matrix(parse_matrix(text)) == " ".join(SCALE.split())


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ([("Image", "Probe", SCALE[:-2])], "ImageToProbe: a matrix needs 16 numbers, not 15"),
        ([("Image", "Probe", format_matrix(parse_matrix(SCALE).T))], "row by row"),
        ([("Image", "Probe", SCALE), ("Probe", "Tip", SCALE), ("Tip", "Image", SCALE)], "loop"),
        ([("ImageToProbe", "Probe", SCALE)], 'without "To"'),
        ([("Image", "Probe", "<")], "not valid XML"),
    ],
)
def test_a_bad_configuration_names_its_fault(tmp_path, transforms, cause):
    with pytest.raises(InputError, match=cause):
        read_configuration(configuration(tmp_path, *transforms))


def test_a_configuration_gives_its_transforms_by_name(tmp_path):
    transforms = read_configuration(configuration(tmp_path, ("image", "Probe", SCALE)))
    assert transforms["ImageToProbe"][:3, 3].tolist() == [1, 2, 3]
