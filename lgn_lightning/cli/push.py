"""`lgn push`"""

from pathlib import Path

from ..hub import push_folder


def run(model: Path, repo_id: str, public: bool) -> None:
    try:
        print(push_folder(model, repo_id, private=not public))
    except (ValueError, OSError):
        raise
    except Exception as error:  # the HTTP client's own errors, such as a dropped connection
        raise ConnectionError(f"the push failed: {error}. {model} is unchanged; run the command again.") from error
