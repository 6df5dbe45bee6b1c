//! Finds out whether another process is still writing a local file.

/// Linux refuses a read lease on a file that is open for writing. Only the file's owner, or root, can ask.
#[cfg(target_os = "linux")]
pub fn is_open_for_writing(path: &str) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let Ok(file) = crate::files::open(path.as_ref()) else { return false };
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
    // SAFETY: the descriptor is open, and closing it ends the lease.
    let result = unsafe {
        // A writer that comes meanwhile sends this signal, which is ignored, in place of SIGIO, which is fatal.
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG);
        libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK)
    };
    // On a network share the same error means only that the server has granted no lease.
    result != 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock && !is_on_share(descriptor)
}

#[cfg(target_os = "linux")]
fn is_on_share(descriptor: libc::c_int) -> bool {
    const NFS_SMB2_CIFS: [u32; 3] = [0x6969, 0xfe53_4d42, 0xff53_4d42];
    // SAFETY: `statfs` is plain data, which the call fills in.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::fstatfs(descriptor, &mut system) == 0 && NFS_SMB2_CIFS.contains(&(system.f_type as u32))
    }
}

#[cfg(not(target_os = "linux"))]
pub fn is_open_for_writing(_: &str) -> bool {
    false
}
