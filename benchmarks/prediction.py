"""`Detector` beside mmdet's `inference_detector` on MMYOLO's stock config: file to boxes.

Both run the same weights at the same threshold, with 500 detections allowed.
"""

import argparse
from functools import partial
from pathlib import Path

from timing import DEVICE, machine, median_ms

from mmdet_smallobj import Detector
from mmdet_smallobj.datasets import visdrone
from mmdet_smallobj.datasets.records import Detections
from mmdet_smallobj.evaluation.visdrone import evaluate


def stock(checkpoint, score_thr):
    import mmyolo
    from mmdet.apis import inference_detector, init_detector
    from mmengine.dataset import Compose

    name = ".mim/configs/yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py"
    settings = {
        "model.bbox_head.head_module.num_classes": 10,
        "model.test_cfg": {"score_thr": score_thr, "max_per_img": 500},
    }
    model = init_detector(Path(mmyolo.__path__[0], name), checkpoint, "random", DEVICE, settings)
    pipeline = Compose(model.cfg.test_dataloader.dataset.pipeline)

    def detect(path):
        found = inference_detector(model, str(path), pipeline).pred_instances.cpu().numpy()
        return Detections(found.bboxes, found.scores, found.labels)

    return detect


def row(checkpoint, records, score_thr):
    rivals = {
        "ours": Detector(checkpoint, score_thr=score_thr),
        "stock": stock(checkpoint, score_thr),
    }
    found, ms = {name: [] for name in rivals}, dict.fromkeys(rivals, 0.0)
    for record in records:
        calls = {name: partial(detect, record.image) for name, detect in rivals.items()}
        for name, time in median_ms(calls, rounds=1).items():
            ms[name] += time / len(records)
            found[name].append(calls[name]())
    ap = " / ".join(f"{evaluate(records, rows, False)['AP']:.2f}" for rows in found.values())
    ours, peer = ms.values()
    return f"| {score_thr} | {ours:.0f} / {peer:.0f} ({peer / ours:.2f}×) | {ap} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="yolov5s_visdrone, trained with width=0.25")
    parser.add_argument("split", type=Path, help="such as VisDrone2019-DET-val")
    args = parser.parse_args()
    print(f"{machine()}. Each cell is ours / stock.")
    print("| Threshold | ms an image | VisDrone AP |")
    for score_thr in (0.25, 0.001):
        print(row(args.checkpoint, visdrone.read_split(args.split, "val"), score_thr))
