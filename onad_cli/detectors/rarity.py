import math
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from onad_cli.config.values import doc
from onad_cli.core.batch import Batch
from onad_cli.core.templates import GRAVE
from onad_cli.core.text import Text, Words
from onad_cli.core.tokens import Tokenizing, tokenize
from onad_cli.core.wording import percent
from onad_cli.forecasting.hold import LONGEST_RECORDS
from onad_cli.forecasting.peaks import Rule, count_record, note, peak_fields
from onad_cli.forecasting.timetable import is_on_time, timetable
from onad_cli.numerics.arrays import Array, Bytes, Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import Keyed, Places, amounts
from onad_cli.numerics.packed import Packed
from onad_cli.numerics.shares import WINDOW, accepted, arrive, recent_counts, recent_share
from onad_cli.numerics.tally import count_word, entry_of, tally_arrays, tally_size
from onad_cli.stages.bars import AT_THE_BAR, BELOW_THE_BAR, surprise_of
from onad_cli.stages.detector import Detection, Detector, DetectorOptions, Out, row_sums
from onad_cli.stages.options import Capacity
from onad_cli.stages.stage import Mode, Rows, WordRows, row_kernel, word_rows

# Words are graded by their share of the records, two grades to a halving. The last is "never seen".
_GRADES = 32
_YOUTH = 20.0
# Recent new words are counted over a third of the records. One of them excuses no other, and with
# none, a new word is an anomaly from the 300th record on.
_NEW_WORDS_FREE, _LEAST_NEW_WORDS = 1.0, 0.01
# Where single words are often new, this many at once may still be strange.
_MANY_NEW_WORDS = 3
# New kinds of message are rare when, as alerts, they would leave calm between their incidents.
_RARE_NEW_KINDS = 0.02
# -log p of a new kind: a minor incident, or at error level a critical one.
_NEWS, _GRAVE_NEWS = AT_THE_BAR + 1, 2 * AT_THE_BAR + 1
# A surge's bar lies this far above its usual peak, which is at least that of independent values.
_MARGIN, _LEAST_PEAK, _MOST_BARS = 1.5, 3.2, 3.0
_PEAK_RULE = Rule(length=50.0, least_rank=4.0, rank_share=0.03, tail=0.5)


class RarityState(NamedTuple):
    hashes: Ints
    weights: Floats
    records: Floats
    as_rare: Floats
    """For each grade, the weight of the words that had it or a rarer one when they came."""
    recent: Array
    clock: Floats
    """The records with words in each view, learned or not."""
    memory: float


class SurgesState(NamedTuple):
    records: Floats
    """How many more count as part of the last surge."""
    timetable: Array


class Signs(NamedTuple):
    """By row and view."""

    rarity: Floats
    surge: Floats
    word: Floats
    """The hash of the word with the highest surge, rounded."""
    new_words: Floats
    novelty: Floats
    """-log p of a word that is new."""
    new_share: Floats
    """How many of the recent records have had a new word, this one included."""
    lately: Floats
    usually: Floats
    """The shares of the records that the word with the highest surge has had."""


@helper
def _grade(records: float, count: float) -> int:
    if not count > 0:
        return _GRADES - 1
    ratio = max(records / count, 1.0)
    # The exponent of its square is twice its logarithm, rounded down.
    return min(int(np.float64(ratio * ratio).view(np.int64) >> 52) - 1023, _GRADES - 2)


@helper
def _surprise(m: RarityState, slot: int, rows: WordRows, row: int, out: Signs) -> None:
    view, as_rare = rows.column, m.as_rare[slot, rows.column]
    records, has_words = m.records[slot, view], rows.first[row] < rows.stop[row]
    m.clock[slot, view] += has_words
    cubes = rarity = surge = new_words = 0.0
    for word in rows.hashes[rows.first[row] : rows.stop[row]]:
        entry = entry_of(m, slot, view, word)
        count = m.weights[slot, view, entry] if m.hashes[slot, view, entry] == word else 0.0
        grade = _grade(records, count)
        rarity = math.log((as_rare[0] + 0.5) / (as_rare[grade] + 0.5)) if grade else 0.0
        cubes += rarity**3
        recent: Any = m.recent[slot, view, entry]
        new_words += not count
        if recent.seen_at != m.clock[slot, view] and (count or rows.learn[row]):
            own = arrive(recent, m.clock[slot, view], count, records)
            if own > surge:
                surge, out.word[row, view], out.usually[row, view] = own, word, count / records
                out.lately[row, view] = recent_share(recent.times, records)
            if count and rows.learn[row]:
                m.weights[slot, view, entry] = accepted(recent, count, records, LONGEST_RECORDS)
    rarity = np.cbrt(cubes) if rows.stop[row] > rows.first[row] + 1 else rarity
    out.rarity[row, view] = rarity if has_words and as_rare[0] > 0 else math.nan
    out.surge[row, view], out.new_words[row, view] = surge, new_words
    lately_new = max(as_rare[_GRADES - 1] - _NEW_WORDS_FREE, 0.0) + _LEAST_NEW_WORDS
    out.novelty[row, view] = math.log(records / 3 / lately_new) if new_words and records else 0.0
    out.new_share[row, view] = (as_rare[_GRADES - 1] + 1) / (records / 3)


