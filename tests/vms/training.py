"""A gang of trainer/train.py, and what its logs must show."""

import re
import shutil
from pathlib import Path

# Copying this many files takes long enough for a second task to find the first at it.
SHARDS = 400


class Training:
    def __init__(self, user, tmp_path, hosts=("gpu1", "head"), megabytes=0.1):
        self.user, self.hosts, self._scratch = user, hosts, tmp_path
        project = shutil.copytree(Path(__file__).with_name("trainer"), tmp_path / user.name)
        (project / "shards").mkdir()
        for number in range(SHARDS):
            (project / f"shards/{number}").write_text(str(number))
        self.name = user.start(project, f"python train.py $JOBKIT_CHECKPOINT_DIR {megabytes}", hosts, retries=0)

    @property
    def job(self):
        return self.user.client.get(self.name)

    def until(self, condition, what):
        return self.user.until(self.name, condition, what)

    def numbers(self, words, attempt):
        """The numbers that follow those words in each rank's log."""
        logs = [self.user.log(self.name, follow=False, attempt=attempt, task=f"{host}-0") for host in self.hosts]
        return [[int(number) for number in re.findall(rf"^{words} (\d+)$", log, re.M)] for log in logs]

    def steps_on(self, after_attempt=0):
        """Waits for three more steps on every rank, in a later attempt than that one. Returns the attempt."""
        seen = {}

        def stepped(job):
            attempt = job.status.attempt
            if job.phase != "Running" or attempt <= after_attempt:
                return False
            fewest = min(map(len, self.numbers("step", attempt)))
            return fewest >= seen.setdefault(attempt, fewest) + 3

        return self.until(stepped, "training").status.attempt

    def last_step(self, attempt):
        """Rank 0 prints a step once it has saved it."""
        return self.numbers("step", attempt)[0][-1]

    def goes_on(self, after_attempt, saved):
        """Waits for a new attempt, whose ranks must all start from one checkpoint that is no older than `saved`."""
        attempt = self.steps_on(after_attempt)
        (first,) = {numbers[0] for numbers in self.numbers("from step", attempt)}
        assert first >= saved
        assert self.numbers("shards", attempt) == [[SHARDS]] * len(self.hosts)
        return first

    def finish(self):
        """The job has no retries, so it succeeds only if nothing was counted against it."""
        (self._scratch / "finish").touch()
        self.user.jobkit("cp", self._scratch / "finish", f"{self.name}:checkpoints/finish")
        self.until(lambda job: job.phase == "Succeeded", "success")
