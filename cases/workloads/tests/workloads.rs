//! The workloads learn, serve, and give the same results however they are set.

use std::num::NonZeroUsize;

use tensor::Tensor;
use workloads::encoder::Encoder;
use workloads::network::{Batch, Network};
use workloads::serving::{Settings, requests, serve};

#[test]
fn the_loss_falls_on_images_that_were_not_trained_on() {
    let (mut network, unseen) = (Network::new(1).unwrap(), Batch::new(999, 8).unwrap());
    let before = network.pass(&unseen).unwrap().loss;
    (0..40).for_each(|seed| _ = network.step(&Batch::new(seed, 4).unwrap()).unwrap());
    let after = network.pass(&unseen).unwrap();
    assert!(after.loss < before / 2.0 && after.accuracy == 1.0, "from {before} to {}", after.loss);
}

#[test]
fn the_gradients_match_finite_differences() {
    const STEP: f32 = 1e-3;
    let (network, batch) = (Network::new(1).unwrap(), Batch::new(0, 4).unwrap());
    let gradients = network.pass(&batch).unwrap().gradients;
    let mut rng = fastrand::Rng::with_seed(1);
    for (layer, gradient) in gradients.iter().enumerate().cycle().take(12) {
        // The gradient's own direction with random weights gives a slope far above the rounding of f32.
        let random = Tensor::from_fn(gradient.shape(), |_| rng.f32()).unwrap();
        let direction = gradient.zip("direction", &random, |slope, weight| slope.signum() * weight).unwrap();
        let loss = |step: f32| {
            let mut moved = network.clone();
            moved.weights[layer] =
                moved.weights[layer].zip("move", &direction, |weight, along| weight + step * along).unwrap();
            moved.pass(&batch).unwrap().loss
        };
        let numerical = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
        let analytical: f32 = gradient.iter().zip(direction.iter()).map(|(slope, along)| slope * along).sum();
        assert!((numerical / analytical - 1.0).abs() < 0.01, "layer {layer}: {numerical} against {analytical}");
    }
}

#[test]
fn threads_the_cache_and_releases_change_no_result() {
    let encoder = Encoder::new(1).unwrap();
    let requests: Vec<Vec<u8>> = requests(2, 40).into_iter().filter(|request| request.len() < 40).collect();
    let served = |threads, cache, release_every| {
        serve(&encoder, &requests, Settings { threads: NonZeroUsize::new(threads).unwrap(), cache, release_every })
            .unwrap()
    };
    let (plain, cached) = (served(1, 0, 0), served(1, 100, 0));
    assert!(plain.hits == 0 && cached.hits > 0);
    assert_eq!([cached.checksum, served(3, 2, 1).checksum], [plain.checksum; 2]);
}

#[test]
fn attention_lets_a_later_token_change_an_earlier_ones_features() {
    let encoder = Encoder::new(1).unwrap();
    let first_row = |tokens: &[u8]| workloads::checksum(&encoder.encode(tokens).unwrap().narrow(0, 0, 1).unwrap());
    assert_ne!(first_row(&[1, 2, 3]), first_row(&[1, 2, 4]));
}

#[cfg(feature = "tracking")]
#[test]
fn a_recording_program_writes_its_tasks_with_their_callers() {
    let folder = tempfile::tempdir().unwrap();
    let mut train = std::process::Command::new(env!("CARGO_BIN_EXE_train"));
    train.env("TRAIN_EPOCHS", "0").env("TENSOR_TRACKING", "record").env("TENSOR_TRACKING_DIR", folder.path());
    assert!(train.output().unwrap().status.success());
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("tasks.csv").contains("matmul,backward,cases/workloads/src/network.rs"));
    assert!(
        ["weight", "constant", "input", "output", "workspace"].iter().all(|kind| read("blocks.csv").contains(kind))
    );
}
