"""Which detection of one frame is which of the last: BoT-SORT, under a camera that moves."""

import itertools

import numpy as np
import supervision
from trackers import CMC, BoTSORTTracker

_MARGIN_SHARE, _MARGIN_PIXELS = 0.3, 2
_LEAST_IOU = 0.2
_FOR_EVER = 10**9


def with_margin(boxes: np.ndarray) -> np.ndarray:
    """Boxes are matched so, because a tiny one that is a few pixels off overlaps nothing."""
    margins = (boxes[:, 2:] - boxes[:, :2]) * _MARGIN_SHARE + _MARGIN_PIXELS
    return boxes + np.hstack([-margins, margins])


class Association:
    """Gives each box a key, which it keeps from frame to frame until the key is forgotten.

    Every box that arrives has passed the model's own thresholds, so all count as confident.
    """

    def __init__(self) -> None:
        self._matcher = BoTSORTTracker(
            lost_track_buffer=_FOR_EVER,
            minimum_consecutive_frames=1,
            minimum_iou_threshold_first_assoc=_LEAST_IOU,
            enable_cmc=False,
            instant_first_frame_activation=False,
        )
        self._new_keys = itertools.count()

    def keys(self, boxes: np.ndarray, motion: np.ndarray, time: float) -> list[int]:
        CMC.apply_batch(motion, self._matcher.tracks)
        grown = supervision.Detections(
            with_margin(boxes),
            confidence=np.ones(len(boxes)),
            class_id=np.arange(len(boxes)),  # by which the rows are put back in order
        )
        matched = self._matcher.update(grown, timestamp=time)
        keys = np.full(len(boxes), -1)
        if len(boxes):
            keys[matched.class_id] = matched.tracker_id
        # BoT-SORT starts a track for each other box, in order, but would name it a frame later.
        started = [track for track in self._matcher.tracks if track.tracker_id < 0]
        for row, track in zip(np.flatnonzero(keys < 0), started, strict=True):
            keys[row] = track.tracker_id = next(self._new_keys)
        return keys.tolist()

    def expected_centres(self) -> dict[int, np.ndarray]:
        """Where each key that got no box in the last frame should be."""
        missed = (track for track in self._matcher.tracks if track.time_since_update)
        return {track.tracker_id: track.get_state_bbox().reshape(2, 2).mean(0) for track in missed}

    def forget(self, keys: set[int]) -> None:
        self._matcher.tracks = [t for t in self._matcher.tracks if t.tracker_id not in keys]
