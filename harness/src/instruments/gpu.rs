//! The memory that a side's processes hold on NVIDIA's GPUs, as the driver's library tells it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// The driver keeps no peak for a process, so it is asked this often.
const EVERY: Duration = Duration::from_millis(5);

/// Does `work`, and gives the most bytes that flagcost's descendants held meanwhile, if any of them used a GPU.
pub fn peak_during<T>(work: impl FnOnce() -> T) -> (T, Option<f64>) {
    if platform::held().is_none() {
        return (work(), None);
    }
    std::thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let watcher = scope.spawn(move || {
            let mut peak = 0;
            loop {
                let is_over = ended.recv_timeout(EVERY) != Err(RecvTimeoutError::Timeout);
                peak = platform::held().unwrap_or(0).max(peak);
                if is_over {
                    return peak;
                }
            }
        });
        let done = work();
        drop(working);
        (done, watcher.join().ok().filter(|peak| *peak > 0).map(|peak| peak as f64))
    })
}

#[cfg(target_os = "linux")]
mod platform {
    use std::sync::LazyLock;

    use nvml_wrapper::Nvml;
    use nvml_wrapper::enums::device::UsedGpuMemory;

    static DRIVER: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());

    /// What flagcost's descendants hold now, on all devices. `None` without a driver.
    pub fn held() -> Option<u64> {
        let (driver, family) = (DRIVER.as_ref()?, process::accounts::family(std::process::id() as i32));
        let devices = (0..driver.device_count().ok()?).filter_map(|index| driver.device_by_index(index).ok());
        let users = devices.flat_map(|device| device.running_compute_processes().unwrap_or_default());
        let bytes = |memory| if let UsedGpuMemory::Used(bytes) = memory { bytes } else { 0 };
        Some(users.filter(|user| family.contains(&(user.pid as i32))).map(|user| bytes(user.used_gpu_memory)).sum())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn held() -> Option<u64> {
        None
    }
}
