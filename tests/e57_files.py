"""E57 files with any fields, limits and poses, made by libE57Format."""

import numpy as np
import pye57
from pye57 import libe57


def _node(image, value):
    if isinstance(value, dict):
        node = libe57.StructureNode(image)
        for name, child in value.items():
            node.set(name, _node(image, child))
        return node
    return libe57.IntegerNode(image, value) if isinstance(value, int) else libe57.FloatNode(image, value)


class _File(pye57.E57):
    """pye57's own root has an empty coordinateMetadata, and a node can be set only once."""

    def __init__(self, path, system):
        self.system = system
        super().__init__(path, mode="w")

    def write_default_header(self):
        image = self.image_file
        image.extensionsAdd("", libe57.E57_V1_0_URI)
        texts = {
            "formatName": "ASTM E57 3D Imaging Data File",
            "guid": "file",
            "coordinateMetadata": self.system,
        }
        for name, text in texts.items():
            if text is not None:
                self.root.set(name, libe57.StringNode(image, text))
        for name, number in (("versionMajor", 1), ("versionMinor", 0)):
            self.root.set(name, libe57.IntegerNode(image, number))
        for name in ("data3D", "images2D"):
            self.root.set(name, libe57.VectorNode(image, True))


def write_e57(path, *scans, system=None):
    """A scan is a dict: `points` maps field names to lists, and the rest goes into its header as it is."""
    with _File(str(path), system) as file:
        image = file.image_file
        if not any(image.extensionsPrefix(n) == "nor" for n in range(image.extensionsCount())):
            image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        for number, scan in enumerate(scans):
            node = _node(image, {name: value for name, value in scan.items() if name != "points"})
            node.set("guid", libe57.StringNode(image, f"scan {number}"))
            prototype, buffers = libe57.StructureNode(image), libe57.VectorSourceDestBuffer()
            arrays = {name: np.array(values) for name, values in scan["points"].items()}
            for name, values in arrays.items():
                whole = values.dtype.kind == "i"
                values = arrays[name] = values.astype("q" if whole else "d")
                high = int(max(values.max(), 1))
                prototype.set(name, libe57.IntegerNode(image, 0, 0, high) if whole else _node(image, 0.0))
                buffers.append(libe57.SourceDestBuffer(image, name, values, len(values), True, True))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            node.set("points", points)
            file.data3d.append(node)
            writer = points.writer(buffers)
            writer.write(len(values))
            writer.close()


def at(*xs):
    return {"cartesianX": list(map(float, xs)), "cartesianY": [0.5] * len(xs), "cartesianZ": [0.5] * len(xs)}


def coloured(*colours):
    return dict(
        zip(("colorRed", "colorGreen", "colorBlue"), map(list, zip(*colours, strict=True)), strict=True)
    )


def colour_limits(low, high):
    ends = {"Minimum": low, "Maximum": high}
    return {f"color{name}{end}": value for name in ("Red", "Green", "Blue") for end, value in ends.items()}
