"""The tree of frames in /tf and /tf_static. As in tf2, each frame has one parent at each time."""

from __future__ import annotations

import collections
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from voxcli.errors import DataError
from voxcli.sources.bags.messages import TRANSFORMS, decode
from voxcli.sources.bags.namespaces import holds, is_another_robots
from voxcli.sources.bags.pose_log import PoseLog, frame_name, matrix_of, messages_on, stamp_of, topic_types
from voxcli.sources.poses.trajectory import Interpolator
from voxcli.sources.scans import NoPose
from voxcli.support.motion import IDENTITY, Matrix, compose, relative
from voxcli.support.words import counted, some_of
from voxcli.warning import DataWarning

_SAME = 1e-4  # in metres or radians
_MOST_NEW_PARENTS = 2  # a frame may be handed over and back. More often, two nodes publish it


class _Published:
    """What the tf topics of one namespace say of one frame."""

    def __init__(self) -> None:
        self.moving, self.static = PoseLog(), PoseLog()
        self.is_static = False  # by its latest message, which in tf2 replaces those of the other kind


def _agree(*logs: PoseLog) -> bool:
    """Whether all the messages give one parent and one pose, but for rounding."""
    poses = np.array([log.pose(row) for log in logs for row in range(len(log))])
    parents = {parent for log in logs for parent in log.parents}
    return len(parents) == 1 and np.ptp(poses, axis=0).max() < _SAME


class Link:
    """A frame's pose in its parent, over time."""

    def __init__(self, published: _Published, source: str) -> None:
        log = published.static if published.is_static else published.moving
        self._poses, self._parents = log.in_time_order(source)
        self.parents = list(dict.fromkeys(self._parents))
        matrices, self._source = self._poses.matrices, source
        is_constant = len(self.parents) == 1 and bool((matrices == matrices[0]).all())
        # ROS 1 publishes fixed links again and again, and not always before the first scan.
        self.is_fixed = published.is_static or (len(log) > 1 and is_constant)
        self._latest = log.parents[-1], log.pose(len(log) - 1)
        self._conflict = None
        if len(published.static) and not _agree(published.static, published.moving):
            both = len(published.moving)
            self._conflict = "is published as static and as moving" if both else "has several static values"
        elif sum(one != other for one, other in itertools.pairwise(self._parents)) > _MOST_NEW_PARENTS:
            self._conflict = f"alternates between the parents {some_of(self.parents)}"

    @property
    def moves(self) -> bool:
        return not self.is_fixed and len(self._poses) > 1

    @property
    def travel(self) -> float:
        """The farthest that the frame shifts along any axis of its parent."""
        return 0.0 if self.is_fixed else float(np.ptp(self._poses.matrices[:, 3::4], axis=0).max())

    def parent_at(self, time: int) -> str:
        return self._latest[0] if self.is_fixed else self._parents[self._poses.rows_around(time)[0]]

    def at(self, time: int, interpolator: Interpolator) -> Matrix:
        if self._conflict:  # tf2 takes whichever message came last
            raise DataError(
                f"{self._source}: {self._conflict}, and nothing says which is right; go around that link: "
                "give --poses a topic, a file or a nearer tf:FRAME, or give the lidar's pose as --mount, on "
                "a --pose-frame"
            )
        if self.is_fixed:
            return self._latest[1]
        before, after = interpolator.rows_around(self._poses, time)
        if self._parents[before] != self._parents[after]:  # poses in two frames cannot be blended
            return self._poses.pose(before)
        return interpolator.at(self._poses, time)


