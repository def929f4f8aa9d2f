//! Opens the file, and makes, checks or migrates its tables.

use super::{SqliteError, SqliteResult};
use crate::file_system;
use crate::protocol::{SessionStatus, StoppedBy};
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, TransactionBehavior};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// The version is kept in the file as `user_version`.
pub(super) const VERSION: i64 = 2;
/// How long to wait for another process's lock.
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(5);
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"rspl");

/// Version 1 has the agent of the session `s` only in the record that began its latest run.
pub(super) const AGENT_IN_VERSION_1: &str = r#"(
    WITH RECURSIVE chain (previous, name) AS (
        SELECT s.last_record, NULL
        UNION ALL SELECT records.previous, CASE
            WHEN substr(body, 1, 64) GLOB '{"v":1,"at":*,"entry":{"run_started":*' AND json_valid(body)
            THEN body ->> '$.entry.run_started.context.agentName'
        END FROM chain JOIN records ON records.key = chain.previous WHERE name IS NULL
    ) SELECT name FROM chain WHERE name IS NOT NULL)"#;
/// Version 1 has a wait's kind only in its data.
pub(super) const KIND_IN_VERSION_1: &str = "coalesce(CASE WHEN json_valid(data) THEN data ->> 'kind' END, '')";

/// Nothing is written until the file is known to be empty or ours.
pub(super) fn connect(path: &Path, create: bool) -> SqliteResult<Connection> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    if path.is_dir() {
        return Err(SqliteError::Folder);
    } else if fs::metadata(path).is_ok_and(|file| file.len() == 1) {
        // SQLite takes any file of one byte for an empty one, and would write over it.
        return Err(SqliteError::Foreign);
    } else if create {
        flags |= OpenFlags::SQLITE_OPEN_CREATE;
        path.parent().map(fs::create_dir_all).transpose()?;
    } else if !path.try_exists()? {
        return Err(SqliteError::Missing);
    }
    let mut sql = Connection::open_with_flags(file_system::long_form(path), flags)?;
    // SQLite's own handler backs off to 100 ms, and would starve beside a process that writes all the time.
    let mut waiting_since = Instant::now();
    sql.busy_handler(Some(move |attempts| {
        if attempts == 0 {
            waiting_since = Instant::now();
        }
        pause_for_lock(waiting_since)
    }))?;

    // Closing would otherwise fold someone else's write-ahead log into a file that we refuse.
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, beside(path, "-wal").exists())?;
    let blank = is_blank(&sql)?;
    if blank && !create {
        return Err(SqliteError::Foreign);
    }
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    use_wal(&sql)?;
    sql.set_prepared_statement_cache_capacity(96);
    sql.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 16777216",
    )?;
    if blank {
        let transaction = sql.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got here first.
        if is_blank(&transaction)? {
            transaction.execute_batch(include_str!("version-1.sql"))?;
            transaction.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
            migrate(&transaction)?;
        }
        transaction.commit()?;
    }
    Ok(sql)
}

/// Gives the version that a transaction works on. Each one asks, since another process may migrate the file at any time.
/// Only a writer migrates it: the release that made it may still be at work beside a reader.
pub(super) fn version_for(sql: &Connection, writes: bool) -> SqliteResult<i64> {
    match sql.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        1 if writes => migrate(sql).map(|()| VERSION),
        version @ 1..=VERSION => Ok(version),
        version => Err(SqliteError::Newer(version)),
    }
}

fn migrate(sql: &Connection) -> SqliteResult<()> {
    let script =
        include_str!("version-2.sql").replace("{agent}", AGENT_IN_VERSION_1).replace("{kind}", KIND_IN_VERSION_1);
    Ok(sql.execute_batch(&format!("{script} PRAGMA user_version = {VERSION}"))?)
}

/// Gives a path next to the real file, so that processes which reach it through different links agree.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Returns true for an empty file and false for a store that this release reads, and refuses anything else.
fn is_blank(sql: &Connection) -> SqliteResult<bool> {
    let query = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match sql.query_row(query, [], |row| row.try_into())? {
        (0, 0, false) => Ok(true),
        (APPLICATION_ID, 1..=VERSION, _) => Ok(false),
        (APPLICATION_ID, version, _) if version > VERSION => Err(SqliteError::Newer(version)),
        _ => Err(SqliteError::Foreign),
    }
}

/// Tells a store by its header, since opening it would leave files beside it.
pub(super) fn has_our_header(path: &Path) -> bool {
    let mut header = [0; 72];
    let is_read = file_system::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    is_read && header.ends_with(&APPLICATION_ID.to_be_bytes())
}

/// The switch upgrades a read lock, for which SQLite does not call the busy handler.
fn use_wal(sql: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        match sql.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(())) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && pause_for_lock(started) => {}
            outcome => return outcome,
        }
    }
}

/// Sleeps a moment, and says whether the lock is still worth trying for.
fn pause_for_lock(waiting_since: Instant) -> bool {
    thread::sleep(Duration::from_millis(1));
    waiting_since.elapsed() < LOCK_WAIT
}

impl ToSql for SessionStatus {
    fn to_sql(&self, target: Assign<'_>) -> rusqlite::Result<()> {
        let name = match self {
            Self::Idle => "idle",
            // A crash is never stored: it is a running session with no live holder.
            Self::Running | Self::Crashed => "running",
            Self::Failed => "failed",
            Self::Succeeded => "succeeded",
            Self::WaitingForUser => "waiting_for_user",
            Self::Interrupted => "interrupted",
        };
        name.to_sql(target)
    }
}

impl ToSql for StoppedBy {
    fn to_sql(&self, target: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Cancel => "cancel".to_sql(target),
            Self::Shutdown => "shutdown".to_sql(target),
        }
    }
}

impl FromSql for SessionStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        by_name(value)
    }
}

impl FromSql for StoppedBy {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        by_name(value)
    }
}

fn by_name<T: DeserializeOwned>(value: ValueRef<'_>) -> FromSqlResult<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(value.as_str()?)).map_err(FromSqlError::other)
}
