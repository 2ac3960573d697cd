"""The same as `smallobj test`."""

import sys

from mmdet_smallobj.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
