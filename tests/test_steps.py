"""The loop's contract with steps, shown with two small ones."""

from dataclasses import replace

from harness import GAUSSIAN, blocks_of, new_model

from onad_cli.formats.columnar import object_records
from onad_cli.run.events import Block, Collector, End, Tick
from onad_cli.run.loop import Loop
from onad_cli.steps.step import Step


class CountBetweenTicks(Step):
    count = 0

    def feed(self, records):
        self.count += len(records)
        return ()

    def tick(self, now):
        count, self.count = self.count, 0
        yield object_records([{"time": now, "count": count}], "counts")

    def flush(self):
        return self.tick(None)


class Twice(Step):
    def feed(self, records):
        return replace(records, rejects=[]), records


def test_steps_give_other_records_on_ticks_and_at_the_end_and_those_are_scored():
    events = []
    for second in range(60):
        events += [Block(object_records([{"v": 1}] * (5 + second % 2), "in")), Tick(1e9 + second)]
    model, taken = new_model(GAUSSIAN), Collector()
    Loop(model, print, [taken], steps=[CountBetweenTicks(), Twice()]).run([*events, End()])
    scored = [each for each in taken.drain() if len(each.records)]
    assert [int(each.records.text("count")[0]) for each in scored] == [5, 5, 6, 6] * 30 + [0, 0]
    assert [at for at, each in enumerate(scored) if each.results.alert[0]] == [120]
    assert model.config.input.features == ("count",)


def test_bad_records_and_the_place_in_the_input_pass_a_step_that_keeps_its_records():
    data, taken = b'{"v":1}\njunk\n{"v":2}\n', Collector()
    for step in (CountBetweenTicks(), Twice()):
        Loop(new_model(), print, [taken], steps=[step]).run(map(Block, blocks_of(data)))
        blocks = [each.records for each in taken.drain()]
        assert [reject.line for records in blocks for reject in records.rejects] == [2]
        assert blocks[-1].spans.position.offset == len(data)
