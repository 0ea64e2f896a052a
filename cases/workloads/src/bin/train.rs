//! Trains the residual network. `TRAIN_EPOCHS` sets for how long.

use std::process::ExitCode;
use std::time::Instant;

use workloads::network::{Batch, Network};
use workloads::program::{run, setting};

const BATCHES: u64 = 8;
const BATCH_SIZE: usize = 8;

fn main() -> ExitCode {
    run(|| {
        let batches = (0..BATCHES).map(|seed| Batch::new(seed, BATCH_SIZE)).collect::<Result<Vec<_>, _>>()?;
        let mut network = Network::new(1)?;
        for _ in 0..setting("TRAIN_EPOCHS", 8usize)? {
            let started = Instant::now();
            batches.iter().try_for_each(|batch| network.step(batch).map(drop))?;
            println!("flagcost: epoch-time={:.3} ms", started.elapsed().as_secs_f64() * 1e3);
        }
        let unseen = network.pass(&Batch::new(BATCHES, BATCH_SIZE)?)?;
        println!("flagcost: loss={}", unseen.loss);
        println!("flagcost: accuracy={} higher-is-better", unseen.accuracy);
        println!(
            "flagcost: checksum={:016x}",
            network.weights.iter().map(workloads::checksum).fold(0, u64::wrapping_add)
        );
        Ok(())
    })
}
