#!/usr/bin/env bash
# Checks and measures this project on a GPU. It needs pytest, and neither a network nor a compiled
# mmcv. Each part ends within ten minutes, and can be run alone.
set -euo pipefail

all_parts=(tests operator training prediction batch papers)
usage() {
    cat >&2 <<END
usage: $0 VISDRONE YOLOV5N_COCO_WEIGHTS [PART...]
  tests       the operators, mixed precision, CUDA graphs, and prediction beside the CPU's
  operator    the deformable convolution's speed, and CEM on a compiled mmcv beside the portable form
  training    training speed beside stock MMYOLO; the goal is twice
  prediction  prediction speed beside stock MMYOLO; the goal is twice
  batch       aerial_n's accuracy with the GPU's batch beside the CPU's
  papers      both papers' models through tools/dist_train.sh, on two GPUs if there are two
VISDRONE needs 400 training images. Logs go to \$OUT, which is work_dirs/on_gpu by default.
TRIAL=1 runs the parts at a token size, also without a GPU.
END
    exit 2
}
(($# >= 2)) || usage
script=$(realpath "$0") data=$(realpath -e "$1") weights=$(realpath -e "$2")
parts=("${@:3}")
((${#parts[@]})) || parts=("${all_parts[@]}")
for part in "${parts[@]}"; do [[ " ${all_parts[*]} " == *" $part "* ]] || usage; done
OUT=$(realpath -m "${OUT:-work_dirs/on_gpu}")
PYTHON=$(realpath -s "$(command -v "${PYTHON:-python}")")
cd "$(dirname "$script")/.."
export OUT PYTHON PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export HF_HUB_OFFLINE=1 SMALLOBJ_CACHE=off # so that no export runs behind a timing

smallobj() { "$PYTHON" -m mmdet_smallobj "$@"; }
# Prints its first argument, or in a trial its second.
size() { if [[ ${TRIAL:-} ]]; then echo "$2"; else echo "$1"; fi; }
brief=(val_dataloader.dataset.indices=2 test_dataloader.dataset.indices=2)

part_tests() {
    "$PYTHON" -m pytest -q -rs -m "not slow" -k "$(size '' 'matches_torchvision')" \
        tests/ops tests/models/test_manet.py tests/engine/test_{devices,muon,replay}.py
}

part_operator() {
    "$PYTHON" -m pytest -q -rs -k mmcv tests/ops/test_deform_conv.py
    "$PYTHON" benchmarks/deform_conv.py --shapes "$(size 6 1)"
}

part_training() {
    for precision in $(size "float32 amp" amp); do
        echo "In $precision:"
        "$PYTHON" benchmarks/training_speed.py "$data" $([[ $precision == amp ]] && echo --amp) \
            $(size "--batch 16 --warm-up 60 --steps 200" "--batch 1 --warm-up 1 --steps 2 --width 0.125")
    done
}

part_prediction() { # It needs a model that finds things, as NMS is part of the time.
    smallobj train yolov5s_visdrone --data "$data" --load-from "$weights" --amp --resume \
        --work-dir "$OUT/yolov5n" --cfg-options width=0.25 "${brief[@]}" \
        $(size "epochs=40 train_dataloader.dataset.indices=400" "epochs=1 train_dataloader.dataset.indices=2")
    "$PYTHON" benchmarks/prediction.py "$OUT/yolov5n/best.pth" "$data"
}

part_batch() {
    smallobj ablate benchmarks/gpu_batch.toml --data "$data" --load-from "$weights" \
        --work-dir "$OUT/batch" --seeds "$(size 2 1)" --cfg-options zoom=1.0 input_size=256 \
        val_dataloader.dataset.indices=2 train_dataloader.sampler.repeats="$(size 16 1)" \
        $(size "epochs=6 train_dataloader.dataset.indices=400" "epochs=1 train_dataloader.dataset.indices=2 ${brief[1]}")
}

part_papers() {
    local gpus work
    gpus=$("$PYTHON" -c 'import torch; print(1 if torch.cuda.device_count() == 1 else 2)')
    work=$(mktemp -d "$OUT/papers.XXXX")
    for config in yolov5s_rfpn_cem_csma_visdrone manet300_r50_c_voc; do
        local own=$(size "" width=0.125)
        [[ $config == manet* ]] && own="model.pretrained=None $(size "" model.backbone.base_channels=8)"
        tools/dist_train.sh "$config" "$(size "$gpus" 1)" --data "$data" --amp --work-dir "$work/$config" \
            --cfg-options $own "${brief[@]}" \
            $(size "epochs=3 train_dataloader.dataset.indices=400" "epochs=1 train_dataloader.dataset.indices=2")
    done
    rm -r "$work"
}

if [[ ${IN_ONE_PART:-} ]]; then
    "part_$3"
    exit
fi

if [[ ! ${TRIAL:-} ]]; then
    "$PYTHON" -c 'import sys, torch
sys.exit(None if torch.cuda.is_available() else "torch sees no GPU. `smallobj env` says why.")'
fi
mkdir -p "$OUT"
failed=()
for part in "${parts[@]}"; do
    echo "== $part"
    # A part that is stopped saves its training first, and goes on when it is run again.
    IN_ONE_PART=1 timeout --kill-after 20 560 "$script" "$data" "$weights" "$part" 2>&1 |
        tee "$OUT/$part.log" || failed+=("$part")
done
if ((${#failed[@]})); then
    echo "Failed or out of time: ${failed[*]}. The logs are in $OUT." >&2
    exit 1
fi
