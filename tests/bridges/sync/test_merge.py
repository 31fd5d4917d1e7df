"""The merge and its order of writes, between two sides that are held in memory."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError
from qp_tangle.sync.exchange import Exchange
from qp_tangle.sync.merge import versions
from qp_tangle.sync.state import State


class KilledError(Exception):
    pass


class Side:
    def __init__(self, step, objects=None, stamp=""):
        self.step, self.objects, self.stamp = step, dict(objects or {}), stamp
        self.documents, self.hidden = {}, frozenset()

    def apply(self, edits, stamp=None):
        """The project changes all at once, and the archive one object at a time."""
        self.step()
        for key, version in edits.items():
            self.objects.pop(key, None)
            self.objects.update({key: version} if version else {})
            if stamp is None:
                self.step()
        self.stamp = stamp
        self.step()

    def marks(self):
        return {version.item.measurements["edit"] for version in self.objects.values()}


class World:
    """Each edit leaves a mark of its own, which only a later edit or deletion may take away."""

    def __init__(self):
        self.sides = {"project": Side(self.step), "archive": Side(self.step)}
        self.stored = State(item="a").model_dump_json()
        self.steps_left, self.numbers = -1, count()
        self.wanted, self.set_aside = set(), set()

    def step(self):
        if self.steps_left == 0:
            raise KilledError
        self.steps_left -= 1

    def edit(self, name, index, action):
        objects, mark = self.sides[name].objects, next(self.numbers)
        item = Annotation(shapely.Point(mark, 0), id=str(mark))
        if objects and action != "add":
            item = objects.pop(sorted(objects)[index % len(objects)]).item
            self.wanted.discard(item.measurements["edit"])
        if action != "delete":
            objects.update(versions([replace(item, measurements={"edit": mark})]))
            self.wanted.add(mark)

    def sync(self, steps=-1):
        state, self.steps_left = State.model_validate_json(self.stored), steps
        before = self.sides["project"].marks() | self.sides["archive"].marks()

        def save():
            self.step()
            self.stored = state.model_dump_json()

        def set_aside(items):
            self.step()
            self.set_aside.update(item.id for item in items)

        ids = {key for side in self.sides.values() for key in side.objects}
        exchange = Exchange(state, *self.sides.values())
        plan = exchange.plan()
        with suppress(KilledError):
            exchange.carry_out(plan, save, set_aside)
        after = self.sides["project"].marks() | self.sides["archive"].marks()
        assert before & self.wanted <= after
        assert ids - {key for s in self.sides.values() for key in s.objects} <= self.set_aside
        return plan

    def settle(self):
        self.sync()
        project, archive = (
            {key: version.digest for key, version in side.objects.items()}
            for side in self.sides.values()
        )
        assert project == archive
        again = self.sync()
        assert not (again.pull or again.push)
        assert self.wanted <= self.sides["project"].marks()


edits = st.tuples(
    st.sampled_from(["project", "archive"]),
    st.integers(0, 2),
    st.sampled_from(["add", "change", "change", "delete"]),
)
stops = st.just(-1) | st.integers(0, 10)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.lists(edits, max_size=5), stops), max_size=6))
def test_sides_converge_and_no_edit_is_lost(rounds):
    world = World()
    for made, steps in rounds:
        for edit in made:
            world.edit(*edit)
        world.sync(steps)
    world.settle()


@settings(max_examples=100)
@given(st.lists(edits, max_size=8), st.lists(st.integers(0, 10), max_size=3))
def test_runs_that_are_killed_end_as_one_that_is_not(made, kills):
    ends = []
    for stopped in [], kills:
        world = World()
        for _ in range(3):
            world.edit("project", 0, "add")
        world.sync()
        for edit in made:
            world.edit(*edit)
        for steps in stopped:
            world.sync(steps)
        world.settle()
        ends.append(world.sides["project"].objects)
    assert ends[0] == ends[1]
    assert world.sides["project"].marks() == world.wanted


@given(st.lists(st.lists(edits, max_size=4), min_size=1, max_size=3))
def test_qupath_saving_over_a_sync_deletes_nothing(rounds):
    world = World()
    for _ in range(2):
        world.edit("project", 0, "add")
    world.sync()
    open_in_qupath = Side(world.step, world.sides["project"].objects)
    for made in rounds:
        for _, index, action in made:
            world.edit("archive", index, action)
        world.sync()
    world.sides["project"] = open_in_qupath
    world.settle()
    assert world.sides["project"].marks() == world.wanted


@pytest.mark.parametrize(
    ("ours", "theirs", "names"),
    [
        ("change", "change", ["[conflict: QuPath]", "[conflict: archive]"]),
        ("change", "delete", [""]),
        ("delete", "change", [""]),
        ("delete", "delete", []),
    ],
)
def test_both_sides_touch_one_object(ours, theirs, names):
    world = World()
    world.edit("project", 0, "add")
    world.sync()
    world.edit("project", 0, ours)
    world.edit("archive", 0, theirs)
    world.settle()
    assert sorted(v.item.name for v in world.sides["archive"].objects.values()) == names


def test_stored_state_of_format_1_opens_and_later_ones_are_refused(tmp_path):
    text = '{"format_version": 1, "image": "1 x", "item": "a", "base": {"k": "0123"}}'
    (path := tmp_path / "1.json").write_text(text)
    assert State.load(path).base == {"k": "0123"}
    path.write_text(text.replace(": 1", ": 3"))
    with pytest.raises(InputError, match="later qp-tangle"):
        State.load(path)


def test_digests_are_steady():
    """Stored states and seals hold them, so every release must compute the same."""
    item = Annotation(shapely.box(0, 0, 1.234, 5), "Tau:NFT", "a", "k", measurements={"µ": 0.1})
    assert versions([item])["k"].digest == "19094714a9bd3fde"
