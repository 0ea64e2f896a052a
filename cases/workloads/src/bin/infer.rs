//! Serves requests with the encoder. `INFER_REQUESTS`, `INFER_THREADS`, `INFER_CACHE` and `INFER_RELEASE_EVERY` set how.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use workloads::encoder::Encoder;
use workloads::program::{run, setting};
use workloads::serving::{Settings, requests, serve};

fn main() -> ExitCode {
    run(|| {
        let settings = Settings {
            threads: setting("INFER_THREADS", NonZeroUsize::MIN)?,
            cache: setting("INFER_CACHE", 16)?,
            release_every: setting("INFER_RELEASE_EVERY", 0)?,
        };
        let (encoder, requests) = (Encoder::new(1)?, requests(2, setting("INFER_REQUESTS", 48)?));
        let started = Instant::now();
        let served = serve(&encoder, &requests, settings)?;
        println!(
            "flagcost: throughput={:.1} requests/s higher-is-better",
            requests.len() as f64 / started.elapsed().as_secs_f64()
        );
        println!("flagcost: checksum={:016x}", served.checksum);
        Ok(())
    })
}
