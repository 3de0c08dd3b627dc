"""Routes for clouds that are in a world frame already. The poses then only say where the sensor was.

Where that is not known, a scan says so in `no_sensor`, which matters only to ranges and beams.
"""

from __future__ import annotations

from voxcli.sources.bags.lidars import is_body, lidar_on
from voxcli.sources.bags.links import BodyPoses, Links, Locate, PoseOf, chained
from voxcli.sources.bags.worlds import acts_as_a_world, has_a_robots_name, movers_in
from voxcli.sources.poses.routes import Placed
from voxcli.sources.scans import NoPose
from voxcli.support.motion import IDENTITY

_SENSOR = "the sensor: "
_NAME_THE_SENSOR = "give --pose-frame the sensor's frame"


def by_tf(links: Links, world: str, frame: str) -> Locate:
    """For clouds in `frame`, and a map in `world`."""
    pose_of = links.between(world, frame)
    if links.pose_frame:
        links.require(frame, links.pose_frame, "give --pose-frame one of them")
        return _with_sensor(links, pose_of, links.between(frame, links.pose_frame, label=_SENSOR))
    movers = [name for name in movers_in(frame, links.tree, links.bag.paths) if links.tree.joins(frame, name)]
    if len(movers) != 1:
        why = NoPose(
            f"the clouds are in {frame} already, and tf does not say which frame measured them",
            _NAME_THE_SENSOR,
        )
        return lambda place: Placed(pose_of(place), None, why)
    sensor, doubt = _sensor_on(links, movers[0])
    return _with_sensor(links, pose_of, links.between(frame, sensor, label=_SENSOR), doubt)


def by_poses(links: Links, poses: BodyPoses, frame: str) -> Locate:
    """For clouds in `frame`, and a map in the poses' world."""
    world = poses.world or frame
    if world != frame and links.tree.joins(world, frame):
        in_frame = poses._replace(pose_of=chained(links.between(frame, world, label=_SENSOR), poses.pose_of))
        return _with_sensor(links, links.between(world, frame), *_sensor_by_poses(links, in_frame, frame))
    if has_a_robots_name(frame):
        raise links.error(
            f"the clouds are in {frame}, which is named like a sensor, but is the poses' world",
            f"give --pose-frame {frame} if they are to be moved, and else --poses none",
        )
    if not (poses.world or links.pose_frame or acts_as_a_world(frame, links.tree, links.bag.paths)):
        raise links.error(
            f"the clouds are in {frame}, and only that name says that they are in the world already",
            f"give --pose-frame {frame} if they are to be moved, and else --pose-frame sensor",
        )
    links.route.went_through(frame)
    sensor_of, doubt = _sensor_by_poses(links, poses, frame)
    if world != frame:
        cause = f"no tf link leads from {world}, which the poses are in, to the clouds' frame, {frame}"
        doubt = NoPose(cause, "give --poses a source in the clouds' frame")
    return _with_sensor(links, lambda place: IDENTITY, sensor_of, doubt)


def _sensor_by_poses(links: Links, poses: BodyPoses, frame: str) -> tuple[PoseOf, NoPose | None]:
    """The sensor's pose in the clouds' frame, and why it may be only the body's."""
    body, tree = poses.body, links.tree
    sensor, doubt = (links.pose_frame, None) if links.pose_frame or not body else _sensor_on(links, body)
    if sensor and body and sensor != body and tree.joins(body, sensor):
        return chained(poses.pose_of, links.between(body, sensor, poses.frames, label=_SENSOR)), doubt
    if sensor and sensor != body and tree.joins(frame, sensor):
        return links.between(frame, sensor, label=_SENSOR), doubt
    if sensor and body and sensor != body:
        doubt = NoPose(f"no tf link leads from {body} to {sensor}", "give --mount in place of --pose-frame")
    links.route.went_through(*poses.frames, sensor or body or "sensor", label=_SENSOR)
    return poses.pose_of, doubt


def _sensor_on(links: Links, mover: str) -> tuple[str, NoPose | None]:
    """The lidar that a moving frame carries. With none, that is the frame itself, unless it is a base."""
    if links.request.mount is not None:
        return mover, None
    lidar = lidar_on(mover, links.tree, links.bag.topic)
    if lidar.mount is not None:
        return lidar.frame, None
    return mover, NoPose(lidar.fault, f"{_NAME_THE_SENSOR}, or --mount") if is_body(mover) else None


def _with_sensor(links: Links, pose_of: PoseOf, sensor_of: PoseOf, doubt: NoPose | None = None) -> Locate:
    """A registered cloud is in its place even if the sensor's pose at its time is not known."""
    mounted = links.mounted(sensor_of)

    def locate(place: int) -> Placed:
        pose = pose_of(place)
        try:
            return Placed(pose, mounted(place), doubt)
        except NoPose as why:
            if links.request.max_gap is not None:
                raise
            return Placed(pose, None, why.with_traceback(None))

    return locate