class Tree:
    """Read from all the bags of a recording, since only the first may hold the static transforms.

    A bag may have the tf topics of several robots. `own_topics` are some of the robot's that is meant.
    """

    def __init__(self, paths: Sequence[str], own_topics: Collection[str] = ()) -> None:
        self._path, self._own_topics = paths[0], list(own_topics)
        self._published = collections.defaultdict[str, dict[str, _Published]](dict)  # by frame and namespace
        self._skipped = collections.Counter[str]()  # by frame
        self._links: dict[str, Link | None] = {}
        self._used: dict[str, None] = {}  # the frames whose links lookups have used
        self._types = topic_types(paths)
        topics = [name for name, kind in self._types.items() if kind in (TRANSFORMS, "tf/msg/tfMessage")]
        namespaces = {name: re.sub(r"/tf(_static)?$", "", f"/{name.lstrip('/')}") for name in topics}
        self._has_own = any(space and self._is_own(space) for space in namespaces.values())
        for message in messages_on(paths, topics):
            try:
                transforms = decode(message, TRANSFORMS).transforms
            except DataError:
                self._skipped[""] += 1
                continue
            for one in transforms:
                parent, child = frame_name(one.header.frame_id), frame_name(one.child_frame_id)
                if (matrix := matrix_of(one.transform)) is None or not parent or not child or parent == child:
                    self._skipped[child or "?"] += 1
                    continue
                by_space, space = self._published[child], namespaces[message.topic]
                published = by_space.get(space) or by_space.setdefault(space, _Published())
                published.is_static = message.topic.endswith("_static")
                log = published.static if published.is_static else published.moving
                log.add(stamp_of(one.header), message.time, parent, matrix)

    def _is_own(self, namespace: str) -> bool:
        return not namespace or any(holds(namespace, topic) for topic in self._own_topics)

    def _sources_of(self, frame: str) -> list[str]:
        """The namespaces that count for a frame: the robot's innermost, or else any but another robot's."""
        spaces = list(self._published.get(frame, ()))
        if own := list(filter(self._is_own, spaces)):
            return [max(own, key=len)]
        return [] if self._has_own else spaces

    @functools.cached_property
    def _children(self) -> dict[str, dict[str, None]]:
        children = collections.defaultdict[str, dict[str, None]](dict)
        for frame in self._published:
            for parent in self._parents_of(frame):
                children[parent][frame] = None
        return dict(children)

    def _parents_of(self, frame: str) -> set[str]:
        logs = (self._published[frame][space] for space in self._sources_of(frame))
        return {parent for one in logs for parent in (*one.moving.parents, *one.static.parents)}

    @property
    def frames(self) -> list[str]:
        return sorted({*self._published, *self._children})

    def children(self, frame: str) -> list[str]:
        return list(self._children.get(frame, ()))

    def link(self, frame: str) -> Link | None:
        """To the frame's parent, unless it has none or several robots claim it."""
        if frame not in self._links:
            spaces, source = self._sources_of(frame), f"the tf link to {frame} in {self._path}"
            self._links[frame] = Link(self._published[frame][spaces[0]], source) if len(spaces) == 1 else None
        return self._links[frame]

    def joins(self, one: str, other: str, rigidly: bool = False) -> bool:
        """Whether links lead from one frame to the other at any time; with `rigidly`, fixed ones alone."""

        def counts(child: str) -> bool:
            return not rigidly or bool((link := self.link(child)) and link.is_fixed)

        reached = {one}
        for frame in (waiting := [one]):
            parents = self._parents_of(frame) if counts(frame) else ()
            new = {*parents, *filter(counts, self.children(frame))} - reached
            reached |= new
            waiting += new
        return other in reached

    def above(self, frame: str) -> dict[str, bool]:
        """The frames from this one's parent up, each with whether a link on the way to it moves."""
        found, moves, child = dict[str, bool](), False, frame
        while (link := self.link(child)) and (child := link.parents[-1]) not in (frame, *found):
            found[child] = moves = moves or link.moves
        return found

    def _upwards(
        self, frame: str, time: int, until: Collection[str]
    ) -> tuple[dict[str, None], NoPose | None]:
        """The frame and its ancestors at that time, and the cause if they end in a link with no pose then."""
        chain = {frame: None}
        while frame not in until and (link := self.link(frame)):
            try:
                frame = link.parent_at(time)
            except NoPose as cause:
                return chain, cause
            if frame in chain:
                return chain, NoPose(
                    f"tf has a loop through the frame {frame}", "give --poses another source"
                )
            chain[frame] = None
        if frame not in until and len(spaces := self._sources_of(frame)) > 1:
            return chain, NoPose(
                f"the tf topics of {some_of(sorted(spaces))} all move the frame {frame}, and the clouds' "
                "topic is in none of them",
                "give --poses a topic or a file, and --mount",
            )
        return chain, None

    def lookup(
        self, target: str, source: str, time: int, interpolator: Interpolator
    ) -> tuple[Matrix, list[str]]:
        """The pose of `source` in `target`, and the frames on the way from `target` to `source`."""
        above_source, cause = self._upwards(source, time, (target,))
        (*rising, common), other_cause = self._upwards(target, time, above_source)
        if common not in above_source:
            apart = f"no tf link leads from {target} to {source} at its time"
            raise cause or other_cause or NoPose(apart, "leave it out with --frames")
        falling = list(itertools.takewhile(common.__ne__, above_source))[::-1]
        steps = [relative(self._step(frame, time, interpolator)) for frame in rising]
        steps += [self._step(frame, time, interpolator) for frame in falling]
        return functools.reduce(compose, steps, IDENTITY), [*rising, common, *falling]

    def _step(self, frame: str, time: int, interpolator: Interpolator) -> Matrix:
        link = self._links[frame]
        assert link is not None
        self._used[frame] = None
        return link.at(time, interpolator)

    def check_used_links(self) -> Iterator[DataWarning]:
        """Yields the warnings about the links that lookups have used. Raises if one is another robot's."""
        for space in dict.fromkeys(self._sources_of(frame)[0] for frame in self._used):
            if not self._is_own(space) and is_another_robots(space, self._own_topics[0], self._types):
                raise DataError(
                    f"{self._path}: {space}/tf seems to be another robot's than {self._own_topics[0]}; give "
                    "--poses a topic of the right robot, or a file and --mount"
                )
        if self._used and (skipped := sum(self._skipped[frame] for frame in ("", *self._used))):
            cause = f"skipped {counted(skipped, 'invalid tf message')}, as tf2 would"
            yield DataWarning("invalid-poses", cause, source=self._path)
