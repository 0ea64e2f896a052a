//! Tells whether any process reads a file in some folders.

pub use platform::Watch;

#[cfg(target_os = "linux")]
mod platform {
    use std::path::PathBuf;

    use inotify::{EventMask, Inotify, WatchMask};

    /// Folders that are being watched.
    pub struct Watch(Inotify);

    impl Watch {
        /// `None` if the system cannot watch all of `folders` and those under them.
        pub fn start(folders: &[PathBuf]) -> Option<Watch> {
            let inotify = Inotify::init().ok()?;
            let entries = folders.iter().flat_map(walkdir::WalkDir::new).flatten();
            let all: Vec<_> = entries.filter(|entry| entry.file_type().is_dir()).collect();
            for folder in all {
                inotify.watches().add(folder.path(), WatchMask::ACCESS | WatchMask::CLOSE_NOWRITE).ok()?;
            }
            Some(Watch(inotify))
        }

        /// Starting a program reads it too. Listing a folder does not count, as interpreters do that wherever they are.
        pub fn saw_a_file_read(mut self) -> bool {
            let mut buffer = [0; 4096];
            while let Ok(mut events) = self.0.read_events(&mut buffer) {
                if events.any(|event| !event.mask.contains(EventMask::ISDIR)) {
                    return true;
                }
            }
            false
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(missing_docs)] // Each item stands in for the one of its name above.
mod platform {
    pub struct Watch;

    impl Watch {
        pub fn start(_: &[std::path::PathBuf]) -> Option<Watch> {
            None
        }

        pub fn saw_a_file_read(self) -> bool {
            true
        }
    }
}
