"""CVAT's own XML export, "CVAT for images", in which one file holds every image's shapes."""

import re
from collections import defaultdict
from math import cos, hypot, radians, sin
from pathlib import Path
from xml.etree.ElementTree import Element

from ..errors import UserError
from .format import Format, LabelFiles
from .layout import Findings, Layout, class_name
from .listing import listed_layout, split_of_file
from .pairing import stated_size
from .reading import MOST_LISTING_MIB, Tree, load_xml, opening, until_edited
from .shapes import ENCLOSED, NO_AREA, Drawing, centred_box


def evidence(root: Path, tree: Tree) -> list[Path]:
    files = tree.files({".xml"}, each=50) if root.is_dir() else [root]
    return [path for path in files if re.search(rb"<annotations[\s>]", opening(path, 999))]


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    splits: dict[str, dict[Path, list[Drawing]]] = defaultdict(lambda: defaultdict(list))
    stated: list[str] = []
    for path in evidence(root, tree):
        with findings.guard():
            classes, images = _parse(path)
            stated += classes
            own_split = split_of_file(path, tree.root)
            for subset, drawing in images:
                splits[subset or own_split or "default"][path].append(drawing)
    return listed_layout(splits, stated, tree, findings)


@until_edited
def _parse(path: Path) -> tuple[list[str], list[tuple[str | None, Drawing]]]:
    """The classes in the order of the task's labels, and each image with its subset."""
    content = load_xml(path, "annotations", MOST_LISTING_MIB)
    if content.find("track") is not None:
        raise UserError(f'{path} holds tracks. Export it from CVAT as "CVAT for images" instead.')
    images = []
    for image in content.findall("image"):
        size = stated_size(image.get("width"), image.get("height"))
        drawing = Drawing(image.get("name", ""), size)
        for number, shape in enumerate(image, start=1):
            try:
                _add(drawing, shape)
            except (KeyError, ValueError) as error:
                problem = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise UserError(f"{path}, shape {number} of {drawing.name}: {problem}.") from None
        subset = image.get("subset")
        images.append((None if subset == "default" else subset, drawing))
    labels = content.findall("meta/*/labels/label")
    objects = [x for x in labels if x.findtext("type") != "tag" and not x.findtext("parent")]
    try:
        return [class_name(label.findtext("name")) for label in objects], images
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def _add(drawing: Drawing, shape: Element) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    label, degrees = shape.get("label"), float(shape.get("rotation", 0))
    if shape.tag == "box":
        drawing.add(label, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    elif shape.tag == "polygon":
        drawing.add_outline(label, re.split("[,;]", shape.attrib["points"]))
    elif shape.tag == "cuboid":
        keys = [
            f"{axis}{c}{face}" for face in "12" for c in ("tl", "bl", "tr", "br") for axis in "xy"
        ]
        drawing.add_outline(label, numbers(*keys))
    elif shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        along, across = cos(radians(degrees)), sin(radians(degrees))
        sides = 2 * hypot(a * along, b * across), 2 * hypot(a * across, b * along)
        drawing.add(label, centred_box(x, y, *sides))
        drawing.notes[ENCLOSED] += 1
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        drawing.add(label, [x, y, x + width, y + height])
        drawing.notes[ENCLOSED] += 1
    elif shape.tag != "tag":  # which is of the whole image
        drawing.notes[NO_AREA] += 1


FORMAT = Format("cvat", LabelFiles("CVAT's annotations.xml", evidence, open_layout, rank=1))
