"""Running a state machine from a seed, for about as many events as ELTKIT_TEST_EVENTS asks for."""

import os

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

STEPS = 25


def run_seeded(make_machine, *, share):
    wanted = int(int(os.environ.get("ELTKIT_TEST_EVENTS", 400)) * share)
    limits = settings(
        max_examples=max(wanted // STEPS, 1),
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("ELTKIT_TEST_SEED", 1)))(make_machine), settings=limits)
