//! This module reads and writes the files of the built-ins, with errors that name the file.

use crate::file_system;
use crate::protocol::{Error, ErrorCode, Result, TextError, decode_text, limits::Limit};
use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};
use uuid::Uuid;

/// Formats a path for a message. It replaces control characters, since a file's name may hold terminal escapes.
pub fn display(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn io_error(verb: &str, path: &Path, cause: io::Error) -> Error {
    ErrorCode::Storage
        .error(format!("Could not {verb} {}: {cause}. Check the path and its permissions.", display(path)))
}

/// Makes the error for a line of a file that a person has to correct.
pub fn error_at(path: &Path, line: usize, problem: &str) -> Error {
    ErrorCode::InvalidArgument.error(format!("{}, line {line}: {}", display(path), printable(problem)))
}

pub fn check_version(path: &Path, found: u64, known: u64) -> Result<()> {
    if found <= known {
        return Ok(());
    }
    Err(ErrorCode::Storage.error(format!(
        "{} has format version {found}, and this release reads up to version {known}. Upgrade runspool.",
        display(path)
    )))
}

/// Lists what `dir` holds, sorted and without hidden files. Returns `None` if there is no such folder.
pub fn list(dir: &Path) -> Result<Option<Vec<PathBuf>>> {
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Ok(paths) => paths,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(io_error("read the folder", dir, cause)),
    };
    paths.retain(|path| !stem(path).starts_with('.'));
    paths.sort();
    Ok(Some(paths))
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn is_markdown(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown")) && !path.is_dir()
}

/// Says whether the name is taken, if only by a broken link. A doubt counts as yes, so that nothing is overwritten.
pub fn exists(path: &Path) -> bool {
    !matches!(path.symlink_metadata(), Err(cause) if cause.kind() == ErrorKind::NotFound)
}

/// A file's text, from UTF-8 or, after a byte order mark, UTF-16.
pub fn read_text(path: &Path, limit: Limit) -> Result<String> {
    let bytes = read_at_most(path, limit.max as u64 + 1).map_err(|cause| io_error("read", path, cause))?;
    limit.check(&display(path), bytes.len())?;
    let text = decode_text(&bytes, "utf-8").map_err(|problem| {
        let line = if let TextError::Malformed { line, .. } = problem { line } else { 1 };
        error_at(path, line, "this is not UTF-8 text. Save the file as UTF-8.")
    })?;
    if let Some(index) = text.split('\n').position(|line| line.contains('\0')) {
        return Err(error_at(path, index + 1, "there is a NUL character. Take it out, or save the file as UTF-8."));
    }
    Ok(text)
}

fn read_at_most(path: &Path, max: u64) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    file_system::open(path)?.take(max).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A writer holds the sole right, among all threads and processes, to change a folder. Readers need no lock.
pub struct Writer {
    _lock: File,
}

impl Writer {
    /// Makes the folder if need be, and waits for its turn. The system frees the lock of a process that dies.
    pub fn lock(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir).map_err(|cause| io_error("make the folder", dir, cause))?;
        let path = dir.join(".lock");
        let file = File::options().create(true).truncate(false).write(true).open(&path);
        file.and_then(|file| file.lock().map(|()| Self { _lock: file })).map_err(|cause| io_error("lock", &path, cause))
    }

    /// Replaces the file atomically, so that neither a reader nor a crash meets a part of the text.
    pub fn replace(&self, path: &Path, text: &str) -> Result<()> {
        replace(path, text, Durability::Synced)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        file_system::remove(path).map_err(|cause| io_error("remove", path, cause))
    }
}

/// Atomically replaces a file that can be made again. It takes no lock and does not wait for the disk.
pub fn publish(path: &Path, text: &str) -> Result<()> {
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).map_err(|cause| io_error("make the folder", dir, cause))?;
    }
    replace(path, text, Durability::Buffered)
}

#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Buffered,
    Synced,
}

fn replace(path: &Path, text: &str, durability: Durability) -> Result<()> {
    // A link that a person made stays a link.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let temp = target.with_file_name(format!(".{}.tmp", Uuid::new_v4().simple()));
    write_then_rename(&temp, &target, text, durability).map_err(|cause| {
        let _ = fs::remove_file(&temp);
        io_error("write", path, cause)
    })
}

fn write_then_rename(temp: &Path, target: &Path, text: &str, durability: Durability) -> io::Result<()> {
    let old = target.metadata().ok();
    // The rename would put a file in the place of a device or a pipe.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("not a regular file"));
    }
    let mut file = File::create_new(temp)?;
    if let Some(old) = old {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    let is_synced = durability == Durability::Synced;
    if is_synced {
        file.sync_all()?;
    }
    // On Windows, most programs cannot read a file that is still open for writing.
    drop(file);
    file_system::rename(temp, target)?;
    // The new text is in place by now, so a failure here is not one of the write.
    let _ = target.parent().filter(|_| is_synced).map(file_system::sync_folder);
    Ok(())
}
