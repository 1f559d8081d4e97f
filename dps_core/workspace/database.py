"""The workspace folder and its SQLite index."""

import secrets
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from dps_core.errors import InputError
from dps_core.files import write_atomically

SCHEMA_VERSION = 1
INDEX_FILE = "workspace.sqlite"


def new_id() -> str:
    return secrets.token_hex(8)


class Database:
    """Safe to share between threads, and between processes."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._thread = threading.local()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
        if self._version() == 0:
            self._create()
        if self._version() > SCHEMA_VERSION:
            raise InputError(f"The workspace {home} was written by a later release. Upgrade DPS.")

    def rows(self, query: str, /, **values: Any) -> list[sqlite3.Row]:
        """Run one statement, as a part of the transaction that is open, if one is."""
        with self._connect() as connection:
            return connection.execute(query, values).fetchall()

    def row(self, query: str, /, **values: Any) -> sqlite3.Row | None:
        return next(iter(self.rows(query, **values)), None)

    def insert(self, table: str, /, **values: Any) -> None:
        places = ", ".join(f":{column}" for column in values)
        self.rows(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({places})", **values)

    def update(self, table: str, row_id: str, /, **values: Any) -> None:
        changes = ", ".join(f"{column} = :{column}" for column in values)
        self.rows(f"UPDATE {table} SET {changes} WHERE id = :id", id=row_id, **values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with no other writer. Transactions nest. Keep them short."""
        with self._connect() as connection:
            if connection.in_transaction:
                yield
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder out of everyone's sight, for what must be whole before it moves into place."""
        (self.home / "drafts").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.home / "drafts") as folder:
            yield Path(folder)

    def secret(self) -> bytes:
        """The key that signs cookies: made once, and kept."""
        path = self.home / "secret"
        with self.transaction():
            if not path.exists():
                write_atomically(path, secrets.token_bytes(32))
        return path.read_bytes()

    def snapshot(self) -> bytes:
        with self._connect() as connection:
            return connection.serialize()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if connection := getattr(self._thread, "connection", None):
            yield connection
            return
        # The rollback journal, unlike a write-ahead log, can be read when the disk is full.
        path = self.home / INDEX_FILE
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            self._thread.connection = connection
            try:
                yield connection
            finally:
                self._thread.connection = None

    def _version(self) -> int:
        try:
            return self.rows("PRAGMA user_version")[0][0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot open {self.home / INDEX_FILE}: {error}.") from None

    def _create(self) -> None:
        schema = Path(__file__).with_name("schema.sql").read_text()
        with FileLock(self.home / "setup.lock"), self._connect() as connection:
            if self._version() == 0:
                connection.executescript(f"BEGIN; {schema} COMMIT;")
