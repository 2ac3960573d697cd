"""Where the shipped configs and tables are, and how a file is replaced safely."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UserError

_PACKAGE = Path(__file__).resolve().parent
# Inside the package in a wheel, beside it in a checkout.
_TOP = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
CONFIG_DIR, PROJECT_DIR = _TOP / "configs", _TOP / "projects"


def shipped_configs() -> list[Path]:
    """Every config that can be trained, which leaves out the bases."""
    paths = CONFIG_DIR.rglob("*.py")
    return sorted(p for p in paths if "_base_" not in p.relative_to(CONFIG_DIR).parts)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        cure = "Earlier files are whole. Free some space."
        raise UserError(f"{path} was not written: {error.strerror}. {cure}") from error
    finally:
        partial.unlink(missing_ok=True)
