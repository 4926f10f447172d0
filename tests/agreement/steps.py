"""Draw steps from a seed, and shrink a list of them that fails."""

from typing import NamedTuple

from tests.agreement.truth import Agent, Cli, Speaker

ENTRYPOINTS = ("cli", "cli", "sdk-py")
SECONDS = (0.0, 0.0, 0.1, 0.5, 3.0, 7.0)
SIZES = (*[30_000] * 24, *[400_000] * 6, 5_000_000, 17_000_000)


class Kind(NamedTuple):
    weight: float
    subject: type | None = None
    arguments: tuple = ()


# The names are methods of `World` or of `Trial`.
KINDS = {
    "start": Kind(0.5, None, ENTRYPOINTS),
    "resume": Kind(1.5, Cli, ENTRYPOINTS),
    "fork": Kind(0.5, Cli),
    "background": Kind(1.5, Cli),
    "clear": Kind(1.5, Cli),
    "branch": Kind(1.5, Cli),
    "accept_plan": Kind(0.7, Cli),
    "switch_back": Kind(1.5, Cli),
    "exit": Kind(1, Cli),
    "kill": Kind(1, Cli),
    "prompt": Kind(8, Cli),
    "paste": Kind(0.5, Cli, SIZES),
    "refuse_prompt": Kind(0.5, Cli),
    "compact": Kind(0.5, Cli),
    "interrupt": Kind(1, Cli),
    "work": Kind(2, Speaker),
    "break_off": Kind(0.7, Speaker),
    "read": Kind(1, Speaker, SIZES),
    "answer": Kind(10, Speaker),
    "fail": Kind(2, Speaker),
    "halt": Kind(0.7, Speaker),
    "spawn": Kind(6, Speaker),
    "spawn_in_foreground": Kind(1, Cli),
    "start_shell": Kind(1.2, Cli),
    "end_shell": Kind(1, Cli),
    "start_monitor": Kind(0.5, Cli),
    "monitor_event": Kind(1, Cli),
    "stop": Kind(1, Agent),
    "send_message": Kind(3, Agent),
    "look": Kind(7, None, SECONDS),
    "stall": Kind(1.5, None, SECONDS[2:]),
    "stop_daemon": Kind(2),
    "start_daemon": Kind(2),
    "mark": Kind(2, Speaker),
}
UNWATCHED = {"stay_away": Kind(0), "attach": Kind(0)}
"""If the first step is to stay away, the watchers open only at `attach`, on work that has a past."""
CLOCK_STEPS = {"set_back": Kind(0, None, (0.2, 0.5, 3.0, 30.0, 3600.0))}
"""Only test_set_back.py takes this."""


class Step(NamedTuple):
    label: str
    kind: str
    subject: str | None = None
    argument: object = None

    @classmethod
    def parse(cls, text):
        label, kind, *rest = text.replace(":", "").split()
        form = (KINDS | UNWATCHED | CLOCK_STEPS)[kind]
        subject = rest.pop(0) if form.subject else None
        return cls(label, kind, subject, *(type(form.arguments[-1])(word) for word in rest))

    def __str__(self):
        return f"{self.label}: " + " ".join(str(part) for part in self[1:] if part is not None)


def draw(random, trial):
    """Yield steps that can be taken. Each must be taken before the next is drawn."""
    if trial.comes_late:
        yield Step("away", "stay_away")
    yield Step("s0", "start", None, random.choice(ENTRYPOINTS))
    # Each example leaves some kinds out, so that the rest come in longer runs.
    kinds = [name for name in KINDS if name in ("prompt", "answer") or random.random() < 0.75]
    weights = [_skewed_weight(name, random) if trial.is_skewed else KINDS[name].weight for name in kinds]
    length = random.randint(6, 32)
    for number in range(1, length):
        if trial.comes_late and number == length // 2:
            yield Step("back", "attach")
        for name in random.choices(kinds, weights, k=20):
            if subjects := _subjects(name, trial):
                yield Step(f"s{number}", name, random.choice(subjects), random.choice(KINDS[name].arguments or [None]))
                break
    if random.random() < 0.3:
        for cli in trial.world.clis:
            if cli.alive:
                yield Step(f"end-{cli.name}", "exit", cli.name)


def _skewed_weight(name, random):
    """A few rare kinds become common, and so meet each other. Large files would only slow the search."""
    if name in ("prompt", "answer", "resume"):
        return max(KINDS[name].weight, 4)
    return 0 if KINDS[name].arguments is SIZES else KINDS[name].weight ** 0.5 * random.choice([0.3, 1, 1, 3, 6])


def _subjects(name, trial):
    wanted = KINDS[name].subject
    names = [label for label, one in trial.world.named.items() if isinstance(one, wanted)] if wanted else [None]
    return [subject for subject in names if trial.can(name, subject)]


def shrink(steps, fails):
    """Leave out runs of steps for as long as the rest still fails."""
    before = None
    while before != len(steps):
        before = len(steps)
        for size in (4, 2, 1):
            for start in reversed(range(len(steps) - size + 1)):
                if start < len(steps) and fails(fewer := steps[:start] + steps[start + size :]):
                    steps = fewer
    return steps
