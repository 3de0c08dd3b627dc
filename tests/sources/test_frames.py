"""The route from a bag's poses to its points. The expected values follow tf2's rules."""

import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sources import bags

import voxcli

pytestmark = pytest.mark.usefixtures("cli")

SCAN_TIMES = [0.0, 0.1, 0.2, 0.3]
POSE_TIMES = [round(-0.03 + 0.05 * step, 2) for step in range(9)]


def clouds(frame="lidar", topic="/points", times=SCAN_TIMES, late=0.03):
    """Each has one point, beside the origin of its frame."""
    found = []
    for time in times:
        name, kind, _, values = bags.cloud(time, np.float32([[0, 1, 0, 0]]), topic)
        values["header"]["frame_id"] = frame
        found.append((name, kind, bags.START + round((time + late) * 1e9), values))
    return found


def driving(parent="odom", child="lidar", topic="/tf", start=0, times=POSE_TIMES):
    return [bags.link(topic, time, parent, child, (start + 10 * time, 0, 0), 0) for time in times]


def fixed(parent, child, x, topic="/tf_static"):
    return bags.link(topic, 0, parent, child, (x, 0, 0), 0)


def odometry(times=POSE_TIMES, parent="odom", child="base_link", start=0, topic="/odom"):
    found = [(topic, *bags.odometry(time, (start + 10 * time, 0, 0), 0)[1:]) for time in times]
    for *_, values in found:
        values["header"]["frame_id"], values["child_frame_id"] = parent, child
    return found


def stamped_poses():
    return [bags.pose(time, (10 * time, 0, 0), 0) for time in POSE_TIMES]


def write_tum(times=POSE_TIMES, late=0):
    rows = (f"{bags.START / 1e9 + time + late:.4f} {10 * time} 0 0 0 0 0 1\n" for time in times)
    Path("poses.txt").write_text("".join(rows))
    return "poses.txt"


def mapped(messages, poses, **options):
    cloud = voxcli.read(bags.write("mcap", messages), poses=poses, **options)
    return pytest.approx(cloud["x"].tolist(), abs=1e-4), " ".join(cloud.warnings)


def beam_starts(messages, poses, **options):
    grid = voxcli.occupancy(bags.write("mcap", messages), voxcli.Grid(1), poses=poses, **options)
    return pytest.approx(grid.sensors[:, 0].tolist(), abs=1e-4)


@pytest.mark.parametrize(("robot", "start"), [("r1", 0), ("r2", 100)])
@pytest.mark.parametrize("poses", ["tf:odom", "auto"])
def test_each_robot_has_its_own_topics(robot, start, poses):
    messages = [fixed("base_link", "lidar", 0.5)]
    for name, x in (("r1", 0), ("r2", 100)):
        messages += [*clouds(topic=f"/{name}/points"), *odometry(start=x, topic=f"/{name}/odom")]
        messages += driving(child="base_link", topic=f"/{name}/tf", start=x)
    assert mapped(messages, poses, topic=f"/{robot}/points") == ([start + 0.5 + n for n in range(4)], "")


def test_robots_that_cannot_be_told_apart():
    with pytest.raises(voxcli.DataError, match="tf topics of /r1, /r2 all move the frame lidar"):
        mapped([*clouds(), *driving(topic="/r1/tf"), *driving(topic="/r2/tf", start=100)], "tf:odom")


def test_a_frame_changes_its_parent():
    links = [*driving("a", times=[-0.03, 0.05, 0.15]), *driving("b", times=[0.25, 0.35])]
    messages = [*clouds(), *links, fixed("map", "a", 0), fixed("map", "b", 5)]
    # Between two parents, tf2 keeps the earlier transform.
    assert mapped(messages, "tf:map") == ([0, 1, 1.5, 8], "")


@pytest.mark.parametrize("topic", ["/tf_static", "/tf"])
def test_a_mount_that_two_nodes_publish(topic):
    messages = [*clouds(), *odometry(), fixed("base_link", "lidar", 0.5)]
    assert mapped([*messages, fixed("base_link", "lidar", 0.5000001)], "/odom") == ([0.5, 1.5, 2.5, 3.5], "")
    messages.append(fixed("base_link", "lidar", 0.9, topic))
    with pytest.raises(voxcli.DataError, match=r"the tf link to lidar.*static.*--mount"):
        mapped(messages, "/odom")
    assert mapped(messages, "/odom", mount="0.9,0,0") == ([0.9, 1.9, 2.9, 3.9], "")


