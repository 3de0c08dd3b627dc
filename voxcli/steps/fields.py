"""The steps that change or add fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from voxcli.cloud import XYZ, Cloud, Sensors
from voxcli.steps.base import Chunk, NativeScan, Step
from voxcli.support.arrays import cast, dtype_of, full, library, on_device_of, on_host
from voxcli.support.polar import to_polar


@dataclass(eq=False, repr=False)
class Scale(Step):
    name = "scale"
    factors: Mapping[str, float]

    def apply(self, chunk: Chunk) -> Chunk:
        scaled = {}
        for name, factor in self.factors.items():
            values = chunk.cloud[name]
            # One rounding only, so a factor of 1/255 gives the bits of `values / 255`.
            stored = np.result_type(dtype_of(values), np.float32)
            scaled[chunk.cloud.resolve(name)] = cast(cast(values, np.float64) * factor, stored)
        cloud = dataclasses.replace(chunk.cloud.with_fields(scaled), sensors=self.sensors_of(chunk.cloud))
        return chunk._replace(cloud=cloud)

    def sensors_of(self, cloud: Cloud) -> Sensors:
        factors = {cloud.resolve(name): factor for name, factor in self.factors.items()}
        if factors.keys().isdisjoint(XYZ):
            return cloud.sensors
        positions = cloud.sensors.positions * [factors.get(axis, 1) for axis in XYZ] + 0.0  # no -0.0
        return cloud.sensors._replace(positions=positions)

    def add_to(self, scan: NativeScan) -> None:
        scan.scale = self


@dataclass(eq=False, repr=False)
class Tanh(Step):
    """The Waymo loaders' squashing, by NumPy. The last bit depends on the processor, as theirs does."""

    name, gains_by_the_pass = "tanh", False
    fields: tuple[str, ...]

    def apply(self, chunk: Chunk) -> Chunk:
        columns = {chunk.cloud.resolve(name): cast(chunk.cloud[name], np.float32) for name in self.fields}
        return chunk.with_fields(
            {name: on_device_of(values, np.tanh(on_host(values))) for name, values in columns.items()}
        )

    def apply_with_gradients(self, chunk: Chunk) -> Chunk:
        xp = library(chunk.cloud["x"])
        return chunk.with_fields(
            {chunk.cloud.resolve(name): xp.tanh(chunk.cloud[name]) for name in self.fields}
        )

    def add_to(self, scan: NativeScan) -> None:
        scan.chunk, scan.scale = self.apply(scan.scale.apply(scan.chunk) if scan.scale else scan.chunk), None


@dataclass(eq=False, repr=False)
class TimeLag(Step):
    """Adds the field `time_lag`: by how many seconds a scan precedes the one whose window it is in."""

    name = "time_lag"
    seconds: float

    def apply(self, chunk: Chunk) -> Chunk:
        lags = full(chunk.cloud["x"], (len(chunk.cloud),), self.seconds, np.float32)
        cloud = chunk.cloud.with_fields({"time_lag": lags})
        features = cloud.default_features and tuple(dict.fromkeys([*cloud.default_features, "time_lag"]))
        return chunk._replace(cloud=dataclasses.replace(cloud, default_features=features))

    def add_to(self, scan: NativeScan) -> None:
        scan.time_lag = self.seconds


@dataclass(eq=False, repr=False)
class Polar(Step):
    """Adds the fields `radius` and `angle`, which Cylinder3D takes beside x and y."""

    name = "polar"
    is_asked: bool

    def apply(self, chunk: Chunk) -> Chunk:
        radius, angle = to_polar(cast(chunk.cloud["x"], np.float32), cast(chunk.cloud["y"], np.float32))
        return chunk.with_fields({"radius": radius, "angle": angle})

    def apply_with_gradients(self, chunk: Chunk) -> Chunk:
        """A point on the axis has none, and gets zero."""
        x, y, xp = chunk.cloud["x"], chunk.cloud["y"], library(chunk.cloud["x"])
        on_axis = (x == 0) & (y == 0)
        x, y = xp.where(on_axis, 1, x), xp.where(on_axis, 0, y)
        return chunk.with_fields({"radius": xp.hypot(x, y) * ~on_axis, "angle": xp.arctan2(y, x)})
