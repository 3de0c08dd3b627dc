"""Routes for clouds that are in a world frame already. The poses then only say where the sensor was."""

from __future__ import annotations

import bisect
import contextlib

from voxcli.sources.bags.links import BodyPoses, Links, Locate, PoseOf, chained
from voxcli.sources.bags.worlds import has_a_robots_name, movers_in
from voxcli.sources.poses.routes import Placed
from voxcli.sources.poses.trajectory import NoPose
from voxcli.support.motion import IDENTITY, Matrix
from voxcli.support.words import some_of

_SENSOR = "the sensor: "


def by_tf(links: Links, world: str, frame: str) -> Locate:
    """For clouds in `frame`, and a map in `world`."""
    if links.pose_frame:
        links.require(frame, links.pose_frame, "give --pose-frame one of them")
        sensor_of = links.between(frame, links.pose_frame, label=_SENSOR)
    else:
        movers = [
            name for name in movers_in(frame, links.tree, links.bag.paths) if links.tree.joins(frame, name)
        ]
        if len(movers) != 1:
            links.warn(
                f"the clouds are in {frame} already, so ranges and beams start at its origin; give "
                "--pose-frame the sensor's frame"
            )
            pose_of = links.between(world, frame)
            return lambda place: Placed(pose_of(place))
        _warn_if_it_carries_the_sensor(links, movers[0])
        sensor_of = links.between(frame, movers[0], label=_SENSOR)
    return _with_sensor(links, links.between(world, frame), sensor_of)


def by_poses(links: Links, poses: BodyPoses, frame: str) -> Locate:
    """For clouds in `frame`, and a map in the poses' world."""
    world = poses.world or frame
    if world != frame and links.tree.joins(world, frame):
        in_frame = poses._replace(pose_of=chained(links.between(frame, world, label=_SENSOR), poses.pose_of))
        return _with_sensor(links, links.between(world, frame), _sensor_by_poses(links, in_frame, frame))
    if world != frame:
        links.warn_of_assuming(world, f"the clouds' frame, {frame}")
    if world != frame or has_a_robots_name(frame) or not (poses.body or links.pose_frame):
        links.warn(
            f"the clouds are in {frame}, which is taken to be the world, so that they are not moved twice; "
            f"if it is the sensor's frame, give --pose-frame {frame}"
        )
    links.route.went_through(frame)
    return _with_sensor(links, lambda place: IDENTITY, _sensor_by_poses(links, poses, frame))


def _sensor_by_poses(links: Links, poses: BodyPoses, frame: str) -> PoseOf:
    """The sensor's pose in the clouds' frame."""
    sensor, body, tree = links.pose_frame, poses.body, links.tree
    if sensor and body and tree.joins(body, sensor):
        return chained(poses.pose_of, links.between(body, sensor, poses.frames, label=_SENSOR))
    if sensor and tree.joins(frame, sensor):
        return links.between(frame, sensor, label=_SENSOR)
    if sensor and body:
        links.warn_of_assuming(body, sensor)
    elif body:
        _warn_if_it_carries_the_sensor(links, body)
    links.route.went_through(*poses.frames, sensor or body or "sensor", label=_SENSOR)
    return poses.pose_of


def _warn_if_it_carries_the_sensor(links: Links, body: str) -> None:
    if links.request.mount is None and (carried := links.tree.children(body)):
        links.warn(
            f"ranges and beams start at {body}, which carries {some_of(carried)}; give --pose-frame the "
            "sensor's frame"
        )


def _with_sensor(links: Links, pose_of: PoseOf, sensor_of: PoseOf) -> Locate:
    mounted = links.mounted(_or_nearest(links, sensor_of) if links.request.max_gap is None else sensor_of)
    return lambda place: Placed(pose_of(place), mounted(place))


def _or_nearest(links: Links, sensor_of: PoseOf) -> PoseOf:
    """A registered cloud is in its place even if the sensor's pose at its time is not known."""
    known = {}
    for place, scan in enumerate(links.recording.scans):
        if not scan.fault:
            with contextlib.suppress(NoPose):
                known[place] = sensor_of(place)
    places = list(known)

    def nearest(place: int) -> Matrix:
        if place in known:
            return known[place]
        links.warn(
            "the sensor's pose is not known at the times of some scans, so their ranges and beams start "
            "where it was nearest in time, or else at the origin; --max-gap leaves them out"
        )
        after = bisect.bisect(places, place)
        around = places[max(after - 1, 0) : after + 1]
        return known[min(around, key=lambda one: abs(one - place))] if around else IDENTITY

    return nearest
