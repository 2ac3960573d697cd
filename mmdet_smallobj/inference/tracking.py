"""Follows the objects of one video, and counts each of them once."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.detections import Detections
from ..core.selection import Rivals
from .association import Association
from .camera import CameraMotion
from .lines import Line, Passage
from .places import Places

# A track gains evidence for the seconds in which it is seen, and loses it for those in which it is
# in view and missed. So a thing that the model finds in most frames counts, and a flicker does not.
_PROOF, _MOST_DOUBT = 0.13, 0.5
_LONGEST_FRAME = 0.05  # a frame is worth no more seconds than this, so two are never proof
_USUAL_FRAME = 1 / 30
_PATIENCE_SECONDS, _PATIENCE_FRAMES = 2.0, 5  # a track ends when it has been missed for both
_SAME_OBJECT = 0.5  # the IoU above which a box is no evidence of another object
_TRAIL = 30  # boxes
_STILL = 0.4  # the share of its size that a standing object may seem to move by


@dataclass(eq=False)
class Track:
    """One thing's detections so far.

    Attributes:
        votes: the sum of its scores for each class.
        id: 0 until it has proved to be an object.
        recent: (N, 4), the centre and size of its last few boxes. Centres move with the ground.
    """

    votes: np.ndarray
    id: int = 0
    evidence: float = 0
    last_seen: float = 0
    misses: int = 0
    recent: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    passage: Passage = field(default_factory=Passage)

    def standing_place(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Its centre and size, unless it has been moving."""
        half = (len(self.recent) + 1) // 2
        earlier, later = np.median([self.recent[:half], self.recent[-half:]], axis=1)
        shift, growth = np.split(np.abs(later - earlier), 2)
        # The picture's edge may have cut the box, so go by a large one and by its steadier sides.
        by_area = self.recent[self.recent[:, 2:].prod(1).argsort()]
        centre, size = np.split(by_area[len(by_area) * 3 // 4], 2)
        return (centre, size) if (shift - growth / 2 < _STILL * size).all() else None


class Tracker:
    """Takes a video's frames in order. Of an object that has gone, it keeps a few bytes.

    Attributes:
        labels: each object's class by the vote so far, in the order of their ids, which start at 1.
        latest: the track of each of the last frame's detections, proven or not.
    """

    def __init__(self, classes: Sequence[str], line: Line | None = None) -> None:
        self.classes, self.line = tuple(classes), line
        self.labels = array("i")
        self.latest: list[Track] = []
        self._crossed = array("b"), array("b")
        self._camera, self._association = CameraMotion(), Association()
        self._tracks: dict[int, Track] = {}
        self._places: Places[Track] = Places()
        self._time: float | None = None

    def update(self, found: Detections, image: np.ndarray, time: float | None) -> Detections:
        """Those of `found` that are proven objects, with their `ids` and their voted classes.

        Frames with no `time`, in seconds, are taken to come 30 to a second.
        """
        step = _USUAL_FRAME if time is None or self._time is None else max(time - self._time, 1e-3)
        now = self._time = (time or 0) if self._time is None else self._time + step
        worth, view_wh = min(step, _LONGEST_FRAME), image.shape[1::-1]
        self._associate(found.boxes, self._camera.since_last(image, found.boxes), now)
        self._recognise(found.boxes, view_wh)
        gains = worth * ~self._second_boxes(found.boxes)
        rows = zip(self.latest, found.boxes, found.scores, found.labels, gains, strict=True)
        for track, box, score, label, gain in rows:
            track.votes[label] += score
            track.evidence += gain
            track.last_seen, track.misses = now, 0
            self._follow(track, box)
        self._note_misses(view_wh, now, worth)
        ids = np.array([track.id for track in self.latest], int)
        voted = np.array([track.votes.argmax() for track in self.latest], int)
        return replace(found, labels=voted, ids=ids)[ids > 0]

    def _associate(self, boxes: np.ndarray, motion: np.ndarray, now: float) -> None:
        for track in self._tracks.values():
            track.recent[:, :2] = track.recent[:, :2] @ motion[:, :2].T + motion[:, 2]
        self._places.move(motion, now)
        keys = self._association.keys(boxes, motion, now)
        for key in keys:
            if key not in self._tracks:
                self._tracks[key] = Track(np.zeros(len(self.classes)))
        self.latest = [self._tracks[key] for key in keys]
        self._places.remove(set(self.latest))

    def _recognise(self, boxes: np.ndarray, view_wh: tuple[int, ...]) -> None:
        """A new track in the place of a standing object that went missing is that object."""
        rows = [row for row, track in enumerate(self.latest) if not track.id]
        owners = self._places.owners_of(boxes[rows], view_wh)
        for index, old in owners.items():
            track = self.latest[rows[index]]
            track.id, track.passage = old.id, old.passage
            track.votes += old.votes
        if replaced := set(owners.values()):
            self._places.remove(replaced)
            self._end({key for key, track in self._tracks.items() if track in replaced})

    def _second_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(N,): whether each lies on the box of a track that has more evidence."""
        rank = np.array([track.evidence + bool(track.id) for track in self.latest])
        order = np.argsort(-rank, kind="stable")
        rivals, second = Rivals.among(boxes[order]), np.zeros(len(boxes), bool)
        second[order[rivals.weaker[rivals.iou > _SAME_OBJECT]]] = True
        return second

    def _follow(self, track: Track, box: np.ndarray) -> None:
        centre_and_size = np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
        track.recent = np.vstack([track.recent[1 - _TRAIL :], centre_and_size])
        if self.line:
            track.passage.move(*self.line.place(box))
        columns = self.labels, *self._crossed
        if not track.id and track.evidence >= _PROOF:
            for column in columns:
                column.append(0)
            track.id = len(self.labels)
        if track.id:
            values = int(track.votes.argmax()), *track.passage.crossed
            for column, value in zip(columns, values, strict=True):
                column[track.id - 1] = value

    def _note_misses(self, view_wh: tuple[int, ...], now: float, worth: float) -> None:
        ended = set()
        for key, (x, y) in self._association.expected_centres().items():
            track = self._tracks[key]
            track.misses += 1
            if track.id and track.misses == 1 and (place := track.standing_place()):
                self._places.add(track, *place, track.last_seen)
            if 0 <= x < view_wh[0] and 0 <= y < view_wh[1]:
                track.evidence = max(track.evidence - worth, -_MOST_DOUBT)
            if now - track.last_seen > _PATIENCE_SECONDS and track.misses >= _PATIENCE_FRAMES:
                ended.add(key)
        self._end(ended)

    def _end(self, keys: set[int]) -> None:
        self._association.forget(keys)
        for key in keys:
            del self._tracks[key]

    def counts(self) -> Counter[str]:
        """How many different objects of each class there have been so far."""
        return self._by_name(np.array(self.labels, int))

    def crossings(self) -> dict[str, Counter[str]]:
        """For each direction, such as "up" and "down", how many of them have crossed the line."""
        if self.line is None:
            return {}
        labels = np.array(self.labels, int)
        ways = zip(self.line.directions, self._crossed, strict=True)
        return {way: self._by_name(labels[np.array(crossed, bool)]) for way, crossed in ways}

    def _by_name(self, labels: np.ndarray) -> Counter[str]:
        totals = enumerate(np.bincount(labels).tolist())
        return Counter({self.classes[label]: total for label, total in totals if total})

    def trails(self) -> list[np.ndarray]:
        """The last few centres of each object that `update` has just returned."""
        return [track.recent[:, :2].copy() for track in self.latest if track.id]
