//! The processes that a program starts and does not wait for. Only Linux lets another process take them over.

use crate::accounts::Resources;

/// What a program left behind.
#[derive(Default)]
pub struct Orphans {
    /// What those used that have ended.
    pub used: Resources,
    /// Whether any had to be killed.
    pub outlasted: bool,
}

/// Makes this process the parent of every descendant whose own parent ends.
pub fn adopt() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Gives this process's children a moment to end, and kills the rest. All that it started itself must have been reaped.
pub fn collect() -> std::io::Result<Orphans> {
    #[cfg(not(target_os = "linux"))]
    return Ok(Orphans::default());
    #[cfg(target_os = "linux")]
    {
        let (began, mut orphans) = (std::time::Instant::now(), Orphans::default());
        loop {
            match crate::os::reap(-1, libc::WNOHANG) {
                Ok(Some((_, used))) => orphans.used = orphans.used.with(used),
                Ok(None) if began.elapsed() < crate::HEARTBEAT => std::thread::sleep(crate::HEARTBEAT / 100),
                Ok(None) => {
                    crate::accounts::family(std::process::id() as i32).into_iter().skip(1).for_each(crate::os::kill);
                    return Ok(Orphans { outlasted: true, ..orphans });
                }
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(orphans),
                Err(error) => return Err(error),
            }
        }
    }
}
