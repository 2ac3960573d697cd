"""Writes records as labelling tools export them."""

import json
import shutil
from xml.sax.saxutils import escape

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
    rows = [(escape(classes[n]), a + 1, b + 1, c, d, 0) for n, (a, b, c, d) in objects(record)]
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


OWN_DATA = [
    *(ultralytics, roboflow_yolo, cvat_yolo, darknet),
    *(coco, roboflow_coco, label_studio_coco, cvat_voc, labelimg_voc),
]
