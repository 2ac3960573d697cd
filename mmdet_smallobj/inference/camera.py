"""How the camera moves between a video's frames, from the flow of corners on the ground."""

import cv2
import numpy as np

_SIDE = 480  # about the length, in pixels, at which frames are compared
_MOST_CORNERS, _CORNER_QUALITY, _CORNER_SPACING = 300, 0.01, 8
_FEWEST_AGREEING, _AGREEMENT_PIXELS = 12, 1.5


class CameraMotion:
    """Corners of detected objects are left out, or a lone bird in the sky would seem still."""

    def __init__(self) -> None:
        self._grey: np.ndarray | None = None
        self._corners: np.ndarray | None = None

    def since_last(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The (2, 3) map from the last image's pixels to this one's. In doubt, nothing moved."""
        factor = min(max(round(max(image.shape[:2]) / _SIDE), 1), *image.shape[:2])
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        motion = self._flow_to(grey)
        ground = np.ones_like(grey)
        for x1, y1, x2, y2 in (boxes / factor + [-2, -2, 3, 3]).clip(0).astype(int).tolist():
            ground[y1:y2, x1:x2] = 0
        self._grey = grey
        self._corners = cv2.goodFeaturesToTrack(
            grey, _MOST_CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=ground
        )
        return np.eye(2, 3) if motion is None else motion * [1, 1, factor]

    def _flow_to(self, grey: np.ndarray) -> np.ndarray | None:
        if self._grey is None or self._corners is None or self._grey.shape != grey.shape:
            return None
        start = self._corners
        end, found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, start, start.copy(), maxLevel=4)
        if found.sum() < _FEWEST_AGREEING:
            return None
        motion, agreeing = cv2.estimateAffinePartial2D(
            start[found > 0], end[found > 0], ransacReprojThreshold=_AGREEMENT_PIXELS
        )
        return motion if motion is not None and agreeing.sum() >= _FEWEST_AGREEING else None