@pytest.mark.parametrize(
    ("stamps", "is_reset"),
    [
        ([0, 1, 2, 3, 4, 5] * 2, True),
        ([3, 4, 5, 6, 7, 5, 0, 1, 2, 3, 4, 5], True),
        ([0, 1, 3, 4, 5, 2, 6], False),
    ],
)
def test_a_clock_that_goes_back(stamps, is_reset):
    messages = clouds(times=[stamp / 20 for stamp in stamps])
    messages = [(*one[:2], bags.START + place * 10**7, one[3]) for place, one in enumerate(messages)]
    if is_reset:
        with pytest.raises(voxcli.DataError, match=r"goes back by 0\.25 s after 6 scans"):
            mapped([*messages, *driving()], "tf:odom")
    else:
        assert mapped([*messages, *driving()], "tf:odom")[0] == [stamp / 2 for stamp in stamps]


def test_a_lidar_with_two_places_on_the_frame_of_its_clouds():
    messages = [
        *clouds("base_link"),
        *odometry(),
        fixed("base_link", "lidar", 1),
        fixed("base_link", "lidar", 2),
    ]
    assert mapped(messages, "/odom", max_range=9) == ([0, 1, 2, 3], "")
    with pytest.raises(voxcli.DataError, match=r"several places on base_link.*--sensor"):
        beam_starts(messages, "/odom")
    assert beam_starts(messages, "/odom", sensor=(2, 0, 0)) == [2, 3, 4, 5]


def test_tf_that_alternates_between_two_parents():
    links = [*driving(times=POSE_TIMES[::2]), *driving("map", start=7, times=POSE_TIMES[1::2])]
    with pytest.raises(voxcli.DataError, match="alternates between the parents odom, map"):
        mapped([*clouds(), *links, fixed("map", "odom", 7)], "tf:odom")


@pytest.mark.parametrize("linked", [False, True])
def test_odometry_that_alternates_between_two_parents(linked):
    poses = [*odometry(POSE_TIMES[::2], child="lidar"), *odometry(POSE_TIMES[1::2], "map", "lidar", 100)]
    xs, said = mapped([*clouds(), *poses, *[fixed("map", "odom", 100)] * linked], "/odom")
    assert xs == [0, 1, 2, 3] and ("tf brings them" if linked else "4 have no tf link") in said


@pytest.mark.parametrize("child", ["lidar", "wheel"])
def test_an_invalid_transform_is_skipped(child):
    bad = bags.link("/tf", 0.1, "odom", child, (50, 0, 0), 0)
    bad[3]["transforms"][0]["transform"]["rotation"]["w"] = 0.0
    xs, said = mapped([*clouds(), *driving(), bad, fixed(child, child, 1, "/tf")], "tf:odom")
    assert xs == [0, 1, 2, 3] and ("skipped 2 invalid" in said) == (child == "lidar")


def test_a_link_above_the_route_need_not_cover_the_scans():
    assert mapped([*clouds(), *driving(), *driving("map", "odom", times=[5, 6])], "tf:odom") == (
        [0, 1, 2, 3],
        "",
    )


def test_a_loop_in_tf():
    links = [fixed("a", "lidar", 1), fixed("lidar", "a", 1), *driving("a", "map", times=[8, 9])]
    with pytest.raises(voxcli.DataError, match="loop"):
        mapped([*clouds(), *links], "tf:map")


def test_a_bag_without_poses_is_joined_only_on_request():
    with pytest.raises(voxcli.DataError, match=r"may have moved between its 4 scans.*--poses none"):
        mapped(clouds(), None)
    assert mapped(clouds(), "none") == ([0, 0, 0, 0], "")


def test_thousands_of_frames():
    chain = [fixed(f"f{n}", f"f{n + 1}", 0.001) for n in range(3000)]
    assert mapped([*clouds("f3000"), *driving(child="f0"), *chain], "tf:odom") == ([3, 4, 5, 6], "")


def test_a_map_goes_on_without_the_scans_that_have_no_pose():
    messages = [*clouds(times=np.arange(8) / 10), *odometry([0.25, 0.45, 0.65], child="lidar")]
    xs, said = mapped(messages, "auto")
    assert xs == [3, 4, 5, 6] and "4 of 8 scans have no pose" in said and "drive.mcap#7" in said


