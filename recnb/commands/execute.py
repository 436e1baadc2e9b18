"""Execute one notebook through papermill, with this interpreter as the kernel."""

import logging
import os
from itertools import count
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import papermill
import zmq
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines
from traitlets.config import Config

from recnb.commands import notebooks
from recnb.commands.processes import scratch_folder
from recnb.commands.progress import Progress
from recnb.errors import RecnbError

# Looking for garbage as often as Python does, and again at exit, takes a tenth of a cached run.
_FEWER_COLLECTIONS = "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze)"


class _ThisInterpreter(AsyncKernelManager):
    def _kernel_spec_manager_default(self) -> KernelSpecManager:
        # With no folders to search, "python3" can only be the interpreter that runs recnb.
        return KernelSpecManager(kernel_dirs=[])


class _Client(PapermillNotebookClient):
    def __init__(self, notebook_manager: Any, progress: Progress, **options: Any) -> None:
        super().__init__(notebook_manager, **options)
        self.progress = progress

    def process_message(self, message: dict[str, Any], *rest: Any) -> Any:
        bar = message["content"].get("metadata", {}).get("recnb_progress")
        if bar is not None:
            self.progress.show(bar)
        return super().process_message(message, *rest)


class _Engine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> Any:
        # joblib's janitor process ignores the kernel's request to end, so waiting longer is idle.
        settings: dict[str, Any] = {"shutdown_wait_time": 1.0}
        if zmq.has("curve") and hasattr(AsyncKernelManager, "transport_encryption"):
            settings["transport_encryption"] = "auto"
        client = _Client(
            nb_man,
            options["progress"],
            kernel_name=kernel_name,
            kernel_manager_class=_ThisInterpreter,
            config=Config(KernelManager=settings),
            extra_arguments=[f"--IPKernelApp.exec_lines={_FEWER_COLLECTIONS}"],
        )
        # The notebook holds all that its cells write.
        return client.execute(env=options["variables"], stderr=DEVNULL)


papermill_engines.register("recnb", _Engine)


def execute(
    notebook: NotebookNode, parameters: dict[str, Any], name: str
) -> tuple[NotebookNode, Path | None]:
    """Run `notebook` with `parameters`, which must include `out`. `name` labels its progress.

    Returns the executed notebook, and the folder that it saved its results in, if it did.
    """
    logging.getLogger("papermill").setLevel(logging.ERROR)  # its inspection misses parameters
    # Ctrl-C abandons the running cell's task, whose error asyncio would then print in full.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    with scratch_folder() as scratch:
        source, output, receipt = scratch / "in.ipynb", scratch / "out.ipynb", scratch / "receipt"
        notebooks.write(notebook, source)
        try:
            executed = papermill.execute_notebook(
                source,
                output,
                # papermill replaces the cell that it injected into an executed copy.
                notebooks.injected(notebook) | parameters,
                engine_name="recnb",
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                progress=Progress(name),
                variables=os.environ | {"RECNB_RECEIPT": str(receipt), "TMPDIR": str(scratch)},
            )
        except DeadKernelError:
            raise RecnbError("The kernel died, perhaps out of memory. Try fewer --jobs.") from None
        except papermill.PapermillExecutionError as error:
            out = Path(parameters["out"]).expanduser()
            raise RecnbError(_explain(error, output, out)) from None
        return executed, Path(os.fsdecode(receipt.read_bytes())) if receipt.exists() else None


def _explain(error: papermill.PapermillExecutionError, failed: Path, out: Path) -> str:
    """The message for a cell's error. One that needs its traceback keeps the notebook in `out`."""
    if error.traceback and error.traceback[0].startswith("recnb: "):
        return error.evalue
    if error.evalue.startswith("[Errno"):
        return f"{error.evalue}. Earlier results are whole."
    if error.ename in ("MemoryError", "TerminatedWorkerError"):
        return "A fit ran out of memory, or was killed. Try fewer --jobs."
    out.mkdir(parents=True, exist_ok=True)
    # An earlier one is never replaced, as the reader may be mending their code in it.
    names = ("failed.ipynb" if number == 1 else f"failed-{number}.ipynb" for number in count(1))
    kept = next(out / name for name in names if not (out / name).exists())
    notebooks.write(notebooks.read(failed), kept)
    problem = error.evalue.strip().partition("\n")[0]
    return f"{error.ename}: {problem}\nThe cell and its traceback are in {kept}"
