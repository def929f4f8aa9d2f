//! File operations that behave alike on every system.

use backon::{BlockingRetryable, ConstantBuilder};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// Together these make two seconds.
const PAUSE: Duration = Duration::from_millis(10);
const RETRIES: usize = 200;

pub fn open(path: &Path) -> io::Result<File> {
    retry(|| File::open(path), is_in_use)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    retry(|| fs::rename(from, to), is_in_use)
}

pub fn remove(path: &Path) -> io::Result<()> {
    retry(|| fs::remove_file(path), is_in_use)
}

/// Windows refuses a file for a moment while it is being replaced or removed, and while another program, such as a
/// virus scanner, has it open. It does not always tell that from a lack of permission.
pub fn is_in_use(error: &io::Error) -> bool {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
}

fn retry<T>(operation: impl FnMut() -> io::Result<T>, is_passing: fn(&io::Error) -> bool) -> io::Result<T> {
    let pauses = ConstantBuilder::new().with_delay(PAUSE).with_max_times(RETRIES);
    operation.retry(pauses).sleep(thread::sleep).when(is_passing).call()
}

/// Makes a rename in `folder` survive a power cut, where that is possible. Windows does not open a folder as a file,
/// and some network and container mounts do not sync one.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    File::open(folder).and_then(|folder| folder.sync_all()).or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}

/// Windows opens a path of 260 characters or more only in its `\\?\` form. Rust sees to that itself, but SQLite does
/// not. The file's folder must exist.
pub fn long_form(path: &Path) -> PathBuf {
    // This leaves room for a suffix such as `-journal`.
    let is_long = cfg!(windows) && path.as_os_str().len() > 240;
    let long = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    is_long.then(long).flatten().unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_passing_failure_is_tried_again() {
        let mut outcomes = [ErrorKind::ResourceBusy, ErrorKind::ResourceBusy, ErrorKind::NotFound].into_iter();
        let operation = || outcomes.next().map_or(Ok(()), |kind| Err(kind.into()));
        let outcome = retry(operation, |error| error.kind() == ErrorKind::ResourceBusy);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotFound);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_folder_that_cannot_be_synced_is_no_error_but_a_missing_one_is() {
        assert!(File::open("/proc").unwrap().sync_all().is_err());
        sync_folder(Path::new("/proc")).unwrap();
        assert!(sync_folder(Path::new("/proc/missing")).is_err());
    }
}
