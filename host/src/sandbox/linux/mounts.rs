//! A mount namespace in which all but the writable folders is read-only.
//!
//! Landlock cannot protect a path inside a folder that it grants, and does not cover `chmod`, `chown` or `touch`. This
//! does both. Many containers and some distributions give no namespace, so the sandbox must be sound without it.

use std::{
    ffi::{CStr, CString},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    ptr,
    sync::LazyLock,
};

use rustix::process::{getegid, geteuid};

use super::checked;

const SHARED_MEMORY: &str = "/dev/shm";

/// Whether this system lets this user set up such a namespace.
pub(crate) fn has_mount_namespaces() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let mut mounts = Mounts::new(&[std::env::temp_dir()], &[], None, Path::new("/"));
        let mut trial = Command::new("/bin/sh");
        trial.args(["-c", ""]).env_clear().stdin(Stdio::null());
        // SAFETY: `enter` only makes system calls, and allocates nothing.
        unsafe { trial.pre_exec(move || mounts.enter()) };
        trial.status().is_ok_and(|status| status.success())
    });
    *WORKS
}

/// A folder that stays writable.
struct Writable {
    source: CString,
    target: CString,
    /// A copy of its mount, which is taken before everything becomes read-only.
    copy: i64,
}

pub(super) struct Mounts {
    /// The files that map this user into a user namespace, each with its content. Root needs no such namespace.
    user_maps: Vec<(&'static CStr, String)>,
    writable: Vec<Writable>,
    /// Each is mounted on itself, so that it cannot be renamed or replaced. Those with `true` also become read-only.
    pinned: Vec<(CString, bool)>,
    start_folder: CString,
}

/// A path has no NUL in it. If one had, the empty string would make its system call fail.
fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

impl Mounts {
    pub(super) fn new(writable: &[PathBuf], read_only: &[PathBuf], shared_memory: Option<&Path>, start: &Path) -> Self {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        let mut user_maps = Vec::new();
        if !geteuid().is_root() {
            user_maps.push((c"/proc/self/setgroups", "deny".into()));
            user_maps.push((c"/proc/self/uid_map", format!("{user} {user} 1")));
            user_maps.push((c"/proc/self/gid_map", format!("{group} {group} 1")));
        }

        let mut bindings: Vec<(&Path, &Path)> = writable.iter().map(|folder| (&**folder, &**folder)).collect();
        // A workspace may be in /dev/shm itself, and must not be covered up.
        let is_free = Path::new(SHARED_MEMORY).is_dir() && !writable.iter().any(|path| path.starts_with(SHARED_MEMORY));
        bindings.extend(shared_memory.filter(|_| is_free).map(|private| (private, SHARED_MEMORY.as_ref())));
        let to_writable = |(source, target)| Writable { source: c_path(source), target: c_path(target), copy: -1 };

        let mut pinned = Vec::new();
        for path in read_only {
            let is_inside = |folder: &&Path| writable.iter().any(|top| folder.starts_with(top) && folder != top);
            let above: Vec<&Path> = path.ancestors().skip(1).take_while(is_inside).collect();
            pinned.extend(above.into_iter().rev().map(|folder| (c_path(folder), false)));
            pinned.push((c_path(path), true));
        }
        Self {
            user_maps,
            writable: bindings.into_iter().map(to_writable).collect(),
            pinned,
            start_folder: c_path(start),
        }
    }

    /// Moves this process into a namespace of its own.
    pub(super) fn enter(&mut self) -> io::Result<()> {
        let user_flag = if self.user_maps.is_empty() { 0 } else { libc::CLONE_NEWUSER };
        // SAFETY: the call takes only a number.
        checked(unsafe { libc::unshare(libc::CLONE_NEWNS | user_flag) })?;
        for (file, content) in &self.user_maps {
            let opened = rustix::fs::open(*file, rustix::fs::OFlags::WRONLY, rustix::fs::Mode::empty())?;
            rustix::io::write(opened, content.as_bytes())?;
        }
        // Otherwise the mounts below would appear outside too.
        // SAFETY: the path is a C string, and this kind of mount reads no other pointer.
        checked(unsafe {
            libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), libc::MS_REC | libc::MS_PRIVATE, ptr::null())
        })?;

        for folder in &mut self.writable {
            folder.copy = copy_mount(&folder.source)?;
        }
        make_read_only(c"/")?;
        for folder in &self.writable {
            attach(folder.copy, &folder.target)?;
        }
        for (path, is_read_only) in &self.pinned {
            attach(copy_mount(path)?, path)?;
            if *is_read_only {
                make_read_only(path)?;
            }
        }
        // The current folder is still the one in the mount that has become read-only.
        Ok(rustix::process::chdir(self.start_folder.as_c_str())?)
    }
}

/// Returns a file descriptor that `exec` closes. A link is not followed, since a confined program may have made it.
fn copy_mount(path: &CStr) -> io::Result<i64> {
    let lookup = (libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW).cast_unsigned();
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | lookup;
    // SAFETY: the path is a C string that outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) })
}

fn attach(copy: i64, target: &CStr) -> io::Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH;
    // SAFETY: both paths are C strings that outlive the call.
    checked(unsafe {
        libc::syscall(libc::SYS_move_mount, copy, c"".as_ptr(), libc::AT_FDCWD, target.as_ptr(), flags)
    })?;
    Ok(())
}

fn make_read_only(path: &CStr) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;
    // SAFETY: the path is a C string, and the size is that of the structure. Both outlive the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })?;
    Ok(())
}
