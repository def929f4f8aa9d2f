//! Copies a store as it is at one instant, on a connection of its own, so that runs go on meanwhile.

use super::schema::{self, LOCK_WAIT, beside};
use super::{SqliteError, SqliteResult};
use crate::file_system;
use crate::protocol::{ErrorCode, Result};
use rusqlite::{Connection, OpenFlags};
use std::fs::{self, File};
use std::path::Path;
use uuid::Uuid;

/// Blocks until the copy is on the disk. `target` never holds a part of one.
pub(super) fn write(store: &Path, target: &Path) -> Result<()> {
    let failure = |code: ErrorCode, cause: &str| {
        code.error(format!("Cannot back the SQLite store up to {}: {cause}", target.display()))
    };
    if let Some(obstacle) = obstacle(target) {
        return Err(failure(ErrorCode::InvalidArgument, &format!("{obstacle}. Choose another path.")));
    }
    let draft = beside(target, &format!(".{}.partial", Uuid::new_v4().simple()));
    copy(store, &draft, &beside(target, "")).map_err(|error| {
        let _ = fs::remove_file(&draft);
        failure(ErrorCode::Storage, &format!("{error}. {}", error.hint()))
    })
}

/// Only an empty file or an earlier backup is replaced.
fn obstacle(target: &Path) -> Option<&'static str> {
    if beside(target, "-wal").exists() {
        // SQLite would apply that write-ahead log to the copy. This also refuses the store's own path.
        Some("a database there is open, or was not closed")
    } else if target.is_dir() {
        Some("the path is a folder")
    } else if target.metadata().is_ok_and(|file| file.len() > 0) && !schema::has_our_header(target) {
        Some("the file there is not a runspool store")
    } else {
        None
    }
}

fn copy(store: &Path, draft: &Path, target: &Path) -> SqliteResult<()> {
    let folder = target.parent().ok_or(SqliteError::Folder)?;
    fs::create_dir_all(folder)?;
    // The copy is as private as the store from its first byte.
    let file = File::create_new(draft)?;
    file.set_permissions(store.metadata()?.permissions())?;

    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let sql = Connection::open_with_flags(file_system::long_form(store), flags)?;
    sql.busy_timeout(LOCK_WAIT)?;
    sql.execute("VACUUM INTO ?", [file_system::long_form(draft).to_string_lossy()])?;
    file.sync_all()?;
    drop(file);
    file_system::rename(draft, target)?;
    Ok(file_system::sync_folder(folder)?)
}
