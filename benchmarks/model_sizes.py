"""Parameters and GFLOPs of configs: by default, of all that are shipped."""

import sys

import mmdet_smallobj.register  # noqa: F401
from mmdet_smallobj.engine.config import find_config, read_config, resolve
from mmdet_smallobj.experiments.cost import size_of
from mmdet_smallobj.files import shipped_configs

if __name__ == "__main__":
    print("| Config | Parameters | GFLOPs |")
    for path in map(find_config, sys.argv[1:] or shipped_configs()):
        size = size_of(resolve(read_config(path)))
        print(f"| {path.stem} | {size['parameters']:,} | {size['gflops']:.2f} |")
