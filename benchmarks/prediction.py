"""`Detector` beside mmdet's `inference_detector` on MMYOLO's stock config: a folder to boxes.

All run the same weights at the same threshold, with 500 detections allowed. The tuned peer has what
a careful user could add: our input size, folded BN, channels-last, files that are read ahead in a
thread, and half precision on a GPU.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from timing import DEVICE, machine

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj import Detector
from mmdet_smallobj.compat.safe_load import guarded
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.evaluation.visdrone import evaluate
from mmdet_smallobj.formats.dataset import read_split


def stock(checkpoint, score_thr, tuned=False):
    import mmyolo
    from mmcv.cnn import fuse_conv_bn
    from mmdet.apis import inference_detector, init_detector
    from mmengine.dataset import Compose

    name = ".mim/configs/yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py"
    settings = {
        "model.bbox_head.head_module.num_classes": 10,
        "model.test_cfg": {"score_thr": score_thr, "max_per_img": 500},
    }
    with guarded():
        model = init_detector(
            Path(mmyolo.__path__[0], name), checkpoint, "random", DEVICE, settings
        )
    steps = model.cfg.test_dataloader.dataset.pipeline
    if tuned:
        steps[2].use_mini_pad = True
        fuse_conv_bn(model).to(memory_format=torch.channels_last)
    pipeline, reader = Compose(steps), ThreadPoolExecutor(1)

    def detect(sample):
        with torch.autocast(DEVICE, enabled=tuned and DEVICE == "cuda"):
            found = inference_detector(model, "", lambda unused: sample).pred_instances.cpu()
        boxes, scores = found.bboxes.float().numpy(), found.scores.float().numpy()
        return Detections(boxes, scores, found.labels.numpy())

    def read(path):
        return pipeline({"img_path": str(path), "img_id": 0})

    return lambda paths: [detect(each) for each in (reader.map if tuned else map)(read, paths)]


def ours(model, score_thr):
    detector = Detector(model, score_thr=score_thr)
    return lambda paths: [prediction.found for prediction in detector.predict(paths)]


def compare(models, records, score_thr):
    rivals = {"inference_detector": stock(models[0], score_thr)}
    rivals["the same, tuned"] = stock(models[0], score_thr, tuned=True)
    rivals |= {Path(model).name: ours(model, score_thr) for model in models}
    found, ms = {name: [] for name in rivals}, dict.fromkeys(rivals, 0.0)
    for detect in rivals.values():  # on a GPU, the first use of each shape is slow
        detect([record.image for record in (records if DEVICE == "cuda" else records[-1:])])
    for start in range(0, len(records), 30):  # in turns, so that a change of load hits all alike
        for name, detect in rivals.items():
            before = time.perf_counter()
            found[name] += detect([record.image for record in records[start : start + 30]])
            ms[name] += 1000 * (time.perf_counter() - before) / len(records)
    for name, spent in ms.items():
        ap, speed = evaluate(records, found[name], False)["AP"], ms["inference_detector"] / spent
        print(f"{score_thr:<7}{name:<20}{spent:6.1f} ms {speed:5.2f}×  VisDrone AP {ap:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="yolov5s_visdrone, trained with width=0.25")
    parser.add_argument("split", type=Path, help="such as VisDrone2019-DET-val")
    parser.add_argument("exports", nargs="*", help="the same model, from `smallobj export`")
    args = parser.parse_args()
    os.environ["SMALLOBJ_CACHE"] = "off"  # or the checkpoint would run as an export too
    print(machine())
    for score_thr in (0.25, 0.001):
        compare([args.checkpoint, *args.exports], read_split(args.split, "val"), score_thr)
