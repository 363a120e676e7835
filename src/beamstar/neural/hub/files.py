"""The files of a model, in a folder or on the Hugging Face Hub."""

import copy
import json
import warnings
from pathlib import Path

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.hub.conversion import cached_conversion, open_conversion
from beamstar.neural.names import locate

_UNREACHABLE = (
    "cannot reach the Hugging Face Hub, and {file} is not in its cache. Connect once to download "
    "the model, or give the folder that holds it"
)
_REFUSED = (
    "the Hugging Face Hub has none of that name that you may read. For a private or gated one, "
    "accept its terms there and set HF_TOKEN"
)
_NO_REVISION = "the Hugging Face Hub has no such revision of it: give a branch, a tag or a commit"
_NO_SUCH_PLACE = (
    "the Hugging Face Hub has no model at that revision or subfolder, or none of that name that "
    "you may read"
)


class ModelFiles:
    """`name` is as for `locate`. A file on the Hub is downloaded when it is first asked for.

    All come from one commit, so those in the cache need no request of their own.
    """

    def __init__(self, name: str, offline: bool = False) -> None:
        self.name = name
        self._repository, self._subfolder, self.revision = locate(name)
        self._is_local = Path(self._repository).is_dir() or not name.startswith("hf:")
        self._is_pinned = False
        self._paths: dict[str, Path | None] = {}
        self._only_cached: str | None = None  # why, if nothing can be downloaded
        if offline and not self._is_local:
            self._only_cached = "{file} has not been downloaded"
        elif not self._is_local:
            self._probe()

    def find(self, file: str) -> Path | None:
        """Where a file is, if the model has it."""
        if file not in self._paths:
            if self._is_local:
                path = Path(self._repository, file)
                self._paths[file] = path if path.is_file() else None
            else:
                self._paths[file] = self._download(file)
        return self._paths[file]

    def lists(self, file: str) -> bool:
        """Whether the model has a file, which is not downloaded."""
        if self._is_local:
            return self.find(file) is not None
        from huggingface_hub import file_exists

        try:
            return not self._only_cached and file_exists(
                self._repository, self._in_repository(file), revision=self.revision
            )
        except Exception:  # It is asked only to choose between two error messages.
            return False

    def conversion(self) -> "ModelFiles | None":
        """The files of the Hub's conversion of this model to safetensors, if there is one."""
        if self._is_local:
            return None
        snapshot, converted = self._snapshot(self.require("config.json")), copy.copy(self)
        converted._paths = {}
        converted.revision = (
            cached_conversion(snapshot)
            if self._only_cached
            else open_conversion(self._repository, snapshot.name)
        )
        return converted if converted.revision else None

    def note_if_out_of_reach(self, file: str) -> None:
        """Warn if the Hub is unreachable, and the cache cannot tell if an optional file exists."""
        if self.find(file) or not self._only_cached:
            return
        from huggingface_hub import try_to_load_from_cache

        path = self._in_repository(file)
        if try_to_load_from_cache(self._repository, path, revision=self.revision) is None:
            warnings.warn(
                f"{self.name}: {file} is not in the cache and cannot be downloaded now. If the "
                "model has that file, results will differ: connect once to be sure",
                BeamstarWarning,
                stacklevel=2,
            )

    def require(self, file: str) -> Path:
        if path := self.find(file):
            return path
        raise self.missing(file)

    def check_reachable(self, file: str) -> None:
        """Raise if the Hub is unreachable, since a file that was not found may then still exist."""
        if self._only_cached:
            raise self.missing(file)

    def missing(self, file: str) -> BeamstarError:
        """The error for a file that was not found."""
        if self._only_cached:
            cause = self._only_cached.format(file=file)
            return BeamstarError(f"{self.name}: cannot load the model: {cause}")
        if file == "config.json":
            return BeamstarError(
                f"{self.name}: not a Hugging Face model folder (it has no config.json)"
            )
        return BeamstarError(f"{self.name}: cannot load the model: {file} is missing")

    def damaged(self, file: str, problem: str) -> BeamstarError:
        """The error for a file that cannot be used."""
        place = (
            ""
            if self._is_local
            else f"; to download it again, delete {self.require(file).resolve()}"
        )
        return BeamstarError(f"{self.name}: cannot load the model: {file} {problem}{place}")

    def text(self, file: str) -> str | None:
        try:
            return path.read_text("utf-8-sig") if (path := self.find(file)) else None
        except (OSError, UnicodeError) as error:
            raise self.damaged(file, f"cannot be read ({error})") from None

    def json(self, file: str) -> dict[str, object]:
        """The object in a JSON file. It is empty if there is no such file."""
        text = self.text(file)
        try:
            values = {} if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.damaged(file, f"is not valid JSON ({error})") from None
        if not isinstance(values, dict):
            raise self.damaged(file, "does not hold a JSON object")
        return values

    def _in_repository(self, file: str) -> str:
        return f"{self._subfolder}/{file}" if self._subfolder else file

    def _snapshot(self, path: Path) -> Path:
        """The cache's folder for the commit that a downloaded file is from."""
        return path.parents[len(Path(self._subfolder).parts)]

    def _probe(self) -> None:
        """Try the Hub once. With no network, a download would retry for half a minute."""
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

        try:
            config = self._in_repository("config.json")
            url = hf_hub_url(self._repository, config, revision=self.revision)
            get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except errors.HFValidationError:
            raise BeamstarError(f"{self.name}: cannot load the model: {_REFUSED}") from None
        except errors.EntryNotFoundError:  # An adapter has no config.
            pass
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if self.revision and isinstance(error, errors.RevisionNotFoundError):
                self._only_cached = _NO_REVISION
            elif status == 404 and (self.revision or self._subfolder):  # A mirror says no more.
                self._only_cached = _NO_SUCH_PLACE
            elif status in (401, 403, 404):
                self._only_cached = _REFUSED
        except Exception:  # Each version's HTTP client has its own kinds.
            self._only_cached = _UNREACHABLE

    def _download(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        offline, inner = bool(self._only_cached), self._in_repository(file)
        try:
            path = Path(
                hf_hub_download(
                    self._repository, inner, revision=self.revision, local_files_only=offline
                )
            )
            if not self._is_pinned and "/" not in file:
                self.revision, self._is_pinned = self._snapshot(path).name, True
            return path
        except errors.LocalEntryNotFoundError as error:
            cause = error.__cause__
            if not isinstance(cause, errors.HfHubHTTPError):
                self._only_cached = self._only_cached or _UNREACHABLE
            elif (status := cause.response.status_code) != 404:  # A mirror's 404 has no error code.
                self._only_cached = (
                    f"the Hugging Face Hub answered with status {status}, and {{file}} is not in "
                    "its cache"
                )
        except errors.EntryNotFoundError:
            pass
        except Exception as error:  # The HTTP client and the file system each have their own kinds.
            problem = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            raise BeamstarError(f"{self.name}: cannot download {file}: {problem}") from error
        return None
