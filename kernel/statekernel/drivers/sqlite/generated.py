"""Written by `make generate` from tables.py and generate.py. Do not edit."""

SCHEMA = (
    "CREATE TABLE sk_commits ( stream INTEGER NOT NULL, revision INTEGER NOT NULL, digest BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (stream, revision) )",
    "CREATE TABLE sk_heads ( stream INTEGER NOT NULL, state TEXT NOT NULL, instance TEXT NOT NULL, revision INTEGER NOT NULL, digest BLOB NOT NULL, oldest INTEGER NOT NULL, body BLOB NOT NULL, due INTEGER, PRIMARY KEY (stream), UNIQUE (state, instance) )",
    "CREATE INDEX sk_due ON sk_heads (due) WHERE due IS NOT NULL",
    'CREATE TABLE sk_keys ( stream INTEGER NOT NULL, "key" BLOB NOT NULL, revision INTEGER NOT NULL, used_at INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (stream, "key") ) WITHOUT ROWID',
    "CREATE TABLE sk_parts ( stream INTEGER NOT NULL, name BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (stream, name) )",
    "CREATE TABLE sk_snapshots ( stream INTEGER NOT NULL, revision INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (stream, revision) )",
)

# (of)
HEAD = "SELECT sk_heads.revision, sk_heads.digest, sk_heads.oldest, sk_heads.body, sk_heads.due FROM sk_heads WHERE sk_heads.stream = ?"

# (s, i, count)
INSTANCES = "SELECT sk_heads.state, sk_heads.instance, sk_heads.revision, sk_heads.digest, sk_heads.oldest, sk_heads.body, sk_heads.due FROM sk_heads WHERE (sk_heads.state, sk_heads.instance) > (?, ?) ORDER BY sk_heads.state, sk_heads.instance LIMIT ? OFFSET 0"

# (until)
DUE = "SELECT sk_heads.state, sk_heads.instance, sk_heads.revision, sk_heads.digest, sk_heads.oldest, sk_heads.body, sk_heads.due FROM sk_heads WHERE sk_heads.due <= ?"

# (of, last)
SNAPSHOT = "SELECT sk_snapshots.revision, sk_snapshots.body FROM sk_snapshots WHERE sk_snapshots.stream = ? AND sk_snapshots.revision <= ? ORDER BY sk_snapshots.revision DESC LIMIT 1 OFFSET 0"

# (of, first, of, last, last)
COMMITS = "SELECT sk_commits.revision, sk_commits.digest, sk_commits.body FROM sk_commits WHERE sk_commits.stream = ? AND sk_commits.revision BETWEEN ? AND coalesce((SELECT min(later.revision) AS min_1 FROM sk_commits AS later WHERE later.stream = ? AND later.revision >= ?), ?) ORDER BY sk_commits.revision"

# (of, first, of, last, last)
COMMITS_REVERSED = "SELECT sk_commits.revision, sk_commits.digest, sk_commits.body FROM sk_commits WHERE sk_commits.stream = ? AND sk_commits.revision BETWEEN ? AND coalesce((SELECT min(later.revision) AS min_1 FROM sk_commits AS later WHERE later.stream = ? AND later.revision >= ?), ?) ORDER BY sk_commits.revision DESC"

# (of, wanted)
KEY = 'SELECT sk_keys."key", sk_keys.revision, sk_keys.used_at, sk_keys.body FROM sk_keys WHERE sk_keys.stream = ? AND sk_keys."key" = ?'

# (of, after, count)
KEYS = 'SELECT sk_keys."key", sk_keys.revision, sk_keys.used_at, sk_keys.body FROM sk_keys WHERE sk_keys.stream = ? AND sk_keys."key" > ? ORDER BY sk_keys."key" LIMIT ? OFFSET 0'

# (of, among)
COUNT_KEYS = 'SELECT count(*) AS count_1 FROM (SELECT sk_keys."key" AS "key", sk_keys.revision AS revision FROM sk_keys WHERE sk_keys.stream = ? LIMIT ? OFFSET 0) AS some_keys'

# (of, among, count)
OLDEST_KEYS = 'SELECT some_keys.revision, some_keys."key" FROM (SELECT sk_keys."key" AS "key", sk_keys.revision AS revision FROM sk_keys WHERE sk_keys.stream = ? LIMIT ? OFFSET 0) AS some_keys ORDER BY some_keys.revision LIMIT ? OFFSET 0'

