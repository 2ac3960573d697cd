"""Time and memory to open VisDrone's label files, and ten copies of them, each in a new process."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

READ = """
import sys, time
from peak_memory import peak_mib
start = time.perf_counter()
from mmdet_smallobj.formats.dataset import read_split
records = read_split(sys.argv[1], "all")
seconds = time.perf_counter() - start
print(f"{len(records):,} files: {seconds:.2f} s, peak {peak_mib():.0f} MiB")
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="VisDrone. Its images are not needed")
    files = sorted(parser.parse_args().data.glob("*/annotations/*.txt"))
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as root:
            (folder := Path(root, "train/annotations")).mkdir(parents=True)
            for index, path in enumerate(files * copies):
                shutil.copyfile(path, folder / f"{index}.txt")
            subprocess.run(
                [sys.executable, "-c", READ, root], check=True, cwd=Path(__file__).parent
            )
