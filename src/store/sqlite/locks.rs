//! Keeps SQLite's file locks safe from the rest of the process.
//!
//! POSIX drops all of a process's locks on a file when any code in it closes that file, as `fs.copyFile` or a second
//! copy of SQLite does. Another process would then take the store for unused, and remove its write-ahead log. Linux
//! has locks that belong to an open file instead, so the bundled SQLite's `fcntl` is replaced by one that takes those.

use crate::store::lock;
use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETLK, F_SETLKW, c_int, c_void};
use rusqlite::ffi;
use std::collections::{BTreeMap, btree_map::Entry};
use std::ffi::CStr;
use std::io;
use std::mem::{MaybeUninit, transmute};
use std::os::fd::RawFd;
use std::sync::{Mutex, Once};

/// A file's device and inode.
type FileId = (libc::dev_t, libc::ino_t);

static DESCRIPTORS: Mutex<Descriptors> = Mutex::new(Descriptors { files: BTreeMap::new(), owners: BTreeMap::new() });

struct Descriptors {
    /// A transaction takes several locks, and this spares each a call to `fstat`.
    files: BTreeMap<RawFd, FileId>,
    /// SQLite expects its connections to one file to share their locks, so all of them go through the descriptor that
    /// locked first. SQLite closes no descriptor of a file on which it still has a lock.
    owners: BTreeMap<FileId, RawFd>,
}

impl Descriptors {
    fn owner_for(&mut self, fd: RawFd) -> Option<RawFd> {
        let file = match self.files.entry(fd) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(file_id(fd)?),
        };
        Some(*self.owners.entry(file).or_insert(fd))
    }

    fn forget(&mut self, fd: RawFd) {
        self.files.remove(&fd);
        self.owners.retain(|_, owner| *owner != fd);
    }
}

/// Must be called before a connection is opened.
pub(super) fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        replace(c"fcntl", fcntl as *const ());
        replace(c"close", close as *const ());
    });
}

fn replace(name: &CStr, function: *const ()) {
    // SAFETY: the default VFS is static, and SQLite casts the pointer back to the signature of the call it names.
    unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        if let Some(set) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) {
            set(vfs, name.as_ptr(), Some(transmute::<*const (), unsafe extern "C" fn()>(function)));
        }
    }
}

/// The real one is variadic. On Linux such an argument is passed like any other.
unsafe extern "C" fn fcntl(fd: RawFd, command: c_int, argument: *mut c_void) -> c_int {
    let on_open_file = match command {
        F_GETLK => F_OFD_GETLK,
        F_SETLK => F_OFD_SETLK,
        F_SETLKW => F_OFD_SETLKW,
        // SAFETY: these are SQLite's own arguments.
        _ => return unsafe { libc::fcntl(fd, command, argument) },
    };
    let owner = lock(&DESCRIPTORS).owner_for(fd).unwrap_or(fd);
    // SAFETY: the argument of these three commands is a `flock`, whose pid SQLite leaves unset and Linux wants zero.
    unsafe {
        (*argument.cast::<libc::flock>()).l_pid = 0;
        match libc::fcntl(owner, on_open_file, argument) {
            // Some sandboxes imitate Linux without these locks.
            -1 if io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL) => libc::fcntl(fd, command, argument),
            result => result,
        }
    }
}

unsafe extern "C" fn close(fd: RawFd) -> c_int {
    lock(&DESCRIPTORS).forget(fd);
    // SAFETY: the descriptor is SQLite's own.
    unsafe { libc::close(fd) }
}

fn file_id(fd: RawFd) -> Option<FileId> {
    let mut stat = MaybeUninit::uninit();
    // SAFETY: `fstat` has filled the buffer if it succeeds.
    let stat = unsafe { (libc::fstat(fd, stat.as_mut_ptr()) == 0).then(|| stat.assume_init()) }?;
    Some((stat.st_dev, stat.st_ino))
}
