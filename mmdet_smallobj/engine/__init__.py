"""A config and options in, an mmengine Runner out."""

from .. import compat as compat
