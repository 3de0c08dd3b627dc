"""The route from a source of poses to a bag's clouds, through the bag's named frames."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Callable

from voxcli.errors import DataError, UsageError
from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.sources.bags import registered
from voxcli.sources.bags.lidars import is_body
from voxcli.sources.bags.links import BodyPoses, Links, Locate, PoseOf, chained
from voxcli.sources.bags.namespaces import is_another_robots, namespace_of, shared_names
from voxcli.sources.bags.pose_log import frame_name, topic_types
from voxcli.sources.bags.pose_topics import pose_topics, read_topic
from voxcli.sources.bags.tf import Tree
from voxcli.sources.bags.worlds import acts_as_a_world, has_a_worlds_name, is_world
from voxcli.sources.poses.matching import match_by_stamps
from voxcli.sources.poses.routes import Placed, Route, from_file, not_the_lidars
from voxcli.sources.poses.trajectory import Interpolator
from voxcli.sources.scans import BagClouds, NoPose, Recording
from voxcli.support.motion import IDENTITY
from voxcli.support.words import some_of
from voxcli.warning import DataWarning


def for_bag(
    recording: Recording, bag: BagClouds, request: Request, route: Route, interpolator: Interpolator
) -> Locate:
    """Where each scan is, by its place. A route is worked out for each frame that the clouds are in."""
    asked = None if request.poses == "auto" else request.poses
    named = asked if isinstance(asked, str) and not os.path.isfile(asked) else None  # a topic, or tf:FRAME
    is_file = asked is not None and named is None
    if request.calib is not None and not is_file:
        raise UsageError("--calib turns a camera's poses into the lidar's; give it with a file of --poses")
    tree = Tree(bag.paths, [bag.topic, named] if named else [bag.topic])
    links, route.later_warnings = (
        Links(recording, bag, request, tree, route, interpolator),
        tree.check_used_links,
    )
    counts = collections.Counter(filter(None, bag.frames))
    usual = max(counts, key=counts.__getitem__, default="")
    route_to: Callable[[str], Locate]
    if is_file:
        pose_of, frames, body = from_file(recording, request, route, interpolator)
        route_to = functools.partial(_by_poses, links, BodyPoses(pose_of, "", "", frames, body))
    elif named and named.startswith("tf:"):
        route.source, route.how = f"{named} in {recording.source}", "by tf, at the scans' times"
        route_to = functools.partial(_by_tf, links, frame_name(named[3:]))
    else:
        route_to = functools.partial(_by_poses, links, _of_topic(links, _choose_topic(links, named), usual))
    route_to = functools.cache(route_to)

    def locate(place: int) -> Placed:
        frame = bag.frames[place] or usual  # an empty cloud often names none
        try:
            own = route_to(frame)
        except DataError:
            if frame == usual:
                raise
            raise NoPose(f"no tf link leads to its frame, {frame}", "leave it out with --frames") from None
        return own(place)

    return locate


def _choose_topic(links: Links, asked: str | None) -> str:
    bag = links.bag
    topics = pose_topics(bag.paths)
    if asked is None:
        nearness = {name: shared_names(namespace_of(name), bag.topic) for name in topics}
        chosen = [name for name in topics if nearness[name] == max(nearness.values())]
        cause = f"has {len(topics)} topics of poses"
    else:
        chosen = [name for name in topics if name.lstrip("/") == asked.lstrip("/")]
        cause = f"has no poses on {asked}, and that is not a file"
    if len(chosen) != 1:
        frames = sorted(
            set(links.tree.frames) - {*bag.frames}, key=lambda name: (not has_a_worlds_name(name), name)
        )
        choices = some_of([*topics, *(f"tf:{name}" for name in frames)]) or "a file"
        raise DataError(f"{links.recording.source}: {cause}; give --poses one of {choices}")
    if asked is None and is_another_robots(namespace_of(chosen[0]), bag.topic, topic_types(bag.paths)):
        cause = f"{chosen[0]} may be another robot's than {bag.topic}"
        raise links.error(cause, f"if it is not, give --poses {chosen[0]}")
    return chosen[0]


def _of_topic(links: Links, topic: str, frame: str) -> BodyPoses:
    def suits(body: str) -> bool:
        return body == links.pose_frame if links.pose_frame else links.tree.joins(body, frame)

    poses, world, body, warnings = read_topic(links.bag.paths, topic, links.tree, suits)
    links.route.source = poses.source
    links.route.warnings += warnings
    pose_of = links.route.take(match_by_stamps(poses, links.recording, links.interpolator), poses)
    return BodyPoses(pose_of, world, body, (world or "world",))


def _moved_by(pose_of: PoseOf) -> Locate:
    return lambda place: Placed(pose_of(place))


def _by_tf(links: Links, world: str, frame: str) -> Locate:
    """The route for `--poses tf:WORLD`, to clouds in `frame`."""
    body, has_mount = links.pose_frame, links.request.mount is not None
    fix = "record /tf and /tf_static, or give --pose-frame with --mount, or --poses another source"
    if frame != body and (frame == world or is_world(frame, links.tree, links.bag.paths)):
        links.require(world, frame, fix)
        return registered.by_tf(links, world, frame)
    if has_mount and body:
        links.require(world, body, fix)
        return _moved_by(links.mounted(links.between(world, body, after=(f"{frame} (by --mount)",))))
    links.require(world, frame, fix)
    cause = f"tf leads to the clouds' frame, {frame}"
    if has_mount:
        raise links.error(
            f"{cause}, so --mount is not needed", "leave it out, or give --pose-frame the body that it is on"
        )
    if body:
        links.route.warnings.append(not_used("pose_frame", cause, "to go another way, give --mount as well"))
    return _moved_by(links.between(world, frame))


def _by_poses(links: Links, poses: BodyPoses, frame: str) -> Locate:
    """The route from the poses of a topic or a file, to clouds in `frame`."""
    body, tree = links.pose_frame or poses.body, links.tree
    is_on_the_body = bool(body) and tree.joins(body, frame, rigidly=True)
    is_the_poses_world = bool(body) and frame == poses.world != ""
    if not is_on_the_body and (is_the_poses_world or is_world(frame, tree, links.bag.paths)):
        return registered.by_poses(links, poses, frame)
    if links.request.mount is not None:
        links.route.went_through(*poses.frames, body or "body", f"{frame} (by --mount)")
        return _moved_by(links.mounted(poses.pose_of))
    body = body or _unnamed_body(links, poses, frame)
    if body == frame:
        links.route.went_through(*poses.frames, frame or "sensor")
        return _moved_by(poses.pose_of)
    fix = (
        "give the lidar's pose on it as --mount, which is 0,0,0 if they are the same, or --poses none if "
        "the clouds are in the world frame already"
    )
    links.require(body, frame, fix)
    return _moved_by(chained(poses.pose_of, links.between(body, frame, poses.frames)))


def _unnamed_body(links: Links, poses: BodyPoses, frame: str) -> str:
    """The frame that is moved by poses that do not name one."""
    source, tree = links.route.source, links.tree
    if frame == poses.world != "" or acts_as_a_world(frame, tree, links.bag.paths):
        raise links.error(
            f"the clouds are in {frame}, which other poses are in too",
            f"give --poses none if that is the world, and else --pose-frame {frame}",
        )
    if poses.kind_of_body:
        raise not_the_lidars(source, poses.kind_of_body)
    above = tree.above(frame)
    carriers = [name for name in above if is_body(name) or not (above[name] or has_a_worlds_name(name))]
    # KISS-ICP, whose poses go by the times of recording, follows the lidar itself.
    if (
        is_body(frame)
        or links.route.is_by_recording
        or not any(above[name] or _is_apart(links, name, frame) for name in carriers)
    ):
        return frame
    bodies = sorted(filter(is_body, carriers), key=lambda name: not name.endswith("base_link"))
    if bodies and poses.world:  # in ROS, a robot's pose is that of its base_link
        cause = f"names no frame that it moves, and is taken to move {bodies[0]}"
        links.route.warnings.append(DataWarning("unnamed-body", cause, "--pose-frame names another", source))
        return bodies[0]
    raise links.error(
        f"{source} may move the clouds' frame, {frame}, or {some_of(carriers)}, on which tf mounts that",
        "give --pose-frame the one that it moves",
    )


def _is_apart(links: Links, carrier: str, frame: str) -> bool:
    try:
        mount = links.tree.lookup(carrier, frame, 0, links.interpolator)[0]
    except NoPose:  # a link that was published only once
        return True
    return any(abs(own - same) > 1e-9 for own, same in zip(mount, IDENTITY, strict=True))
