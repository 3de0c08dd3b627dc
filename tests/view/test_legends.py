"""What colours mean: scales, causes of drops, and the classes of known datasets."""

import itertools
import json

import numpy as np
import pytest
from support import SAMPLES
from view.markers import BIRDS_EYE, pixels, write_ply
from view.pages import hover_over

import voxcli
from voxcli.options.table import CAUSES
from voxcli.view.canvas import text_width
from voxcli.view.colours import CLASSES, MISSING, RAMP
from voxcli.view.overlay import FATES


def lab(colours):
    """CIELAB, in which a distance of 20 is plain to see even between dots."""
    rgb = np.array(colours) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    matrix = np.array([(0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505)])
    x, y, z = np.cbrt(linear @ matrix.T / matrix.sum(axis=1)).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


@pytest.mark.parametrize("cause", sorted(CAUSES.keys() - {"non_finite"}))
def test_each_cause_has_a_colour_and_a_letter_of_its_own(cause):
    others = [fate for name, fate in FATES.items() if name != cause]
    colours = [*(fate.colour for fate in others), *CLASSES, *RAMP, MISSING]
    assert np.linalg.norm(lab(colours) - lab(FATES[cause].colour), axis=1).min() > 20
    assert FATES[cause].letter not in [fate.letter for fate in others]


def test_the_picture_and_the_terminal_say_what_their_scale_is(cli, draw, tmp_path, written):
    xyz = [(number, 0, 0) for number in range(300)] + [(0, 0, 0)]
    cloud = write_ply(tmp_path / "row.ply", xyz, speed=np.r_[np.arange(299.0), np.inf, 0])
    for colour, words in {
        "count": ["logarithmic"],
        "speed": ["1st to 99th percentile", "NaN or infinite"],
    }.items():
        written.clear()
        options = (cloud, "--voxel-size", 1, "--color", colour)
        draw(*options)
        legend = [text for text, x, y in written if x < 620 and y > 750]
        for said in (" ".join(legend), cli("view", *options, "--terminal").out):
            assert all(word in said for word in words)
        assert colour != "count" or legend[1:] == ["1", "2"]


def test_no_axis_numbers_of_the_oblique_view_collide(draw, tmp_path, written):
    draw(write_ply(tmp_path / "ends.ply", [(-100, -100, -100), (99, 99, 99)]), "--voxel-size", 1)
    labels = [(x, y, text_width(text)) for text, x, y in written if x > 636 and 92 < y < 712]
    assert len(labels) > 10
    for (x, y, width), (other_x, other_y, _) in itertools.combinations(labels, 2):
        assert abs(y - other_y) >= 14 or abs(x - other_x) > width


@pytest.fixture
def legend(cli, tmp_path):
    """The terminal's legend for one voxel of each label, which come from a file of the given kind."""

    def run(labels, file, *flags):
        write_ply(tmp_path / "row.ply", [(number, 0, 0) for number in range(len(labels))])
        if file.endswith(".npy"):
            np.save(file, labels)
        else:
            np.array(labels, "<u4" if file.endswith(".label") else "u1").tofile(file)
        ran = cli("view", "row.ply", "--voxel-size", 1, "--labels", file, *flags, "--terminal")
        return " ".join(ran.out[ran.out.index("\nlabel") :].split())

    return run


@pytest.mark.parametrize(
    ("labels", "file", "flags", "expected"),
    [
        ([10, 40], "a.label", "", "label, SemanticKITTI classes: a 10 car b 40 road"),
        ([17, 24], "a.bin", "", "label, nuScenes classes: a 17 car b 24 driveable surface"),
        ([48, 252], "a.npy", "", "label, SemanticKITTI classes: a 48 sidewalk b 252 moving-car"),
        (
            [13, 60],
            "a.npy",
            "--label-map semantickitti",
            "label, SemanticKITTI classes: a 5 other-vehicle b 9 road",
        ),
        ([3, 16], "a.npy", "--label-map nuscenes", "label, nuScenes classes: a 3 bus b 7 pedestrian"),
        ([4, 99], "a.npy", "--classes nuscenes-mapped", "label, nuScenes classes: a 4 car b 99"),
        ([10, 40], "a.npy", "", "label: a 10 b 40"),
        ([0, 1], "a.label", "", "label: a 0 b 1"),
        ([10, 22], "a.label", "", "label: a 10 b 22"),
        ([10, 40], "a.label", "--classes none", "label: a 10 b 40"),
        ([10, 40], "a.label", "--label-map swap.json", "label: a 10 b 40"),
    ],
)
def test_classes_are_named_only_where_the_dataset_is_known(legend, tmp_path, labels, file, flags, expected):
    (tmp_path / "swap.json").write_text(json.dumps({10: 40, 40: 10}))
    assert legend(labels, file, *flags.split()) == expected


def test_a_stored_result_keeps_its_classes_and_their_usual_colours(cli, draw, view, tmp_path):
    cloud = write_ply(tmp_path / "two.ply", [(0, 0, 0), (2, 0, 0)], kind=np.int32([17, 30]))
    cli("voxelize", cloud, "--voxel-size", 1, "--labels", "kind", "--label-map", "nuscenes", "-o", "r.npz")
    image = pixels(draw("r.npz"), BIRDS_EYE)
    assert [(image == colour).all(axis=2).sum() > 1000 for colour in ((255, 158, 0), (0, 175, 0))] == [
        True
    ] * 2
    assert hover_over(view("r.npz"), (0, 175, 0))["label"] == "16 vegetation"


def test_the_picture_lists_every_named_class(draw, written):
    picture = draw(SAMPLES / "street.bin", "--labels", SAMPLES / "street.label", "--voxel-size", 0.2)
    labels = np.unique(np.fromfile(SAMPLES / "street.label", "<u4") & 0xFFFF)
    keys = [(text, y) for text, x, y in written if x < 620 and y > 770]
    assert [int(text.split()[0]) for text, _ in keys] == labels.tolist()
    assert keys[-1][1] + 8 < len(pixels(picture))


def test_minkunet_s_labels_have_their_names():
    from voxcli.view import classes

    voxelizer = voxcli.Voxelizer.from_preset("semantickitti-minkunet", model_input=True)
    named = classes.after_map(None, voxelizer(np.zeros((1, 4), "f4")).meta["label_map"]).classes
    assert [named[label][0] for label in (0, 8, 19)] == ["car", "road", "unlabeled"]
