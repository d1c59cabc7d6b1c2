"""A bare content-addressed store in SQLite: no checks, redaction or compression. Usage: DATABASE [FOLDER]"""

import sqlite3
import sys
from hashlib import sha256

from run_files import run_files

database = sqlite3.connect(sys.argv[1])
if len(sys.argv) == 2:
    assert all(sha256(data).digest() == key for key, data in database.execute("select id, data from objects"))
    assert database.execute("pragma integrity_check").fetchone() == ("ok",)
else:
    database.executescript(
        "pragma journal_mode=wal; pragma synchronous=full;"
        "create table if not exists objects (id blob primary key, data blob);"
        "create table if not exists files (run text, path text, id blob);"
    )
    with database:
        for path, data in run_files(sys.argv[2]):
            key = sha256(data).digest()
            database.execute("insert or ignore into objects values (?, ?)", (key, data))
            database.execute("insert into files values (?, ?, ?)", (sys.argv[2], path, key))
database.close()
