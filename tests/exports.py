"""Writes records as labelling tools export them."""

import csv
import json
import shutil
from xml.sax.saxutils import escape, quoteattr

import yaml

from tests.helpers import voc_xml


def _copy(record, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(record.image, folder / f"{record.name}{record.image.suffix}")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def objects(record):
    return zip(record.labels.tolist(), record.boxes.tolist(), strict=True)


def yolo_rows(record):
    w, h = record.size_wh
    return "".join(
        f"{label} {(a + c) / 2 / w:.6f} {(b + d) / 2 / h:.6f} {(c - a) / w:.6f} {(d - b) / h:.6f}\n"
        for label, (a, b, c, d) in objects(record)
    )


def coco_content(records, classes, file_name=lambda record: record.name + record.image.suffix):
    """With sparse category ids, and image ids that are text."""
    return {
        "images": [
            {
                "id": f"i{i}",
                "file_name": file_name(r),
                "width": r.size_wh[0],
                "height": r.size_wh[1],
            }
            for i, r in enumerate(records)
        ],
        "categories": [{"id": 3 * i + 2, "name": name} for i, name in enumerate(classes)][::-1],
        "annotations": [
            {"image_id": f"i{i}", "category_id": 3 * label + 2, "bbox": [a, b, c - a, d - b]}
            for i, record in enumerate(records)
            for label, (a, b, c, d) in objects(record)
        ],
    }


def xml_text(record, classes):
    rows = [(escape(classes[n]), a, b, c, d, 0) for n, (a, b, c, d) in objects(record)]
    return voc_xml(rows)


def ultralytics(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / "images" / split)
            _write(root / f"labels/{split}/{record.name}.txt", yolo_rows(record))
    content = {"path": "/gone/data", **{s: f"images/{s}" for s in splits}}
    _write(root / "data.yaml", yaml.safe_dump(content | {"names": dict(enumerate(classes))}))


def roboflow_yolo(root, splits, classes):
    folders = {split: split.replace("val", "valid") for split in splits}
    for split, records in splits.items():
        for record in records:
            _copy(record, root / folders[split] / "images")
            _write(root / folders[split] / f"labels/{record.name}.txt", yolo_rows(record))
    content = {split: f"../{folder}/images" for split, folder in folders.items()}
    content |= {"test": "../test/images", "nc": len(classes), "names": list(classes)}
    _write(root / "data.yaml", yaml.safe_dump(content))


def cvat_yolo(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / "images" / split.title())
            _write(root / f"labels/{split.title()}/{record.name}.txt", yolo_rows(record))
        lines = (f"data/images/{split.title()}/{r.name}{r.image.suffix}\n" for r in records)
        _write(root / f"{split.title()}.txt", "".join(lines))
    content = {split.title(): f"{split.title()}.txt" for split in splits}
    _write(root / "data.yaml", yaml.safe_dump(content | {"path": ".", "names": list(classes)}))


def darknet(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / f"obj_{split}_data")
            _write(root / f"obj_{split}_data/{record.name}.txt", yolo_rows(record))
    _write(root / "obj.names", "\n".join(classes))


def coco(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / f"{split}2017")
        text = json.dumps(coco_content(records, classes), indent=1)
        _write(root / f"annotations/instances_{split}2017.json", text)


def roboflow_coco(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split.replace("val", "valid"))
        content = coco_content(records, classes)
        content["categories"] = [c | {"supercategory": "things"} for c in content["categories"]]
        content["categories"].append({"id": 0, "name": "things", "supercategory": "none"})
        _write(root / split.replace("val", "valid") / "_annotations.coco.json", json.dumps(content))


def label_studio_coco(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split / "images")
        content = coco_content(records, classes, lambda r: f"C:\\upload\\{r.name}{r.image.suffix}")
        _write(root / split / "result.json", json.dumps(content))


def cvat_voc(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / "JPEGImages" / split)
            _write(root / f"Annotations/{split}/{record.name}.xml", xml_text(record, classes))
        _write(
            root / f"ImageSets/Main/{split}.txt", "\n".join(f"{split}/{r.name}" for r in records)
        )
    rows = (f"{name}:0,0,0::\n" for name in ("background", *classes))
    _write(root / "labelmap.txt", "# label:color_rgb:parts:actions\n" + "".join(rows))


def labelimg_voc(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split)
            _write(root / split / f"{record.name}.xml", xml_text(record, classes))


def visdrone(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split / "images")
            rows = (
                f"{a},{b},{c - a},{d - b},1,{n + 1},0,0\n" for n, (a, b, c, d) in objects(record)
            )
            _write(root / split / f"annotations/{record.name}.txt", "".join(rows))


def hit_uav_json(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split)
        text = json.dumps(coco_content(records, classes))
        text = text.replace('"file_name"', '"filename"').replace('"annotations"', '"annotation"')
        _write(root / f"annotations/{split}.json", text)


def cvat_xml(root, splits, classes):
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in classes)
    lines = [f"<annotations><meta><project><labels>{labels}</labels></project></meta>"]
    for split, records in splits.items():
        for record in records:
            name = _copy(record, root / "images" / split.title()).name
            size = 'width="{}" height="{}"'.format(*record.size_wh)
            lines.append(f'<image name="{name}" subset="{split.title()}" {size}>')
            for label, box in objects(record):
                corners = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*box)
                lines.append(f"<box label={quoteattr(classes[label])} {corners}></box>")
            lines.append("</image>")
    _write(root / "annotations.xml", "\n".join([*lines, "</annotations>"]))


def labelme(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            shapes = [
                {"label": classes[label], "points": [[c, b], [a, d]], "shape_type": "rectangle"}
                for label, (a, b, c, d) in objects(record)
            ]
            content = {"shapes": shapes, "imagePath": _copy(record, root / split).name}
            content["imageWidth"], content["imageHeight"] = record.size_wh
            _write(root / split / f"{record.name}.json", json.dumps(content, indent=2))


def dota(root, splits, classes):
    for split, records in splits.items():
        for record in records:
            _copy(record, root / split / "images")
            rows = (
                f"{a} {b} {c} {b} {c} {d} {a} {d} {classes[label]} 0\n"
                for label, (a, b, c, d) in objects(record)
            )
            text = "imagesource:GoogleEarth\ngsd:0.1\n" + "".join(rows)
            _write(root / split / f"labelTxt/{record.name}.txt", text)


def deepforest(root, splits, classes):
    for split, records in splits.items():
        rows = [["image_path", "xmin", "xmax", "ymin", "ymax", "label"]]
        for record in records:
            name = _copy(record, root / split).name
            boxes = [[name, a, c, b, d, classes[n]] for n, (a, b, c, d) in objects(record)]
            rows += boxes or [[name, 0, 0, 0, 0, "Tree"]]
        with (root / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


ALPHABETICAL = [labelimg_voc, labelme, dota, deepforest]  # they give the classes no order
OWN_DATA = [
    *(ultralytics, roboflow_yolo, cvat_yolo, darknet),
    *(coco, roboflow_coco, label_studio_coco, hit_uav_json, cvat_voc, cvat_xml),
    *ALPHABETICAL,
]