@helper
def _learn(m: RarityState, slot: int, rows: WordRows, row: int) -> None:
    view, as_rare = rows.column, m.as_rare[slot, rows.column]
    if rows.first[row] == rows.stop[row]:
        return
    # At the start every word is new, which says little about later: that fades fastest.
    decay = 1.0 - 2.0 / (m.records[slot, view] + _YOUTH)
    for grade in range(_GRADES):
        as_rare[grade] *= decay
    for word in range(rows.first[row], rows.stop[row]):
        count = m.weights[slot, view, count_word(m, slot, view, rows.hashes[word])] - 1
        for grade in range(_grade(m.records[slot, view], count) + 1):
            as_rare[grade] += 1.0
    m.records[slot, view] += 1
    if m.records[slot, view] >= 2 * m.memory and not rows.fitting:
        m.records[slot, view] /= 2
        for entry in range(m.weights.shape[2]):
            m.weights[slot, view, entry] /= 2


@kernel
def _against_bars(peaks: Array, m: SurgesState, rows: Rows, signs: Signs) -> None:
    """Put the surges in bars. Values that come in bursts anyway have high ones."""
    for row, slot in enumerate(rows.slot):
        time, learn = rows.time[row], rows.learn[row]
        for view in range(signs.surge.shape[1]):
            surge, word = signs.surge[row, view], signs.word[row, view]
            bar = _MARGIN * max(peaks[slot, view].usual[0], _LEAST_PEAK)
            if surge > bar and not math.isnan(time):
                surge *= not is_on_time(m.timetable[slot, view], word, surge, time, learn)
            signs.surge[row, view] = surge / bar
            m.records[slot, view] = WINDOW if surge > bar else max(m.records[slot, view] - 1, 0.0)
            if learn:
                note(peaks[slot, view], 0, surge)
                count_record(peaks[slot, view], _PEAK_RULE, m.records[slot, view] > 0)


@kernel
def _cut_queries(data: Bytes, start: Ints, end: Ints) -> None:
    for row in range(len(start)):
        for at in range(
            start[row], end[row] * (start[row] < end[row] and data[start[row]] == ord("/"))
        ):
            if data[at] == ord("?"):
                end[row] = at
                break


def _without_queries(text: Text) -> Text:
    """What follows a path is whatever someone has typed."""
    _cut_queries(text.data, text.start, end := text.end.copy())
    return Text(text.data, text.start, end)


def _news(kinds: Text, signs: Signs, view: int) -> tuple[Flags, Flags]:
    """Which rows are the first of a kind that matters, and which of those are errors."""
    is_new, is_grave = signs.new_words[:, view] > 0, np.zeros(len(kinds), np.bool_)
    is_grave[is_new] = [
        kind.startswith(GRAVE) for kind in kinds.take(np.flatnonzero(is_new)).strings()
    ]
    return is_grave | (is_new & (signs.new_share[:, view] <= _RARE_NEW_KINDS)), is_grave


