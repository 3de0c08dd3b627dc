"""The one call behind `voxcli view` and `voxcli.draw`: it chooses what to draw and where, and draws it."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple

from voxcli.errors import UsageError
from voxcli.io.atomic import atomic_write
from voxcli.support.timing import Progress
from voxcli.support.words import counted
from voxcli.view import page, playing
from voxcli.view.classes import named
from voxcli.view.folders import with_company
from voxcli.view.pairs import pair_of
from voxcli.view.scene import Look, Scene, check_look
from voxcli.view.series import Frame
from voxcli.view.source import Opener
from voxcli.view.subjects import Subject, check_flags, subject_of
from voxcli.view.writing import check_view_output, suffix_of, write_view
from voxcli.warning import OutputWarning, UsageWarning, VoxcliWarning

# A notebook stores every drawing, and is read and written whole.
NOTEBOOK_CUBES = NOTEBOOK_POINTS = 250_000


class Host(NamedTuple):
    """How the command or the program hears of a view."""

    warn: Callable[[Iterable[VoxcliWarning]], None]
    print_heading: Callable[[str], None]  # above a picture in the terminal
    progress: Callable[[], AbstractContextManager[Progress]]
    notebook: Callable[[bytes, str], None] | None = None  # shows a page inline, with its summary


def show(inputs: Sequence[Any], output: str | None, flags: Mapping[str, Any], host: Host) -> str | None:
    """Draws one input, or two side by side. Returns a line that says where to, if that cannot be seen.

    `flags` are the options by their names, where None stands for one that was not given.
    """
    if not 1 <= len(inputs) <= 2:
        raise UsageError(
            f"a view takes one input, or two to show side by side, and not {len(inputs):,}; give their "
            "folder, or merge clouds with voxelize first"
        )
    view = _View(output, flags, host)
    view.check_output([*inputs, *flags.values()])
    places = ("first", "second") if len(inputs) == 2 else ("",)
    subjects = [subject_of(one, flags, place) for one, place in zip(inputs, places, strict=True)]
    check_flags(subjects, flags)
    return view.of_pair(subjects) if len(subjects) == 2 else view.of_one(subjects[0])


class _View:
    def __init__(self, output: str | None, flags: Mapping[str, Any], host: Host) -> None:
        self.output, self.flags, self.host, self.opener = output, flags, host, Opener(flags)
        self.overwrite, self.target = bool(flags.get("overwrite")), _target(output, flags, host)
        self.is_page = self.target in (".html", "browser", "notebook")
        self.look = Look(
            flags.get("color"),
            named(flags["classes"]) if flags.get("classes") else None,
            flags.get("slice"),
            frozenset(flags.get("hide") or ()),
            flags.get("up") or "z",
        )
        if self.target == "notebook":
            self.look = self.look._replace(cubes=NOTEBOOK_CUBES, points=NOTEBOOK_POINTS)

    def check_output(self, inputs: Iterable[Any]) -> None:
        if self.output is not None:
            paths = [os.fspath(one) for one in inputs if isinstance(one, str | os.PathLike)]
            check_view_output(self.output, self.overwrite, paths)

    def of_one(self, subject: Subject) -> str | None:
        if subject.kind == "grid" and subject.files:
            self.look = with_company(self.look, subject.name, subject.files, self.flags)
        if subject.files and not self.is_page:
            return self._sheet(subject)
        is_one_cloud = self.flags.get("join") or self.flags.get("tiles") or self.flags.get("scan") is not None
        plays = subject.files or (self.is_page and subject.is_recording and not is_one_cloud)
        if plays and (frames := self._frames(subject)):
            title = os.path.basename(os.path.abspath(subject.name))
            summary = f"{counted(len(frames), 'frame')}, {sum(bool(frame.odd) for frame in frames):,} odd"
            return self._page(title, frames, summary)
        if self.target == "window":
            from voxcli.view.window import require_open3d

            require_open3d()
        scene = self.opener.scene(subject, self.look)
        check_look(subject.name, self.look, [scene])
        return self._draw([scene], scene.notes)

    def of_pair(self, subjects: Sequence[Subject]) -> str | None:
        if not (self.is_page or self.target in (".png", "terminal")):
            raise UsageError("a mesh or a window shows one input; give -o view.html or -o view.png for two")
        scenes = pair_of(subjects, self.opener, self.look)
        return self._draw(scenes, [note.about(scene.title) for scene in scenes for note in scene.notes])

    def _sheet(self, folder: Subject) -> str:
        from voxcli.view.sheet import write_sheet

        if self.output is None or self.target != ".png":
            raise UsageError(f"{folder.name}: is a folder of results; give -o frames.html or -o sheet.png")
        self.host.warn(
            write_sheet(folder.name, folder.files, self.output, self.overwrite, self.look, self.flags)
        )
        return f"wrote {self.output}"

    def _frames(self, subject: Subject) -> list[Frame]:
        warnings = list[VoxcliWarning]()
        with self.host.progress() as progress:
            if subject.files:
                frames = playing.of_results(subject.name, subject.files, self.flags, self.look, progress)
            else:
                frames, warnings = playing.of_recording(subject.name, self.flags, self.look, progress)
        self.host.warn([*warnings, *playing.warnings_about(frames)])
        return frames

    def _draw(self, scenes: Sequence[Scene], notes: Iterable[VoxcliWarning]) -> str | None:
        self.check_output(self.opener.files_read)
        warnings = [*self.opener.warnings, *notes]
        if self.flags.get("boxes") is not None and not (self.is_page or self.target == ".png"):
            cause = "--boxes is not used: only a page and a picture show them"
            warnings.append(UsageWarning("unused-boxes", cause, "give -o view.html"))
        self.host.warn(dict.fromkeys(warnings))
        summary = "; beside it, ".join(scene.summary for scene in scenes)
        if self.is_page:
            frames = [Frame(scene.title, scene.voxels, scene) for scene in scenes]
            title = " and ".join(scene.title for scene in scenes)
            if (told := self._page(title, frames, summary, plays=False)) or self.target == "notebook":
                return told
        elif self.output is not None:
            self.host.warn(write_view(scenes, self.output, self.overwrite))
            return f"wrote {self.output}: {summary}"
        if self.target == "window":
            from voxcli.view import window

            window.show(scenes[0])
            return None
        from voxcli.view import terminal

        for scene in scenes:
            self.host.print_heading(f"{scene.title}: {scene.summary}")
            terminal.show(scene)
        return None

    def _page(self, title: str, frames: Sequence[Frame], summary: str, plays: bool = True) -> str | None:
        def write(file: BinaryIO) -> None:
            page.write_frames(title, frames, file, plays, is_inline=self.target == "notebook")

        if self.output is not None:
            with atomic_write(self.output, self.overwrite) as file:
                write(file)
            return f"wrote {self.output}: {summary}"
        if self.host.notebook:
            write(contents := io.BytesIO())
            self.host.notebook(contents.getvalue(), f"{title}: {summary}")
            return None
        from voxcli.view.browser import open_page

        path, is_open = open_page(write)
        if not is_open:
            self.host.warn(
                [OutputWarning("no-browser", "no browser could be started", f"open {path} in one")]
            )
        return f"opened {path}: {summary}" if is_open else None


def _target(output: str | None, flags: Mapping[str, Any], host: Host) -> str:
    """The output's suffix, or terminal, window, notebook or browser."""
    asked = [name for name in ("terminal", "window") if flags.get(name)]
    if len(asked) + (output is not None) > 1:
        raise UsageError("-o, --terminal and --window each choose where to draw; give only one")
    if output is not None:
        return suffix_of(output)
    if asked or host.notebook:
        return asked[0] if asked else "notebook"
    from voxcli.view.browser import is_desktop

    return "browser" if is_desktop() else "terminal"