@pytest.mark.parametrize("source", ["topic", "file"])
def test_poses_of_the_body_that_carries_the_lidar(cli, source):
    messages = [*clouds(), *stamped_poses(), fixed("base_link", "lidar", 0.5)]
    poses = "/pose" if source == "topic" else write_tum()
    if source == "topic":
        xs, said = mapped(messages, poses)
        assert xs == [0.5, 1.5, 2.5, 3.5] and "taken to move base_link" in said
    else:
        with pytest.raises(voxcli.DataError, match=r"lidar, or base_link.*--pose-frame"):
            mapped(messages, poses)
    assert mapped(messages, poses, pose_frame="lidar") == ([0, 1, 2, 3], "")
    assert mapped(messages, poses, pose_frame="base_link") == ([0.5, 1.5, 2.5, 3.5], "")
    assert mapped(messages, poses, mount=(2, 0, 0)) == ([2, 3, 4, 5], "")
    facts = cli("info", "drive.mcap", "--poses", poses, "--pose-frame", "base_link", "--json").json
    assert facts["trajectory"]["frames"] == [f"{'map' if source == 'topic' else 'world'} > base_link > lidar"]
    with pytest.raises(voxcli.DataError, match="no tf link leads from imu to lidar"):
        mapped(messages, poses, pose_frame="imu")


def test_frames_that_no_link_joins():
    with pytest.raises(voxcli.DataError, match=r"no tf link leads from base_link to lidar.*--mount"):
        mapped([*clouds(), *odometry()], "/odom")
    assert mapped([*clouds(), *odometry()], "/odom", mount="0,0,0") == ([0, 1, 2, 3], "")
    messages = [*clouds(), *driving(child="base_link")]
    assert mapped(messages, "tf:odom", pose_frame="base_link", mount="2,0,0") == ([2, 3, 4, 5], "")


@pytest.mark.parametrize("world", ["camera_init", "site", "odom_lidar"])
@pytest.mark.parametrize("source", ["tf", "odometry", "file"])
def test_clouds_that_are_in_the_world_already(world, source):
    messages = [*clouds(world), *driving(world, "body"), *odometry(parent=world, child="body")]
    poses = {"tf": f"tf:{world}", "odometry": "/odom", "file": write_tum()}[source]
    assert mapped(messages, poses)[0] == [0, 0, 0, 0]
    assert beam_starts(messages, poses) == [0, 1, 2, 3]
    messages.append(fixed("body", "lidar", 0.5))
    assert source == "file" or beam_starts(messages, poses) == [0.5, 1.5, 2.5, 3.5]
    assert mapped(messages, poses, pose_frame="lidar") == ([0, 0, 0, 0], "")
    assert beam_starts(messages, poses, pose_frame="lidar") == [0.5, 1.5, 2.5, 3.5]


def test_clouds_in_odom_go_into_the_map():
    messages = [*clouds("odom"), *driving(child="base_link"), fixed("map", "odom", 7)]
    assert mapped(messages, "tf:map") == ([7] * 4, "")
    with pytest.raises(voxcli.DataError, match="tf fixes no lidar's frame to base_link"):
        beam_starts(messages, "tf:map")
    assert beam_starts([*messages, fixed("base_link", "lidar", 1)], "tf:map") == [8, 9, 10, 11]


def test_registered_clouds_stay_where_the_sensors_pose_is_not_known():
    messages = [*clouds("odom"), *odometry([0.05, 0.25], child="lidar")]
    assert mapped(messages, "/odom") == ([0] * 4, "")
    assert beam_starts(messages, "/odom") == [1, 2]
    assert mapped(messages, "/odom", max_gap=1)[0] == [0] * 2


def test_a_driver_that_calls_the_sensors_frame_map():
    with pytest.raises(voxcli.DataError, match=r"--pose-frame map if .* else --pose-frame sensor"):
        mapped(clouds("map"), write_tum())
    assert mapped(clouds("map"), write_tum(), pose_frame="sensor") == ([0] * 4, "")
    assert beam_starts(clouds("map"), write_tum(), pose_frame="sensor") == [0, 1, 2, 3]
    assert mapped(clouds("map"), write_tum(), pose_frame="map") == ([0, 1, 2, 3], "")


@pytest.mark.parametrize("late", [0.08003, 0.1])
@pytest.mark.parametrize("clock", [None, "recorded"])
def test_kiss_icps_poses_are_on_the_times_of_recording(cli, late, clock):
    assert mapped(clouds(late=late), write_tum(SCAN_TIMES, late), clock=clock) == ([0, 1, 2, 3], "")
    assert "times of recording" in cli("info", "drive.mcap", "--poses", "poses.txt").out


def test_a_sensor_with_a_clock_of_its_own():
    messages = [*clouds(times=np.array(SCAN_TIMES) - 5000, late=5000), *odometry(child="lidar")]
    with pytest.raises(voxcli.DataError, match="--clock recorded"):
        mapped(messages, "/odom")
    assert mapped(messages, "/odom", clock="recorded") == ([0, 1, 2, 3], "")