class Rarity(Detector):
    """How seldom a field holds a value, or a word, as rare as this one; summed over the fields.

    A new value is strange in a field that has had three for a week, and not in one that is new
    each time. A category is also judged by its words with digits and ids masked, so `/user/17` is
    like `/user/42`. A value that has come before may score high, but is no anomaly unless its share
    of the records leaps; a new mix is normal after 500 records, and a leap at the same time of day
    from its third. It misses odd combinations of common values, and one of many that stops coming.
    Of templates, a new one is news once under 2% of recent records are, and at error level always.
    Counts are halved every `memory` records. A record costs its number of words.
    """

    class Options(DetectorOptions, frozen=True, kw_only=True):
        capacity: Capacity = 1024
        memory: Annotated[int, doc("Counts are halved this often.", ge=10, le=10**15)] = 10_000
        mask: Annotated[bool, doc("Mask digits and ids in text.")] = True

    takes = ("category", "text", "tokens")
    fenced = False
    explains = knows_rare_values = separable = warms_up_columns = True
    kernel = row_kernel(_surprise, _learn)

    def prepare(self) -> None:
        self.memory, self.uses_time = self.options.memory, bool(self.context.time)
        self.tokenizing = Tokenizing(1, 1, self.options.mask, self.options.mask)
        categories = [at for at, column in enumerate(self.taken) if column.kind == "category"]
        self._templates = [at for at in categories if self.taken[at].name == self.context.message]
        self._masked = [at for at in categories if at not in self._templates]
        views = len(self.taken) + len(self._masked)
        self.declare(
            RarityState,
            **tally_arrays(views, self.options.capacity),
            records=amounts(views),
            as_rare=amounts(views, _GRADES),
            recent=recent_counts(views, tally_size(self.options.capacity)),
            clock=amounts(views, history=True),
            memory=float(self.memory),
        )
        self._peaks = self.adopt("peaks", Packed(views, peak_fields(1)))
        self._surging = self.adopt("surging", Keyed())
        self._surging.declare(
            SurgesState, records=amounts(views, history=True), timetable=timetable(views)
        )

    def compute(self, batch: Batch, rows: Rows, mode: Mode) -> Detection:
        views: list[Words] = [
            tokenize(_without_queries(batch.texts[column.name]), self.tokenizing)
            if column.kind == "text" and self.options.mask
            else self.words(batch, column)
            for column in self.taken
        ]
        views += [
            tokenize(batch.texts[self.taken[at].name], self.tokenizing) for at in self._masked
        ]
        signs = Signs(*np.empty((len(Signs._fields), len(batch), len(views))))
        for position, words in enumerate(views):
            self.kernel(self.model, word_rows(rows, position, words), signs)
        time = self.local_times(batch)
        _against_bars(self._peaks.model, self._surging.model, rows._replace(time=time), signs)
        rarity = self._by_field(signs.rarity)
        is_missing = np.isnan(rarity)
        score = np.where(is_missing.all(axis=1), np.nan, row_sums(np.where(is_missing, 0, rarity)))
        surprise = surprise_of(np.minimum(signs.surge, _MOST_BARS))
        is_news = None
        for at in self._templates:
            is_news, is_grave = _news(views[at].text, signs, at)
            signs.novelty[:, at] = np.where(is_news, np.where(is_grave, _GRAVE_NEWS, _NEWS), 0.0)
        alarms = np.fmax(signs.novelty, surprise)
        alarms = self._by_field(np.where(alarms > AT_THE_BAR, alarms, 0.0))
        is_strange = (signs.new_words >= _MANY_NEW_WORDS).any(axis=1)
        out = Out(score, np.where(alarms.any(axis=1, keepdims=True), alarms, rarity), rarity[:, :0])
        most = np.where(is_strange, np.inf, BELOW_THE_BAR)
        details = partial(self._details, signs)
        return Detection(
            batch, score, score**2, out, alarms.max(axis=1), most, None, is_news, details
        )

    def _details(self, signs: Signs, row: int) -> dict[str, str]:
        found = {}
        for view, (name, _) in reversed(list(enumerate(self._views()))):
            if signs.surge[row, view] > 1:
                lately, usually = (percent(s[row, view]) for s in (signs.lately, signs.usually))
                found[name] = f"{lately} of the last {WINDOW:.0f} records, usually {usually}"
            elif signs.new_words[row, view] and view in self._templates:
                is_grave = signs.novelty[row, view] == _GRAVE_NEWS
                lately = f"about 1 in {1 / signs.new_share[row, view]:,.0f} records has been new"
                found[name] = f"a new kind of {'error' if is_grave else 'message'}, where {lately}"
            elif signs.novelty[row, view] > AT_THE_BAR:
                found[name] = "not seen before"
        return found

    def _by_field(self, by_view: Floats) -> Floats:
        """A category's is the higher of its two views'."""
        own, masked = np.hsplit(by_view, [len(self.taken)])
        own[:, self._masked] = np.fmax(own[:, self._masked], masked)
        return own

    def inherit(self, old: Self, places: Places) -> None:
        kept = {self.taken[at].name for at in places.ours}
        theirs = [view if view[0] in kept else None for view in old._views()]
        self.copy_from(old, Places.of(self._views(), theirs))

    def _views(self) -> list[tuple[str, bool]]:
        whole = [(column.name, False) for column in self.taken]
        return whole + [(self.taken[at].name, True) for at in self._masked]

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        sizes = (self.model.hashes[slot] > 0).sum(axis=1)
        return self.by_column(count=self.model.records[slot], vocabulary_size=sizes)
