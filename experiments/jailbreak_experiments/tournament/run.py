"""Running a schedule: chunk by chunk, from a resume folder or by playing, until it may stop."""

import contextlib
from collections.abc import Callable

from jailbreak_env.support.files import user_path
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.tournament.dealer import Scoresheet
from jailbreak_experiments.tournament.journal import Journal
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import Chunk, Schedule
from jailbreak_experiments.tournament.summary import is_decided
from jailbreak_experiments.tournament.workers import play_chunks


def run_schedule(
    schedule: Schedule, on_chunk: Callable[[Chunk, Scoresheet], None] | None = None
) -> Outcomes:
    """Take the chunks in their order, so that an early stop does not depend on the workers."""
    with contextlib.ExitStack() as stack:
        journal = None
        finished: set[Chunk] = set()
        if schedule.conditions.resume is not None:
            journal = Journal(user_path(schedule.conditions.resume), schedule, stack)
            schedule = journal.schedule
            finished = journal.finished_chunks()
        chunks = list(schedule.chunks())
        played = play_chunks(schedule, [chunk for chunk in chunks if chunk not in finished])
        stack.callback(played.close)
        total = schedule.games_in(chunks)
        bar = Progress("games", total, schedule.games_in(finished), schedule.conditions.progress)
        stack.enter_context(bar)

        outcomes = Outcomes(schedule)
        # After the last match has played so many deals, the run ends if every pair has a verdict.
        looks = set(schedule.stages() if schedule.stop_early else ())
        for chunk in chunks:
            if journal and chunk in finished:
                sheet = journal.read(chunk)
            else:
                sheet = next(played)
                bar.advance(schedule.games_in([chunk]))
                if journal:
                    journal.write(chunk, sheet)
            outcomes.add(chunk, sheet)
            if on_chunk:
                on_chunk(chunk, sheet)
            if chunk.stop in looks and chunk.match == len(schedule.matches) - 1:
                so_far = outcomes.first(chunk.stop)
                if is_decided(so_far):
                    return so_far
    return outcomes
