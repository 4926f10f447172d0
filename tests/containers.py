"""A stand-in for `docker run`: the command gets a pid namespace, a /proc and a home folder of its own."""

import functools
import shutil
import subprocess
import sys

import psutil

from tests.recipes import install_program

UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
_DOCKER = f"""
import argparse, os, tempfile
parser = argparse.ArgumentParser()
parser.add_argument("run")
for flag in ("--rm", "-i"):
    parser.add_argument(flag, action="store_true")
for option in ("--name", "-u", "-v", "-e"):
    parser.add_argument(option, action="append", default=[])
parser.add_argument("image")
parser.add_argument("command", nargs=argparse.REMAINDER)
given = parser.parse_args()
volumes = dict(reversed(volume.split(":")) for volume in given.v)
environment = {{name: os.environ[name] for name in INHERITS}} | {{"HOME": tempfile.mkdtemp(dir=os.environ["HOME"])}}
for name, is_given, value in (variable.partition("=") for variable in given.e):
    environment[name] = volumes.get(value, value) if is_given else os.environ.get(name, "")
os.execvpe("unshare", [*{UNSHARE}, *given.command], environment)
"""


@functools.cache
def why_not():
    """Why there can be no containers here, if there cannot."""
    if not shutil.which("unshare"):
        return "needs `unshare`, from Linux's util-linux"
    tried = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    return f"needs pid namespaces: {tried.stderr.strip()}" if tried.returncode else None


def install_docker(folder, inherits=("PATH",)):
    """The variables that a container `inherits` stand for those that its image would set."""
    (folder / "docker.py").write_text(f"INHERITS = {inherits!r}{_DOCKER}")
    install_program(folder / "docker", f"exec '{sys.executable}' '{folder}/docker.py' \"$@\"")


def container_under(pid):
    """The launcher that this process started, and the container's first process. To kill that kills all within."""
    [launcher] = psutil.Process(pid).children()
    [first] = launcher.children()
    return launcher, first
