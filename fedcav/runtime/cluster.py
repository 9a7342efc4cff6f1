"""Workers on a Dask cluster, behind the same interface as the local ones."""

import time
from concurrent.futures import Future
from pathlib import Path
from tempfile import NamedTemporaryFile

from fedcav.cache import source_sha256
from fedcav.errors import InputError
from fedcav.runtime.pool import Pool, WorkerCall

_RECOUNT_S = 10
_CONNECT_TIMEOUT_S = 15
_WORKERS_TIMEOUT_S = 3600  # a batch queue may be slow to grant them


class Cluster(Pool):
    """A pool of Dask workers. Dask itself runs a job again when its worker dies. TLS is set in its configuration."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'fedcav-sim[dask]'") from None
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise InputError(f"--scheduler {address}: cannot connect. {error}") from None
        self._client.wait_for_workers(1, _WORKERS_TIMEOUT_S)
        super().__init__(sum(self._client.nthreads().values()))
        self._counted_s = time.monotonic()
        self._executor = self._client.get_executor(pure=False)

    def start[T](self, job: WorkerCall[T]) -> Future[T]:
        if time.monotonic() > self._counted_s + _RECOUNT_S:  # a batch queue grants workers a few at a time
            self.workers = max(1, sum(self._client.nthreads().values()))
            self._counted_s = time.monotonic()
        return self._executor.submit(job.call)

    def require_shared(self, folder: Path) -> None:
        """Refuse a cluster whose workers see another `folder` than ours, or run other code or libraries."""
        with NamedTemporaryFile(dir=folder, prefix=".probe") as probe:
            answers = self._client.run(_look, Path(probe.name).absolute(), on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, Exception) or answer[1] != source_sha256(__file__):
                raise InputError(
                    f"--scheduler: worker {worker} needs the same fedcav-sim, Python and libraries as here"
                )
            if not answer[0]:
                raise InputError(f"--scheduler: worker {worker} does not see {folder}. Put it on a shared file system.")

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _look(path: Path) -> tuple[bool, str]:
    return path.exists(), source_sha256(__file__)
