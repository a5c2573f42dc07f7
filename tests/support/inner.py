"""The only ways from the tests to private code, for units that no public call can steer.

Each function imports for itself, so that a module that moves breaks one line.
"""

from pathlib import Path

from pydantic import TypeAdapter


def counted_in_batches(table, keys, sums, batch_rows):
    """The fast counter's `group_by`."""
    from fairpipe.cubes.cube import add_up
    from fairpipe.engines.polars.counter import Batch, Counter

    counter = Counter(keys, sums, table.schema)
    for batch in table.iter_slices(batch_rows):
        counter.add(Batch(batch, {}))
    return add_up(counter.result(), keys)


def looked_up(keys, codes, absent, asked):
    """The code of each key that is asked for, from a join's index."""
    from fairpipe.data.key_index import KeyIndex

    return KeyIndex(keys, codes, absent).codes(asked)


def add_metric(patch, metric):
    """The one line in the catalog."""
    from fairpipe.metrics.catalog import METRICS

    patch.setitem(METRICS, metric.name, metric)


def forbid_tests(patch):
    """From now on, judging any comparison in a formula is a fault."""
    patch.delattr("fairpipe.statel.evaluator.measure_term")


def text_coder(patch, *, slots, rows_in_cache):
    """The counter's function from text to codes, with a cache of this size."""
    from fairpipe.data import vocabulary

    patch.setattr(vocabulary, "_SLOTS", slots)
    patch.setattr(vocabulary, "_ROWS_IN_CACHE", rows_in_cache)
    return vocabulary.Vocabulary().encode


def parsed_steps(steps):
    """Steps as objects, which say what they read, write and keep."""
    from fairpipe.data.steps import AnyStep

    return TypeAdapter(list[AnyStep]).validate_python(steps)


class Stepped:
    """A frame after some steps, without the typing, the refusals and the counting of an audit."""

    def __init__(self, frame, steps, *, models, folder, seed, device, roles):
        from fairpipe.data.steps import AnyModel, StepContext, apply_steps
        from fairpipe.data.world import Roles, World

        models = {name: AnyModel.model_validate(entry) for name, entry in models.items()}
        context = StepContext(seed, models, folder, device)
        world = apply_steps(World(frame, Roles(**roles)), parsed_steps(steps), context)
        self._world, self.frame, self.notes = world, world.frame, [*map(str, world.notices)]
        self.has_scores = world.roles.score is not None
        self.kind_of_weights = world.roles.weights
        self.is_certified = None if world.attacked is None else world.attacked.exact

    def of_each_row(self, what):
        """The `decision`, `score` or `weight`. Where there is no score, it is the prediction."""
        from fairpipe.data import outcomes

        def score(world):
            return world.column(world.roles.score or world.roles.prediction)

        expression = {"decision": outcomes.predicted, "score": score, "weight": outcomes.weight}
        return self.frame.select(expression[what](self._world)).collect().to_series().to_list()


def opened_source(given, wanted):
    """A source as an audit opens it, from its keys in a config."""
    from fairpipe.data.sources import Wanted, open_source

    wanted = Wanted(**wanted) if isinstance(wanted, dict) else wanted
    return open_source(source_spec(given), wanted, Path())


def opened_table(table, wanted):
    from fairpipe.data.sources import Wanted, source_from_table

    return source_from_table(table, Wanted(**wanted))


def source_spec(given):
    from fairpipe.data.sources import SourceSpec

    return SourceSpec.model_validate(given)


def shape_of_csv(content, separator, width):
    """If the quick check finds it regular: its rows, and the names of its quirks."""
    from fairpipe.data.sources.text.shapes import Quirk, regular_shape

    shape = regular_shape(content, separator, width)
    return shape and (shape.rows, {quirk.name for quirk in Quirk if quirk in shape.quirks})


_SIZES = {
    "text block": "fairpipe.data.sources.text.stream.BLOCK_BYTES",
    "checked stretch": "fairpipe.data.sources.text.proof.STRETCH_BYTES",
    "copied piece": "fairpipe.data.sources.spool.PIECE_BYTES",
    "batch of a step": "fairpipe.data.batches.BATCH_ROWS",
    "batch of a read": "fairpipe.data.reader.BATCH_ROWS",
    "chunk": "fairpipe.engines.polars.chunks.BATCH_ROWS",
    "memory of a step": "fairpipe.data.batches.BYTES_IN_MEMORY",
}


def set_size(patch, what, size):
    """So that a small input meets the edges that otherwise only a large one has."""
    patch.setattr(_SIZES[what], size)


def once_in_batches(frame, work):
    from fairpipe.data import batches

    return batches.once_in_batches(frame, work)
