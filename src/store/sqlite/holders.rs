//! Tells live holders from dead ones. Each store that takes sessions keeps a file locked, and the system unlocks it
//! when the process dies. Unlike a process id, that is true across containers and is never reused.

use crate::file_system;
use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;
use uuid::Uuid;

const ATTEMPTS: usize = 16;
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Holders {
    folder: PathBuf,
    own: OnceCell<(i64, File)>,
}

impl Holders {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, own: OnceCell::new() }
    }

    /// Gives this store's id, once it has registered.
    pub fn own(&self) -> Option<i64> {
        self.own.get().map(|(id, _)| *id)
    }

    /// Clears away the files of dead holders, and locks one for this store.
    pub fn register(&self) -> io::Result<i64> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if path.extension().is_some_and(|extension| extension == "lock")
                && let Ok(file) = File::open(&path)
                && file.try_lock_shared().is_ok()
            {
                let _ = fs::remove_file(path);
            }
        }
        // Another store may clear the new file away before it is locked, or remove the folder as it closes.
        for attempt in 1..=ATTEMPTS {
            let id = Uuid::new_v4().as_u64_pair().1.cast_signed();
            match self.lock(&self.file_of(id)) {
                Ok(file) => return Ok(self.own.get_or_init(|| (id, file)).0),
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::WouldBlock
                    ) => {}
                Err(error) if attempt < ATTEMPTS && file_system::is_in_use(&error) => thread::sleep(PAUSE),
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other(format!("no lock file could be made in {}", self.folder.display())))
    }

    /// In doubt a holder counts as alive, and its lease decides.
    pub fn is_alive(&self, id: i64) -> bool {
        self.own() == Some(id)
            || match File::open(self.file_of(id)) {
                // The lock is shared, so that two who ask at once do not take each other for the holder.
                Ok(file) => file.try_lock_shared().is_err(),
                Err(error) => error.kind() != ErrorKind::NotFound,
            }
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = File::create_new(path)?;
        file.try_lock()?;
        fs::metadata(path)?;
        Ok(file)
    }

    fn file_of(&self, id: i64) -> PathBuf {
        self.folder.join(format!("{id:016x}.lock"))
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        if let Some((id, file)) = self.own.take() {
            drop(file);
            let _ = fs::remove_file(self.file_of(id));
            // This fails, as it should, while others have files there.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
