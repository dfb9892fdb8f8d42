"""Points, sizes and boxes, in pixels of a screenshot."""

from typing import NamedTuple

STATUS_BAR = 0.05  # of a screen's height. It is no part of the app, and its clock changes by itself


class Point(NamedTuple):
    x: int
    y: int


class Size(NamedTuple):
    width: int
    height: int

    @property
    def box(self) -> "Box":
        return Box(0, 0, self.width, self.height)


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> int:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def centre(self) -> Point:
        return Point((self.left + self.right) // 2, (self.top + self.bottom) // 2)

    def holds(self, point: Point) -> bool:
        return self.left <= point.x <= self.right and self.top <= point.y <= self.bottom

    def contains(self, other: "Box") -> bool:
        return self.intersection(other) == other

    def overlaps(self, other: "Box") -> bool:
        return self.intersection(other).area > 0

    def mostly_in(self, other: "Box") -> bool:
        return 2 * self.intersection(other).area > self.area

    def intersection(self, other: "Box") -> "Box":
        return Box(max(self[0], other[0]), max(self[1], other[1]), min(self[2], other[2]), min(self[3], other[3]))

    def union(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


def square(centre: Point, side: float) -> Box:
    return Box(*centre, *centre).grown(round(side / 2))
