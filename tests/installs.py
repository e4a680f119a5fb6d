"""jobkit installed as a stranger installs it: in a clean environment, away from the checkout."""

import os
import shutil
import sys

from tests.support import PROJECT, cannot_run, run

FIRST_RELEASE = "4654329"


def copy_of_the_source(folder):
    """A repository of its own, with what the working tree holds now."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z").stdout.split("\0"):
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "--all"], [*author, "commit", "--no-gpg-sign", "--message=Copy"]):
        run("git", *words, cwd=folder)
    return folder


def source_of_the_first_release(folder):
    folder.mkdir()
    if run("git", "archive", f"--output={folder}/source.tar", FIRST_RELEASE, check=False).returncode:
        cannot_run("this checkout lacks the first release's commit")
    run("tar", "-xf", "source.tar", cwd=folder)
    return folder


def requirement(way, source, extra=""):
    if way == "git":
        return f"jobkit-cluster{extra} @ git+file://localhost{source}"  # an older pip insists on a host
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "build", source)
    (wheel,) = source.glob("build/*.whl")
    return f"{wheel}{extra}"


class Install:
    def __init__(self, folder, wanted, source=PROJECT):
        self.folder, self.programs = folder, folder / "environment/bin"
        folder.mkdir()
        run(sys._base_executable, "-m", "venv", self.programs.parent)
        self.run("pip", "install", "--no-compile", "--constraint", source / "constraints.txt", wanted)

    def run(self, program, *words, **options):
        """Only the environment's own program is named by its path, as with pipx."""
        path = ":".join(part for part in os.environ["PATH"].split(":") if not part.startswith(str(PROJECT)))
        unset = [f"--unset={name}" for name in os.environ if name.startswith(("PYTHON", "ANSIBLE", "JOBKIT_INV"))]
        return run("env", *unset, f"PATH={path}", self.programs / program, *words, cwd=self.folder, **options)

    def halts_and_resumes(self, lab, kubeconfig):
        def jobkit(*words):
            return self.run("jobkit", "--kubeconfig", kubeconfig, *words).stdout

        (project := self.folder / "project").mkdir()
        (project / "train.sh").write_text('echo "attempt $JOBKIT_ATTEMPT"; [ $JOBKIT_ATTEMPT = 2 ] || sleep 1000\n')
        job = jobkit("submit", project, "--gpus", "1", "--", "sh", "train.sh").strip()
        lab.once_it_says(job, "attempt 1")
        assert "is Halted" in jobkit("halt", job)
        jobkit("resume", job)
        assert "is Succeeded" in jobkit("wait", job)
        assert "attempt 2" in jobkit("logs", job)
        jobkit("rm", "--purge", job)
