//! Holds processes on one core, on Windows.

use std::os::windows::io::{AsRawHandle, OwnedHandle};

use windows_sys::Win32::System::Threading as threads;

use super::os;

/// The core that the scheduler has chosen for this thread, which is the quieter one.
pub fn current_core() -> Option<usize> {
    // SAFETY: it takes nothing, and cannot fail.
    Some(unsafe { threads::GetCurrentProcessorNumber() } as usize).filter(|core| *core < usize::BITS as usize)
}

/// This process and some others, held on one core until this is dropped.
pub struct Pinned {
    before: Vec<(OwnedHandle, usize)>,
}

impl Pinned {
    pub fn on(core: usize, processes: &[i32]) -> Option<Pinned> {
        let mut pinned = Pinned { before: Vec::new() };
        for &pid in [std::process::id() as i32].iter().chain(processes) {
            let process = os::open(pid, threads::PROCESS_QUERY_INFORMATION | threads::PROCESS_SET_INFORMATION).ok()?;
            let (mut before, mut all) = (0, 0);
            // SAFETY: the handle is open, and the pointers are to locals of the right type.
            let is_known =
                unsafe { threads::GetProcessAffinityMask(process.as_raw_handle(), &mut before, &mut all) } != 0;
            if !is_known || !allow(&process, 1 << core) {
                return None;
            }
            pinned.before.push((process, before));
        }
        Some(pinned)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.before.iter().for_each(|(process, before)| _ = allow(process, *before));
    }
}

fn allow(process: &OwnedHandle, cores: usize) -> bool {
    // SAFETY: the handle is open.
    unsafe { threads::SetProcessAffinityMask(process.as_raw_handle(), cores) != 0 }
}
