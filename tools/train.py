"""The same as `smallobj train`."""

import sys

from mmdet_smallobj.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
