"""Registered modules. Shapes are (B, C, H, W): batch, channels, height, width.

Every parameter is called `weight` or `bias`, because MMYOLO's optimiser constructor silently
leaves out any other, and these modules must train in anyone's config.
"""

from .. import compat as compat
from .aerial.family import AerialFamily
from .aerial.head import AerialHead, AerialHeadModule
from .aerial.neck import AerialNeck
from .backbones import TimmBackbone, WidthAdapter
from .manet.extras import ResidualExtras
from .manet.fusion import MANetNeck
from .manet.head import BatchedSSDHead
from .manet.ssd import SSD
from .rfpn_csma.attention import SE, SGE, SK
from .rfpn_csma.cem import CEM, CEMPAFPN
from .rfpn_csma.csma import CSMA
from .rfpn_csma.rfpn import RFPN
from .tiled_detector import TiledDetector

__all__ = [
    "CEM",
    "CEMPAFPN",
    "CSMA",
    "RFPN",
    "SE",
    "SGE",
    "SK",
    "SSD",
    "AerialFamily",
    "AerialHead",
    "AerialHeadModule",
    "AerialNeck",
    "BatchedSSDHead",
    "MANetNeck",
    "ResidualExtras",
    "TiledDetector",
    "TimmBackbone",
    "WidthAdapter",
]
