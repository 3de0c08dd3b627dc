"""A scan, which says where some points are stored and what goes with them, and a recording of scans."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from voxcli.cloud import Cloud, concatenate
from voxcli.errors import DataError
from voxcli.io.reading import Reading, may_have_faces, read_chunks
from voxcli.request import Request
from voxcli.sources.times import unlikely_times
from voxcli.steps.base import ScanOptions
from voxcli.support.motion import Matrix
from voxcli.warning import VoxcliWarning, Warnings

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from voxcli.sources.layouts.recognition import Layout
    from voxcli.sources.tiles.reader import TileReader
    from voxcli.steps.skew import Motion

# Gives a scan's points as `read_chunks` gives a file's.
Reader = Callable[["Scan", Reading, "int | None"], Iterator[Cloud]]


class NoPose(Exception):
    """One scan has no pose, which spares the others. The `cause` continues a sentence about that scan."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix


class Scan(NamedTuple):
    path: str
    labels: str | None = None  # the file of its own labels, or the field that holds them
    options: ScanOptions = ScanOptions()
    reader: Reader | None = None  # None: it is read as its file's suffix says
    files: tuple[str, ...] = ()  # the other files that its points or options come from
    frame: int | None = None  # its place among a bag's clouds
    number: int | None = None  # the number in its name, which is its row among the poses
    time: int | None = None  # in nanoseconds
    pose: Matrix | None = None  # from its own frame to the world's
    fault: str | None = None  # why it cannot be used, which spares a recording's other scans
    cloud: Cloud | None = None  # its points, if a program passed them in memory
    sensor: tuple[float, ...] | None = None  # where it was, if a bag's points are not in the sensor's frame
    lacks: Literal["pose", "points"] | None = None  # a fault that a map can go on after, without this scan
    motion: Motion | None = None  # of its frame while it was taken, for `--deskew`
    label_copy: str | None = None  # a local one, if `labels` is a URL
    no_pose: NoPose | None = None  # why it lacks one
    no_sensor: NoPose | None = None  # why the sensor's place is not known, though the points' pose is
    # For the sensor's motion within it, as a registered cloud or a known dataset's scan is.
    is_corrected: bool = False
    tiles: TileReader | None = None  # its `reader`, if it stands for a survey's tiles, or a part of them

    @property
    def name(self) -> str:
        return self.path if self.frame is None else f"{self.path}#{self.frame}"

    @property
    def cloud_files(self) -> tuple[str, ...]:
        """The files whose headers tell about how large it is."""
        return (self.path, *self.files) if self.tiles else () if self.reader else (self.path,)

    def with_options(self, *files: str, **options: Unpack[ScanOptions]) -> Scan:
        """`files` are where the options come from."""
        return self._replace(options={**self.options, **options}, files=self.files + files)

    def without_pose(self, why: NoPose) -> Scan:
        return self._replace(fault=f"{self.name}: {why.cause}; {why.fix}", lacks="pose", no_pose=why)

    def chunks(self, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        """Its points, at most `rows` at a time; None means any number."""
        if self.cloud is not None:
            return self.cloud.parts(rows) if rows else iter([self.cloud])
        return self.reader(self, reading, rows) if self.reader else read_chunks(self.path, reading, rows)

    def may_have_faces(self, reading: Reading) -> bool:
        if self.cloud is not None:
            return self.cloud.faces is not None
        return self.reader is None and may_have_faces(self.path, reading)

    def read(self, reading: Reading) -> Cloud:
        return concatenate(list(self.chunks(reading, None))) if self.cloud is None else self.cloud


_TRUE_TIMES = "give each scan its own time in its name or in times.txt, best in seconds since 1970"


class BagClouds(NamedTuple):
    """What a bag says of its clouds. The lists have an item for each scan, if the headers were read."""

    paths: tuple[str, ...]
    topic: str
    frames: list[str]
    recorded: list[int | None] | None  # when each was recorded; None if `--clock` has chosen the times
    has_a_hole: bool  # a part is lost, so that the scans after it do not have their true numbers


class Recording(NamedTuple):
    """Scans in their order: those of a folder, a bag or a list of files."""

    source: str  # how messages name it
    scans: list[Scan]
    layout: Layout | None = None
    warnings: Warnings = ()
    files: tuple[str, ...] = ()  # that gave the scans their times and poses
    bag: BagClouds | None = None
    is_whole: bool = False  # it is all of a folder or a bag, and no choice of files
    listed_times: int | None = None  # how many the dataset's file of times has
    unsure_name: str | None = None  # a file's, whose time can be read in two ways
    trajectory: Mapping[str, Any] | None = None  # the report's facts about its poses
    trail: NDArray[Any] | None = None  # `[K, 3]`: the positions of all its poses, also of those with no scan

    def check_times(
        self, request: Request, corrected: Sequence[int | None] | None = None
    ) -> list[VoxcliWarning]:
        """Returns the warnings about the scans' times. `corrected` times take the place of their own.

        Times that cannot tell the scans apart, or that can be read in two ways, raise `DataError`.
        """
        timed = [
            (scan.number or 0, time)
            for scan, time in zip(self.scans, corrected or (scan.time for scan in self.scans), strict=True)
            if time is not None and scan.time is not None
        ]
        fix = "if the sensor's clock was wrong, give --clock recorded" if self.bag else _TRUE_TIMES
        times = [time for _, time in sorted(timed)]
        if self.unsure_name:
            raise DataError(
                f"{self.unsure_name}: its time has two readings, since some exporters drop the nanoseconds' "
                "leading zeros and others do not; name the files with nine decimals"
            )
        if not self.is_whole and len(times) <= 3:
            return []
        has_lag = request.has_window and "time_lag" in (request.used_fields or ("time_lag",))
        return list(unlikely_times(self.source, times, fix, needs_unit=has_lag and self.bag is None))

    def window(self, place: int, request: Request) -> list[int]:
        """The place itself, those before it from the nearest on, and then those after it."""
        before = range(place - 1, max(place - (request.sweeps or 1), -1), -1)
        return [place, *before, *range(place + 1, min(place + 1 + (request.ahead or 0), len(self.scans)))]

    def place_of(self, number: int) -> int:
        """The place of the scan that is named `number`. If names are not numbers, of the `number`-th."""
        scans = self.scans
        numbered = all(scan.number is not None for scan in scans)
        names = [scan.number if numbered else scan.time for scan in scans]
        if number in names and (numbered or number >= len(scans)):
            return names.index(number)
        if not numbered and number < len(scans):
            return number
        first, last = (names[0], names[-1]) if numbered else (0, len(scans) - 1)
        raise DataError(
            f"{self.source}: has no scan {number}; give --scan one of its scans, from {first} to {last}"
        )
