"""A queue of slides, spread over a Dask cluster.

Workers send their results back and write nothing else, so one that is killed, or that outlives
its client, cannot leave a part of a result or a second one.
"""

import getpass
import itertools
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import quote

from distributed import Client, Future, KilledWorker, as_completed, get_worker
from distributed.client import FutureCancelledError
from filelock import BaseFileLock, FileLock, Timeout

from qp_tangle import __version__
from qp_tangle.analysis.slide import Result
from qp_tangle.analysis.work import Outcomes, Work, cause_of
from qp_tangle.errors import InputError, QpTangleError
from qp_tangle.files import staged
from qp_tangle.methods.catalogue import Model, load_model
from qp_tangle.models.names import bundled_files
from qp_tangle.progress import Progress
from qp_tangle.settings import Device

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 30
_AHEAD = 32
"""Slides sent beyond the workers' number. Their results may wait in the workers' memory."""


def run_on_cluster(
    queue: Sequence[Work], model: Model, scheduler: str, progress: Progress
) -> Outcomes:
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` wrote."""
    name = model.card.name
    if model.session and model.session.path != bundled_files().get(name):
        name = str(model.session.path.absolute())
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    try:
        client = Client(**where, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give its address or its file."
        ) from None
    with client:
        if not client.nthreads():
            logger.warning("The cluster has no workers yet. Waiting for some.")
        left, finished = iter(queue), as_completed(loop=client.loop)
        running: dict[Future, Work] = {}
        for done in range(len(queue)):
            progress(f"Analysing {len(queue)} slides", done / len(queue))
            room = max(0, sum(client.nthreads().values()) + _AHEAD - len(running))
            for work in itertools.islice(left, room):
                future = client.submit(_analyze, work, name, model.sha256, __version__, pure=False)
                running[future] = work
                finished.add(future)
            work = running.pop(future := next(finished))
            yield work, _outcome(work, future)


def _outcome(work: Work, future: Future) -> Result | str:
    try:
        return _store(work, *future.result())
    except QpTangleError as error:
        return cause_of(error)
    except KilledWorker:
        return f"{work.name} ended each worker that tried it. Give them more memory."
    except ImportError as error:
        raise InputError(
            f"Install qp-tangle on the scheduler and every worker ({error})."
        ) from None
    except FutureCancelledError:
        raise InputError("The Dask scheduler is gone. Start it, and run this again.") from None
    finally:
        future.release()


def _store(work: Work, result: Result, files: dict[str, bytes]) -> Result:
    with staged(work.folder) as draft:
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
    for warning in result.summary.warnings:
        logger.warning("%s: %s", work.name, warning)
    return replace(result, folder=work.folder)


def _analyze(work: Work, name: str, sha256: str, version: str) -> tuple[Result, dict[str, bytes]]:
    if version != __version__:
        raise InputError(f"A worker has qp-tangle {__version__}. Install {version} on them all.")
    model = _load(name, sha256, work.settings.device)
    # Dask clears the folder of a worker that died.
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as scratch:
        work = replace(work, folder=Path(scratch, "result"))
        result = work.analyze(work.fetch(Path(scratch, "slide")), model)
        return result, {path.name: path.read_bytes() for path in work.folder.iterdir()}


@lru_cache(1)
def _load(name: str, sha256: str, device: Device) -> Model:
    if device != "cpu":
        claim_gpu()
    if (model := load_model(name, device)).sha256 != sha256:
        raise InputError(f"A worker's {name} differs from this machine's. Share one file.")
    return model


@cache
def claim_gpu() -> BaseFileLock | None:
    """Hide from this process all GPUs but one, which no other worker has while any is free.

    The claim is a lock, so a worker that replaces a dead one takes over its GPU.
    """
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        listed = None if answer.returncode else ",".join(answer.stdout.split())
    if len(gpus := (listed or "").split(",")) < 2:
        return None
    for turn, gpu in enumerate(itertools.cycle(gpus)):
        name = quote(f"qp-tangle {getpass.getuser()} {gpu} {turn // len(gpus)}.lock", safe="")
        lock = FileLock(Path(tempfile.gettempdir(), name), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        break
    return lock
