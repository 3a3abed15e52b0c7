//! Opens the System V shared memory that holds a sampler's table, and tests whether this process is
//! allowed to use any. All of the `unsafe` code of `sampling` is here.

#![expect(unsafe_code, reason = "shared memory has no safe interface")]

use std::io;

use super::table::Table;

/// The address at which the table is attached. It is detached when this is dropped.
pub struct Segment(usize);

impl Segment {
    pub fn attach(id: i32) -> io::Result<Self> {
        // SAFETY: The system chooses the address, and fills in a status for which zeros are valid.
        // The size is asked once it is attached, when the id can no longer go to another segment.
        unsafe {
            let address = libc::shmat(id, std::ptr::null(), 0);
            if address as isize == -1 {
                return Err(io::Error::last_os_error());
            }
            let (segment, mut status) =
                (Self(address as usize), std::mem::zeroed::<libc::shmid_ds>());
            libc::shmctl(id, libc::IPC_STAT, &raw mut status);
            (status.shm_segsz == size_of::<Table>())
                .then_some(segment)
                .ok_or(io::ErrorKind::InvalidData.into())
        }
    }

    pub fn table(&self) -> &Table {
        // SAFETY: The segment has that size for good. A table is only atomics, for which any bits are valid.
        unsafe { &*(self.0 as *const Table) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: No reference to the table outlives the segment.
        unsafe { libc::shmdt(self.0 as *const libc::c_void) };
    }
}

/// Whether the system calls for shared memory can be made. A seccomp filter such as systemd's
/// `SystemCallFilter=~@ipc` kills whoever makes one, so a throwaway child tries them.
pub fn is_allowed() -> bool {
    let no_core_file = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: The child makes only bare system calls, which is allowed after a fork beside other
    // threads. Each call for shared memory has an invalid argument, and so changes nothing.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::setrlimit(libc::RLIMIT_CORE, &raw const no_core_file);
            libc::shmget(libc::IPC_PRIVATE, 0, 0);
            libc::shmat(-1, std::ptr::null(), 0);
            libc::shmctl(-1, libc::IPC_STAT, std::ptr::null_mut());
            libc::shmdt(std::ptr::null());
            libc::_exit(0);
        }
        let mut status = 0;
        child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0
    }
}
