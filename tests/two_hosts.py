"""Self-play under torchrun, and an arena on Dask, across two hosts of which one is killed.

Run it as root on Linux with iproute2: `python tests/two_hosts.py`. The hosts are network namespaces
that it makes and removes. They are joined only to each other, and each has a folder of its own.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINK, PATIENCE = "cable", 600
SELFPLAY = (
    "--players 2 -o rounds=1 --games 32 --layers 16 --eval-deals 2 --eval-every 4096 --out run"
)
ARENA = "champion greedy --players 2 --deals 4000 --seed 0 -o rounds=1 --json result.json"


def ip(command):
    return subprocess.run(
        ["ip", *command.split()], check=True, text=True, stdout=subprocess.PIPE
    ).stdout


class Host:
    def __init__(self, number, root):
        self.name, self.address = f"jailbreak-{os.getpid()}-{number}", f"10.77.0.{number}"
        self.disk, self.processes = Path(root, str(number)), []
        self.disk.mkdir()
        ip(f"netns add {self.name}")

    def start(self, command):
        """Run `python -m COMMAND` here."""
        with (self.disk / "log").open("a") as log:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.name, sys.executable, "-m", *command.split()],
                cwd=self.disk,
                env={**os.environ, "GLOO_SOCKET_IFNAME": LINK, "OMP_NUM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def kill(self):
        while pids := ip(f"netns pids {self.name}").split():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.1)
        while self.processes:
            self.processes.pop().wait()

    def checkpoints(self):
        return sorted(int(path.name) for path in self.disk.glob("run/checkpoints/[0-9]*"))


@contextlib.contextmanager
def two_hosts():
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as undo:
        hosts = []
        for number in (1, 2):
            hosts.append(host := Host(number, root))
            undo.callback(ip, f"netns delete {host.name}")
            undo.callback(host.kill)
        a, b = hosts
        ip(f"-n {a.name} link add name {LINK} type veth peer name {LINK} netns {b.name}")
        for host in hosts:
            ip(f"-n {host.name} address add {host.address}/24 dev {LINK}")
            ip(f"-n {host.name} link set {LINK} up")
            ip(f"-n {host.name} link set lo up")
        try:
            yield hosts
        except BaseException:
            for log in Path(root).glob("*/log"):
                print(f"--- host {log.parent.name}\n{log.read_text()[-4000:]}", file=sys.stderr)
            raise


def wait_until(condition, *processes):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it took too long"
        assert all(process.poll() is None for process in processes), "a process ended early"
        time.sleep(0.1)


def torchrun(hosts, steps):
    """The first of the hosts gets rank 0."""
    return [
        host.start(
            f"torch.distributed.run --nnodes 2 --node-rank {rank} --master-addr {hosts[0].address} "
            f"--master-port 29500 --local-addr {host.address} "
            f"-m jailbreak_experiments selfplay {SELFPLAY} --steps {steps} --resume"
        )
        for rank, host in enumerate(hosts)
    ]


def check_selfplay(a, b):
    ranks = torchrun([a, b], steps=10**9)
    wait_until(lambda: len(a.checkpoints()) >= 3, *ranks)
    b.kill()
    assert ranks[0].wait(PATIENCE) != 0
    assert "another rank was lost" in (a.disk / "log").read_text()

    before = a.checkpoints()
    ranks = torchrun([b, a], steps=before[-1] + 4096)  # rank 0 now has an empty disk
    assert [rank.wait(PATIENCE) for rank in ranks] == [0, 0]
    assert f"Resuming at {before[-1]:,}" in (a.disk / "log").read_text()
    assert a.checkpoints()[-1] == before[-1] + 4096 and not b.checkpoints()
    print(f"Self-play lost a host at {before[-1]:,} decisions, and resumed with its ranks swapped.")


def check_arena(a, b):
    scheduler = f"tcp://{a.address}:8786"

    def join(host):
        flags = f"--host {host.address} --dashboard-address {host.address}:0 --no-dashboard"
        host.start(f"dask worker {scheduler} {flags} --nthreads 1")

    def chunks():
        return len(list(b.disk.glob("chunks/*.npz")))

    flags = f"--host {a.address} --dashboard-address {a.address}:8787 --no-dashboard"
    a.start(f"dask scheduler {flags}")
    join(a)
    join(b)
    wait_until(lambda: all("Registered to" in (host.disk / "log").read_text() for host in (a, b)))
    command = f"jailbreak_experiments arena {ARENA} --cluster {scheduler} --resume chunks"
    wait_until(chunks, b.start(command))
    b.kill()
    done = chunks()

    join(b)
    assert b.start(command).wait(PATIENCE) == 0
    assert done < chunks(), "the arena had finished before its host was killed"
    assert a.start(f"jailbreak_experiments arena {ARENA}").wait(PATIENCE) == 0
    alone, shared = (json.loads((host.disk / "result.json").read_text()) for host in (a, b))
    for figure in ("win_share", "win_share_ci", "margin", "mean_points"):
        assert alone["results"][0][figure] == shared["results"][0][figure]
    print(
        f"The arena lost a host after {done} of {chunks()} chunks, and resumed to the same result."
    )


if __name__ == "__main__":
    with two_hosts() as pair:
        check_selfplay(*pair)
        check_arena(*pair)
