"""The network of each export alone, in OpenVINO and in ONNX Runtime."""

import argparse
from functools import partial

import numpy as np
from timing import median_ms

from mmdet_smallobj import Detector
from mmdet_smallobj.inference import runtimes

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="+")
    frame = np.random.default_rng(0).integers(256, size=(765, 1360, 3), dtype=np.uint8)
    for path in parser.parse_args().exports:
        backend, onnxruntime = Detector(path, device="cpu").backend, runtimes.onnxruntime()
        images, options = (
            backend.description.framing.prepare(frame)[0][None],
            onnxruntime.SessionOptions(),
        )
        options.add_session_config_entry("session.force_spinning_stop", "1")  # its rival is next
        session = onnxruntime.InferenceSession(path, options)
        rivals = {
            "OpenVINO": partial(backend.network, images),
            "ONNX Runtime": partial(session.run, None, {"images": images}),
        }
        times = (f"{name} {ms:.1f} ms" for name, ms in median_ms(rivals, rounds=11).items())
        print(path, images.shape, *times)