def test_stamps_that_stand_still():
    messages = [one for time in SCAN_TIMES for one in clouds(times=[0], late=time)]
    with pytest.raises(voxcli.DataError, match="--clock recorded"):
        mapped([*messages, *odometry(child="lidar")], "/odom")


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_against_tf2(seed):
    if not Path("/usr/lib/python3/dist-packages/tf2_py").exists():
        pytest.skip("Debian's python3-tf2 is not installed")
    rng, frames, links = np.random.default_rng(seed), ["f0", "f1", "f2", "f3", "f4", "lidar"], []
    for place, child in enumerate(frames[1:], 1):
        is_static = rng.random() < 0.3
        other, (handed_over, handed_back) = rng.integers(max(place - 1, 1)), np.sort(rng.random(2)) * 0.6
        for time in [0] if is_static else np.sort(rng.choice(np.arange(-9, 60), 12, replace=False)) / 100:
            parent = frames[other if handed_over < time < handed_back else place - 1]
            link = bags.link("/tf_static" if is_static else "/tf", time, parent, child, rng.normal(size=3), 0)
            turn = rng.normal(size=4)
            turn *= (is_static or rng.random() < 0.9) / np.linalg.norm(turn)
            link[3]["transforms"][0]["transform"]["rotation"] = dict(zip("xyzw", turn.tolist(), strict=True))
            links.append(link)
    times, target = (np.arange(50) / 100 + 0.004).tolist(), frames[seed % 4]
    job = pickle.dumps((links, target, "lidar", [bags.START + round(time * 1e9) for time in times]), 4)
    script = Path(__file__).with_name("ask_tf2.py")
    ran = subprocess.run(["/usr/bin/python3", "-E", script], input=job, capture_output=True, check=True)
    points, point = [], np.array([0, 1, 0])
    for x, y, z, *axis, w in filter(None, json.loads(ran.stdout)):
        points.append(point + 2 * np.cross(axis, np.cross(axis, point) + w * point) + np.array([x, y, z]))
    cloud = voxcli.read(bags.write("mcap", [*clouds(times=times), *links]), poses=f"tf:{target}")
    # ROS 1 interpolates in float seconds since 1970, which are a quarter of a microsecond apart.
    np.testing.assert_allclose(np.column_stack([cloud[axis] for axis in "xyz"]), points, atol=2e-4)


@pytest.mark.parametrize("poses", ["tf:odom", "auto"])
def test_only_another_robots_poses(poses):
    messages = [
        *clouds(topic="/r1/points"),
        *driving(topic="/r2/tf"),
        *odometry(child="lidar", topic="/r2/odom"),
    ]
    with pytest.raises(voxcli.DataError, match="another robot's"):
        mapped(messages, poses)
    assert mapped(messages, "/r2/odom") == ([0, 1, 2, 3], "")


def test_a_robots_name_deeper_in_the_topic():
    messages = [
        *clouds(topic="/sensors/r2/points"),
        *driving(topic="/r1/tf", start=9),
        *driving(topic="/r2/tf"),
    ]
    assert mapped(messages, "tf:odom") == ([0, 1, 2, 3], "")


def test_a_sensor_that_tracks_something_is_no_world():
    messages = [*clouds("pandar"), *odometry(), fixed("pandar", "base_link", 0), *driving("pandar", "tag")]
    assert mapped(messages, "/odom") == ([0, 1, 2, 3], "")


def test_a_lidar_on_a_gimbal():
    assert mapped([*clouds(), *stamped_poses(), *driving("base_link")], "/pose")[0] == [0, 2, 4, 6]


def test_scans_in_no_frame_or_an_unknown_one():
    messages = [*clouds(times=[0, 0.3]), *clouds("", times=[0.1]), *clouds("other", times=[0.2]), *driving()]
    xs, said = mapped(messages, "tf:odom")
    assert xs == [0, 1, 3] and "no tf link leads to its frame, other" in said


def test_ranges_in_a_registered_cloud_with_no_poses():
    bag = bags.write("mcap", clouds("camera_init"))
    with pytest.raises(voxcli.DataError, match="start at its origin"):
        voxcli.read(bag, scan=1, max_range=5)
    with pytest.raises(voxcli.DataError, match="start at its origin"):
        voxcli.occupancy(bag, voxcli.Grid(1), scan=1)
    assert not voxcli.read(bag, scan=1).warnings
