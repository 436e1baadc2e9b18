"""Kills, full disks and lost cluster workers: nothing is lost, and the next run gives the same."""

import json
import signal
import sys
import time

import psutil
import pytest
from tiny import call, edit_cell, finish, snapshot, start, succeed, tables, write_bare, write_tiny

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")]

RUN = ["run", "tiny", "--out", "figures"]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def heed_ctrl_c():
    """A background job inherits an ignored SIGINT, which a terminal's Ctrl-C never meets."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until_go(folder):
    """A line that holds a fit until the file `go` exists."""
    return f"while not __import__('os').path.exists({str(folder / 'go')!r}): time.sleep(0.1)"


def cached_fits(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("[!.]*.fit") if is_whole(path)}


def is_whole(path):
    return path.stem.isalnum()  # one that is being written has a longer name


def test_a_killed_run_leaves_no_worker_and_resumes(project, tmp_path):
    write_tiny(project, before_each_fit=until_go(project))
    before, expected = snapshot(project / "figures"), tables(project / "figures")
    cache = tmp_path / "cache"
    env = {"RECNB_CACHE": str(cache), "TMPDIR": str(tmp_path)}
    run = start(project, *RUN, "--jobs", 2, env=env)
    wait_for(lambda: cached_fits(cache) or run.poll() is not None)
    family = psutil.Process(run.pid).children(recursive=True)
    assert len(family) >= 3  # the kernel and two workers
    run.kill()
    finish(run)
    wait_for(lambda: not any(map(is_alive, family)), 30)
    assert snapshot(project / "figures") == before
    kept = cached_fits(cache)
    (project / "go").touch()
    succeed(project, *RUN, env=env)
    assert tables(project / "figures") == expected
    assert kept.items() <= cached_fits(cache).items()


# Two workers that compute for ever. Interrupted, the cell reports an error of its own.
BUSY = """\
import os, time, joblib

def work(number):
    open(f"busy-{number}", "w").close()
    time.sleep(600)

try:
    joblib.Parallel(2)(joblib.delayed(work)(number) for number in range(2))
finally:
    raise ValueError("interrupted")"""


@pytest.mark.parametrize(
    ("arguments", "how", "message"),
    [
        ("run tiny --fresh", signal.SIGINT, "recnb: interrupted\n"),
        ("run tiny --fresh", signal.SIGTERM, ""),
        ("verify tiny", signal.SIGTERM, ""),
    ],
)
def test_a_stopped_command_leaves_no_process_and_no_temporary_file(
    project, tmp_path, arguments, how, message
):
    edit_cell(project / "notebooks/tiny.ipynb", "setup", lambda cell: cell.update(source=BUSY))
    (scratch := tmp_path / "scratch").mkdir()
    run = start(project, *arguments.split(), env={"TMPDIR": str(scratch)}, preexec_fn=heed_ctrl_c)
    wait_for(lambda: len(list(project.glob("busy-*"))) == 2 or run.poll() is not None)
    family = psutil.Process(run.pid).children(recursive=True)
    assert len(family) >= 3 and list(scratch.iterdir())
    run.send_signal(how)
    done = finish(run)
    assert (done.returncode, done.stderr) == (128 + how, message)
    wait_for(lambda: not any(map(is_alive, family)), 5)
    assert list(scratch.iterdir()) == []


def test_a_kernel_that_dies_is_one_line(tmp_path):
    write_bare(tmp_path, "import os; os._exit(1)")
    done = call(tmp_path, "run", "bare")
    assert done.returncode == 1 and done.stderr.startswith("recnb: The kernel died")


# It lowers the growth at which joblib replaces a worker, so as to need no gigabytes.
HOARDING = (
    "import joblib.externals.loky.process_executor as loky; loky._MAX_MEMORY_LEAK_SIZE = 10**7; "
    'import os, sys; sys.hoard = [*getattr(sys, "hoard", []), np.ones(5_000_000)]; '
    'open(f"worker-{os.getpid()}", "w").close(); time.sleep(1.2)'
)


def test_a_worker_that_grows_is_replaced_without_a_warning(finished, tmp_path):
    write_tiny(tmp_path, before_each_fit=HOARDING)
    succeed(tmp_path, *RUN, "--jobs", 2)
    assert len(list(tmp_path.glob("worker-*"))) > 2
    assert '"stderr"' not in (tmp_path / "figures/tiny/sample/executed.ipynb").read_text("utf-8")
    assert tables(tmp_path / "figures") == tables(finished / "figures")


def test_a_full_disk_is_one_line_and_loses_nothing(project):
    import resource

    def no_room_for_a_figure():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    write_tiny(project)  # without its outputs, so that the run gets as far as saving
    before = snapshot(project / "figures")
    done = call(project, *RUN, preexec_fn=no_room_for_a_figure)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    assert snapshot(project / "figures") == before


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, each with a cache folder of its own."""
    from distributed import Client

    note, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", note]
    processes = [start(tmp_path, "scheduler", "--port", 0, *local, module="dask")]
    try:
        wait_for(lambda: note.exists() and note.read_text().endswith("}"))
        for name in "ab":
            env = {"RECNB_CACHE": str(tmp_path / name)}
            options = ["--nthreads", 1, "--no-nanny", *local]
            processes.append(start(tmp_path, "worker", *options, module="dask", env=env))
        with Client(json.loads(note.read_text())["address"]) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_a_cluster_outlives_a_killed_run_and_a_lost_worker(finished, tmp_path, cluster):
    client, workers = cluster

    def copies_of_the_data():
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        return [sum(name.startswith("recnb-data") for name in names) for names in plugins]

    def start_held(cache):
        env = {"RECNB_CACHE": str(cache)}
        run = start(tmp_path, *RUN, "--scheduler", client.scheduler.address, env=env)
        wait_for(lambda: cached_fits(cache) or run.poll() is not None)
        assert copies_of_the_data() == [1, 1]
        return run

    write_tiny(tmp_path, before_each_fit=until_go(tmp_path))
    killed = start_held(tmp_path / "first")
    killed.kill()
    finish(killed)
    wait_for(lambda: not any(copies_of_the_data()), 60)
    (tmp_path / "go").touch()  # the killed run's fits still hold the workers' threads
    wait_for(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
    (tmp_path / "go").unlink()

    run = start_held(tmp_path / "second")
    wait_for(lambda: all(client.processing().values()))
    workers[0].kill()
    (tmp_path / "go").touch()
    done = finish(run)
    assert done.returncode == 0, done.stderr
    assert tables(tmp_path / "figures") == tables(finished / "figures")
    wait_for(lambda: not any(copies_of_the_data()), 30)
    assert not (tmp_path / "a").exists() and not (tmp_path / "b").exists()
