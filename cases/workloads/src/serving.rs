//! An inference loop over requests of varying length, with threads, a cache of results, and releases of memory.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fastrand::Rng;
use tensor::{Result, Tensor};

use crate::encoder::Encoder;

const LONGEST: f64 = 384.0;

/// How requests are served. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many threads serve.
    pub threads: NonZeroUsize,
    /// How many of the latest results are kept.
    pub cache: usize,
    /// Cached buffers are released after every this many requests; 0 is never.
    pub release_every: usize,
}

/// `count` requests, the same for the same seed. Most are short, and about a quarter repeat an earlier one.
pub fn requests(seed: u64, count: usize) -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(seed);
    let mut requests: Vec<Vec<u8>> = Vec::new();
    for made in 0..count {
        let length = 4 + (rng.f64().powi(3) * LONGEST) as usize;
        requests.push(if made > 0 && rng.usize(..4) == 0 {
            requests[rng.usize(..made)].clone()
        } else {
            (0..length).map(|_| rng.u8(..)).collect()
        });
    }
    requests
}

/// What serving came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Served {
    /// A digest of all results, whatever order they were served in.
    pub checksum: u64,
    /// How many results came from the cache.
    pub hits: usize,
}

/// Serves every request.
pub fn serve(encoder: &Encoder, requests: &[Vec<u8>], settings: Settings) -> Result<Served> {
    let next = AtomicUsize::new(0);
    let cache: Mutex<VecDeque<(&[u8], Tensor)>> = Mutex::default();
    let cache = || cache.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || -> Result<Served> {
        let mut served = Served::default();
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && let Some(request) = requests.get(number)
        {
            let cached = cache().iter().find(|(tokens, _)| tokens == request).map(|(_, result)| result.clone());
            served.hits += usize::from(cached.is_some());
            let result = match cached {
                Some(result) => result,
                None => encoder.encode(request).inspect(|result| {
                    let mut cache = cache();
                    cache.push_front((request, result.clone()));
                    cache.truncate(settings.cache);
                })?,
            };
            served.checksum =
                served.checksum.wrapping_add(crate::checksum(&result).wrapping_mul(2 * number as u64 + 1));
            drop(result);
            if (number + 1).checked_rem(settings.release_every) == Some(0) {
                allocator::release_cache();
            }
        }
        Ok(served)
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..settings.threads.get()).map(|_| scope.spawn(work)).collect();
        others.into_iter().try_fold(work()?, |all, other| {
            let other = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(Served { checksum: all.checksum.wrapping_add(other.checksum), hits: all.hits + other.hits })
        })
    })
}
