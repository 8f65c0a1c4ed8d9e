"""Labels on only a part of the rows, and which of them may stand for which rows.

A dump's `label` and `correct` always stand for all its rows, so that no measure has to know how the labels came about.
Where rows were drawn at unequal rates, those columns hold only the plain random sample within the draw. All the drawn
labels are beside them, for the figures that can weigh them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Ints
from spscore.data.list_arrays import array_column
from spscore.metrics.intervals import Groups, Interval, effective_count
from spscore.store.dump import CHOSEN, CONFIDENCE, F1_COUNTS, Dump, Labelling

KEY, RATE, BLANK = "draw_key", "draw_rates", "draw_blank"
DRAW_COLUMNS = (KEY, RATE, BLANK)
DRAWN = "drawn_"
JUDGED = ("label", "correct", "f1", "answerable", "gold_answers", "gold_entities", *F1_COUNTS)
"""The columns that come from a row's label."""

MOST_BLANK = 0.05
"""If blank rows stand for more than this share of a set, its labels no longer describe it."""
FALSE_ALARM_RATE, LEAST_DISTANCE = 0.001, 0.05
"""When labelled rows count as a chosen part. A few hard rows without a label do not make the others one."""


@dataclass(frozen=True)
class Drawn:
    """How each of some rows was drawn, and what came back."""

    keys: Floats
    rates_by_round: Floats
    """Each row's chance of having been drawn, after each round: [rows, rounds]."""
    labelled: Bools
    blank: Bools
    """The rows that were drawn and left blank. A row that was marked as having no label is neither."""
    finished: float = 1
    """The share of the sheets' rows that the labellers had reached."""

    @classmethod
    def of(cls, dump: Dump) -> "Drawn | None":
        if not is_drawn(dump):
            return None
        labelled = dump.table[DRAWN + "correct"].is_valid().to_numpy()
        # Pools that were joined may have had different numbers of rounds.
        rates = np.maximum.accumulate(dump.padded(RATE, 0), axis=1) if len(dump) else np.empty((0, 1))
        record = dump.provenance.labelling
        finished = 1 - record.unreached / record.drawn if record and record.unreached else 1
        return cls(dump.array(KEY), rates, labelled, dump.array(BLANK), finished)

    @property
    def rates(self) -> Floats:
        return self.rates_by_round[:, -1]

    @property
    def rounds(self) -> int:
        return int(self.rates_by_round.shape[1])

    def before_last_round(self) -> "Drawn":
        was_drawn = self.keys < self.rates_by_round[:, -2]
        return Drawn(self.keys, self.rates_by_round[:, :-1], self.labelled & was_drawn, self.blank & was_drawn)

    def evenly(self, rows: Ints) -> tuple[Ints, int]:
        """Return those of `rows` that are a labelled random sample of them, and how many more were left blank."""
        even = rows[self.keys[rows] < self.rates[rows].min(initial=1)]
        return even[self.labelled[even]], int(self.blank[even].sum())

    def describes(self, rows: Ints) -> bool:
        """Return whether each of these rows could have been drawn, and few enough were left blank."""
        rates = self.rates[rows]
        return bool(rates.all() and (1 / rates[self.blank[rows]]).sum() <= MOST_BLANK * len(rows))

    @cached_property
    def weights(self) -> Floats:
        """The number of rows that each labelled row stands for. It is 0 for the others."""
        _, stratum, sizes = np.unique(self.rates, return_inverse=True, return_counts=True)
        return np.asarray(self.labelled * (sizes / np.maximum(np.bincount(stratum, self.labelled), 1))[stratum])

    def mean(self, values: Floats, groups: Ints) -> tuple[float, Interval]:
        """Estimate the mean over all rows of values from 0 to 1, which are known for the labelled ones.

        The rows of each rate have an interval of their own, and these are combined as in Zou and Donner (2008). The
        result is widened for whatever the blank rows may hold.
        """
        shares, figures, weights = [], [], self.weights
        for rate in np.unique(self.rates[self.labelled]):
            rows = self.labelled & (self.rates == rate)
            shares.append(weights[rows].sum() / weights.sum())
            figures.append([values[rows].mean(), *Groups(groups[rows]).share_interval(values[rows])])
        means, lows, highs = np.array(figures).T * shares
        mean, unknown = round(float(means.sum()), 12), (1 / self.rates[self.blank]).sum() / len(values)
        unknown += 1 - weights.sum() / len(values)
        low = mean - math.hypot(*(means - lows)) - unknown * mean
        high = mean + math.hypot(*(highs - means)) + unknown * (1 - mean)
        return mean, (max(0.0, float(low)), min(1.0, float(high)))


