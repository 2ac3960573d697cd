"""Registered modules. Shapes are (B, C, H, W): batch, channels, height, width.

Every parameter is called `weight` or `bias`, because MMYOLO's optimiser constructor silently
leaves out any other, and these modules must train in anyone's config.
"""

from .. import compat as compat
from .aerial_head import AerialHead, AerialHeadModule
from .aerial_neck import AerialNeck
from .attention import SE, SGE, SK
from .cem import CEM, CEMPAFPN
from .csma import CSMA
from .manet import MANetNeck
from .rfpn import RFPN
from .ssd import SSD
from .ssd_extras import ResidualExtras

__all__ = [
    "CEM",
    "CEMPAFPN",
    "CSMA",
    "RFPN",
    "SE",
    "SGE",
    "SK",
    "SSD",
    "AerialHead",
    "AerialHeadModule",
    "AerialNeck",
    "MANetNeck",
    "ResidualExtras",
]
