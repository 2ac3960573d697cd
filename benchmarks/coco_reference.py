"""Runs pycocotools, or hotcoco, on our records and detections, as a reference and as a peer."""

import numpy as np

from mmdet_smallobj.core.boxes import to_xywh


def ground_truth(records, num_classes):
    """A COCO dataset. Ignored objects become crowds."""
    annotations = []
    for image, record in zip(image_ids(records), records, strict=True):
        rows = to_xywh(record.boxes).tolist(), record.labels.tolist(), record.ignored.tolist()
        for box, label, ignored in zip(*rows, strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image, "category_id": label + 1}
            annotations.append(
                {**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": int(ignored)}
            )
    return {
        "info": {},
        "images": [{"id": image, "width": 0, "height": 0} for image in image_ids(records)],
        "categories": [{"id": c + 1, "name": str(c)} for c in range(num_classes)],
        "annotations": annotations,
    }


def image_ids(records):
    return [record.id or place for place, record in enumerate(records, start=1)]


def result_rows(records, results):
    """(N, 7) rows of image, x, y, width, height, score and category."""
    return np.vstack(
        [
            np.column_stack([np.full(len(f), image), to_xywh(f.boxes), f.scores, f.labels + 1])
            for image, f in zip(image_ids(records), results, strict=True)
        ]
    )


def with_pycocotools(records, results, num_classes, limits):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO()
    truth.dataset = ground_truth(records, num_classes)
    truth.createIndex()
    evaluator = COCOeval(truth, truth.loadRes(result_rows(records, results)), "bbox")
    evaluator.params.maxDets = limits
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator


def with_hotcoco(records, results, num_classes, limits):
    import hotcoco

    truth = hotcoco.COCO(ground_truth(records, num_classes))
    evaluator = hotcoco.COCOeval(truth, truth.load_res(result_rows(records, results)), "bbox")
    evaluator.params.max_dets = limits
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator
