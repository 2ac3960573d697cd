#!/usr/bin/env bash
# The GPU's tests, then its benchmarks beside stock MMYOLO. Run it beside a CUDA build of mmcv.
set -euo pipefail
data=$(realpath "${1:?usage: on_gpu.sh VISDRONE YOLOV5N_COCO_WEIGHTS}")
weights=$(realpath "${2:?name the COCO weights of YOLOv5n}")
python=${PYTHON:-python}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

"$python" -c 'import sys; from mmdet_smallobj.compat.mmcv_ops import has_cuda_operators
sys.exit(None if has_cuda_operators() else "This needs a GPU and a CUDA build of mmcv.")'
"$python" -m pytest -q -m "not slow" tests/ops tests/models/test_manet.py tests/engine/test_devices.py
"$python" benchmarks/deform_conv.py
"$python" benchmarks/training_speed.py "$data" --batch 16 --steps 24
"$python" -m mmdet_smallobj train yolov5s_visdrone --data "$data" --load-from "$weights" \
    --work-dir "$work" --time 2m --amp --cfg-options width=0.25
"$python" benchmarks/prediction.py "$work/best.pth" "$data"