# (of, before, count)
KEYS_PAST_AGE = 'SELECT sk_keys."key" FROM sk_keys WHERE sk_keys.stream = ? AND sk_keys.used_at < ? LIMIT ? OFFSET 0'

# (of, first, last, count)
PARTS = "SELECT sk_parts.name, sk_parts.body FROM sk_parts WHERE sk_parts.stream = ? AND sk_parts.name BETWEEN ? AND ? ORDER BY sk_parts.name LIMIT ? OFFSET 0"

# (stream, state, instance, revision, digest, oldest, body, due)
ADD_HEAD = "INSERT INTO sk_heads (stream, state, instance, revision, digest, oldest, body, due) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"

# (revision, digest, oldest, body, due, of)
MOVE_HEAD = "UPDATE sk_heads SET revision=?, digest=?, oldest=?, body=?, due=? WHERE sk_heads.stream = ?"

# (stream, revision, digest, body)
ADD_COMMIT = "INSERT INTO sk_commits (stream, revision, digest, body) VALUES (?, ?, ?, ?)"

# (stream, revision, body)
ADD_SNAPSHOT = "INSERT INTO sk_snapshots (stream, revision, body) VALUES (?, ?, ?)"

# (stream, key, revision, used_at, body)
ADD_KEY = 'INSERT INTO sk_keys (stream, "key", revision, used_at, body) VALUES (?, ?, ?, ?, ?)'

# (stream, name, body)
ADD_PART = "INSERT INTO sk_parts (stream, name, body) VALUES (?, ?, ?)"

# (of, oldest)
TRIM_COMMITS = "DELETE FROM sk_commits WHERE sk_commits.stream = ? AND sk_commits.revision < ?"

# (of, oldest)
TRIM_SNAPSHOTS = "DELETE FROM sk_snapshots WHERE sk_snapshots.stream = ? AND sk_snapshots.revision < ?"

# (of, wanted)
FORGET_KEY = 'DELETE FROM sk_keys WHERE sk_keys.stream = ? AND sk_keys."key" = ?'

# (of, first, last)
FORGET_PARTS = "DELETE FROM sk_parts WHERE sk_parts.stream = ? AND sk_parts.name BETWEEN ? AND ?"

# (of)
DROP_HEAD = "DELETE FROM sk_heads WHERE sk_heads.stream = ?"

# (of)
DROP_COMMITS = "DELETE FROM sk_commits WHERE sk_commits.stream = ?"

# (of)
DROP_SNAPSHOTS = "DELETE FROM sk_snapshots WHERE sk_snapshots.stream = ?"

# (of)
DROP_KEYS = "DELETE FROM sk_keys WHERE sk_keys.stream = ?"

# (of)
DROP_PARTS = "DELETE FROM sk_parts WHERE sk_parts.stream = ?"

# (stream, revision, digest, body)
REPLACE_COMMIT = "INSERT OR REPLACE INTO sk_commits (stream, revision, digest, body) VALUES (?, ?, ?, ?)"

# (stream, revision, body)
REPLACE_SNAPSHOT = "INSERT OR REPLACE INTO sk_snapshots (stream, revision, body) VALUES (?, ?, ?)"

# (stream, key, revision, used_at, body)
REPLACE_KEY = 'INSERT OR REPLACE INTO sk_keys (stream, "key", revision, used_at, body) VALUES (?, ?, ?, ?, ?)'

# ()
CREATE_TAIL = "CREATE TABLE sk_tail ( position INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (position) )"

# (first)
TAIL = "SELECT sk_tail.position, sk_tail.checksum, sk_tail.body FROM sk_tail WHERE sk_tail.position >= ? ORDER BY sk_tail.position"

# ()
START_TAIL = "INSERT INTO sk_tail (position, checksum, body) VALUES (1, 0, x'')"

# (position, checksum, body, end)
ADD_TO_TAIL = "INSERT OR REPLACE INTO sk_tail (position, checksum, body) VALUES (?, ?, ?), (?, 0, x'')"

# ()
EMPTY_TAIL = "DELETE FROM sk_tail"
