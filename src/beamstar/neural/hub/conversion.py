"""The Hub's own conversion of a model's pickle to safetensors, which it keeps in a pull request.

Most Marian, M2M100 and NLLB models have their safetensors only there. Unlike transformers, this
never asks the Hub to make a conversion.
"""

from pathlib import Path

_CONVERTER = "SFconvertbot"


def open_conversion(repository: str, commit: str) -> str | None:
    """The revision of the converter's pull request for this commit, if it has made one."""
    from huggingface_hub import get_repo_discussions, list_repo_commits

    try:
        for request in get_repo_discussions(repository, author=_CONVERTER):
            revision = request.git_reference
            if revision and request.author == _CONVERTER and request.status == "open":
                _, parent, *_ = list_repo_commits(repository, revision=revision)
                if parent.commit_id == commit:
                    return revision
    except Exception:  # A mirror may not serve pull requests. The pickle is then refused.
        return None
    return None


def cached_conversion(snapshot: Path) -> str | None:
    """The revision of the pull request last downloaded into the cache that holds `snapshot`."""
    requests = (snapshot.parents[1] / "refs").glob("refs/pr/*")
    last = max(requests, key=lambda path: path.stat().st_mtime, default=None)
    return f"refs/pr/{last.name}" if last else None
