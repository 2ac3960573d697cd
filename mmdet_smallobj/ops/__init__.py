"""Stateless tensor functions."""

from .. import compat as compat
