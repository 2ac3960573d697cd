"""The AP of VisDrone's frames, saved as GIS programs and scientific cameras save them."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from orthos import CRS, TRANSFORM

from mmdet_smallobj import Detector
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.evaluation.visdrone import evaluate
from mmdet_smallobj.formats.dataset import read_split


def forms(rgb: np.ndarray) -> dict[str, tuple[np.ndarray, dict]]:
    """Each one's bands, and its options for GDAL."""
    twelve_bits = np.rint(rgb * (4095 / 255)).astype(np.uint16)
    with_nodata, infrared = twelve_bits.copy(), 255 - rgb[1:2]
    with_nodata[:, 0, 0] = 65535
    return {
        "8 bits": (rgb, {}),
        "16 bits, band by band": (rgb * np.uint16(257), {"interleave": "band"}),
        "12 bits, one nodata pixel": (with_nodata, {"nodata": 65535}),
        "a thermal camera's range": (rgb * np.uint16(3) + 29_000, {}),
        "a fourth band": (np.concatenate([rgb, infrared]), {}),
        "five bands": (np.concatenate([rgb, infrared, infrared]), {"photometric": "rgb"}),
        "ZSTD": (rgb, {"compress": "zstd", "zstd_level": 1}),
        "floats": (rgb / np.float32(255), {}),
        "signed": (twelve_bits.astype(np.int16), {}),
        "JPEG 2000": (rgb, {"driver": "JP2OpenJPEG"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("split", type=Path, help="such as VisDrone2019-DET-val")
    parser.add_argument("--frames", type=int, default=15)
    args = parser.parse_args()
    records = read_split(args.split, "val")
    records = records[:: max(len(records) // args.frames, 1)]
    detector, found = Detector(args.model, score_thr=0.001, zoom=1), {}
    with tempfile.TemporaryDirectory() as folder:
        for record in records:
            rgb = read_image(record.image).transpose(2, 0, 1)[::-1]
            for name, (bands, options) in forms(rgb).items():
                driver = options.pop("driver", "GTiff")
                path = Path(folder, "frame.tif" if driver == "GTiff" else "frame.jp2")
                layout = (*bands.shape[::-1], CRS, TRANSFORM, bands.dtype)
                with rasterio.open(path, "w", driver, *layout, **options) as file:
                    file.write(bands)
                found.setdefault(name, []).append(detector(path))
    for name, results in found.items():
        print(f"{name:<28}AP {evaluate(records, results, with_coco=False)['AP']:.2f}")


if __name__ == "__main__":
    main()
