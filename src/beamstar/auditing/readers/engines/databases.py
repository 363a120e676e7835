"""Opening an SQLite database without changing it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from beamstar.auditing.readers.source import IndexFile
from beamstar.errors import BeamstarError
from beamstar.io.files import open_bytes

MAGIC = b"SQLite format 3\x00"
LOGS = ("-wal", "-journal")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def connect(file: IndexFile, schema: Mapping[str, str] = {}) -> Iterator[sqlite3.Connection]:
    """Open the database so that SQLite writes nothing to it or beside it.

    Reading a log of changes takes a write, so a database that has one is read from a copy. So is
    one whose tables are to be read as the statements of `schema` define them.
    """
    path = os.path.realpath(file.path)
    logs = [end for end in LOGS if os.path.exists(path + end)]
    try:
        with ExitStack() as stack:
            with open(path, "rb") as stream:
                is_packed = stream.read(len(MAGIC)) != MAGIC
            address = f"{Path(path).as_uri()}?mode=ro&immutable=1"
            if logs or is_packed or schema:
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
                with open_bytes(path) as source, open(copy, "wb") as target:
                    shutil.copyfileobj(source, target)
                for end in logs:
                    shutil.copyfile(path + end, f"{copy}{end}")
                address = copy.as_uri()
                with closing(sqlite3.connect(copy)) as draft, draft:
                    draft.execute("PRAGMA writable_schema = ON")
                    update = "UPDATE sqlite_master SET sql = ?2 WHERE name = ?1 AND type = 'table'"
                    draft.executemany(update, schema.items())
            database = sqlite3.connect(address, uri=True, check_same_thread=False)
            stack.enter_context(closing(database))
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except UnicodeDecodeError as error:  # SQLite's own message quotes the damaged bytes.
        raise BeamstarError(f"{file.name}: SQLite cannot read it (malformed schema)") from error
    except (sqlite3.Error, OSError) as error:
        cause = " ".join(str(error).split())
        raise BeamstarError(f"{file.name}: SQLite cannot read it ({cause:.200})") from error