def is_drawn(dump: Dump) -> bool:
    """Return whether the dump records how its labelled rows were drawn."""
    return dump.has_recorded(RATE)


def with_draw(dump: Dump, keys: Floats, rates_by_round: Floats, blank: Bools, labelling: Labelling) -> Dump:
    """Record how the rows were drawn. The labels of rows that were not drawn are dropped."""
    rates = rates_by_round[:, -1]
    dump, judged = _with_labels_on(dump, keys < rates), list(filter(dump.has_recorded, JUDGED))
    run, renamed = dump.provenance.clear_of([*DRAW_COLUMNS, *(DRAWN + name for name in judged)])
    table = dump.table.rename_columns(renamed)
    for name in judged:
        table = table.append_column(DRAWN + name, table[name])
    table = table.append_column(RATE, array_column(rates_by_round))
    dump = Dump(dump.name, table, run).with_column(KEY, keys).with_column(BLANK, blank)
    drawn = Drawn(keys, rates_by_round, dump.labelled, blank)
    even = (keys < rates.min()) & drawn.describes(np.arange(len(dump)))
    labelling = replace(labelling, labelled=int(drawn.labelled.sum()), even=int((even & drawn.labelled).sum()))
    return replace(_with_labels_on(dump, even), provenance=replace(run, labelling=labelling))


def with_drawn_labels(dump: Dump) -> Dump:
    """Return the dump with every drawn label in place. Whoever measures it has to weigh them."""
    table = dump.table
    for name in (name for name in JUDGED if dump.has_recorded(DRAWN + name) and dump.has(name)):
        table = table.set_column(table.column_names.index(name), name, table[DRAWN + name])
    return replace(dump, table=table)


def without_labels(dump: Dump) -> Dump:
    """Return the dump as if it had never been labelled."""
    own = filter(dump.has_recorded, [*DRAW_COLUMNS, *(DRAWN + name for name in JUDGED)])
    bare = _with_labels_on(dump.without(*own), np.zeros(len(dump), bool))
    return replace(bare, provenance=replace(dump.provenance, labelling=None, label_order=None, by_squad={}))


def estimated_losses(dump: Dump) -> Floats:
    """Return a loss for each row, whose sum over any rows estimates theirs. Drawn labels must be in place."""
    return (1 - dump.grades) * label_weights(dump)


def label_weights(dump: Dump) -> Floats:
    """Return the number of rows that each row's label stands for, which is 0 if it has none."""
    return dump.labelled.astype(np.float64) if (drawn := Drawn.of(dump)) is None else drawn.weights


def without_chosen_labels(dump: Dump) -> Dump:
    """Set the labels aside if nothing records how they were drawn, and they are clearly not on random rows."""
    labelled = dump.labelled
    if dump.provenance.labelling or not labelled.any() or labelled.all() or not _are_chosen(dump):
        return dump
    bare, labelling = without_labels(dump), Labelling(kind=CHOSEN, uncounted=int(labelled.sum()))
    return replace(bare, provenance=replace(bare.provenance, labelling=labelling))


def _are_chosen(dump: Dump) -> bool:
    """Test the labelled rows' confidences against all rows', as Kolmogorov and Smirnov do, without replacement."""
    given = ~dump.unanswered
    if dump.has_recorded("prediction"):
        # A row without an answer gives a person nothing to judge, so leaving it unlabelled is no choice.
        given = given & np.asarray(pc.not_equal(dump.texts("prediction").fill_null(""), ""))
    labelled = dump.labelled[given]
    if not (labelled.any() and dump.methods and dump.has("group_hash")):
        return False
    level = np.unique(dump.array(CONFIDENCE + dump.leading_method())[given], return_inverse=True)[1]
    distance = np.abs((np.bincount(level, labelled) / labelled.sum() - np.bincount(level) / len(level)).cumsum()).max()
    groups = effective_count(np.unique(dump.array("group_hash")[given][labelled], return_counts=True)[1])
    noise = math.sqrt(math.log(2 / FALSE_ALARM_RATE) / 2 * (1 - labelled.mean()) / groups)
    return bool(distance > max(noise, LEAST_DISTANCE))


def _with_labels_on(dump: Dump, rows: Bools) -> Dump:
    table, places = dump.table, pa.array(np.arange(len(dump)), mask=~rows)
    for name in filter(dump.has_recorded, JUDGED):
        table = table.set_column(table.column_names.index(name), name, table[name].take(places))
    return replace(dump, table=table)
