//! A small residual convolutional network, and its training by gradient descent.
//!
//! Images are matrices with a row for each pixel and a column for each channel, so a convolution is a matrix product.

use fastrand::Rng;
use tensor::{Kind, Result, Tensor};

use crate::{relu, softmax, values, weights};

const SIDE: usize = 8;
const PIXELS: usize = SIDE * SIDE;
const COLOURS: usize = 3;
const CHANNELS: usize = 16;
const CLASSES: usize = 4;
const TAPS: usize = 9;
const LEARNING_RATE: f32 = 0.15;

/// Noisy stripes, whose direction is the class.
pub struct Batch {
    images: Tensor,
    labels: Vec<usize>,
}

impl Batch {
    /// `size` images, the same for the same seed.
    pub fn new(seed: u64, size: usize) -> Result<Batch> {
        let mut rng = Rng::with_seed(seed);
        let labels: Vec<usize> = (0..size).map(|image| image % CLASSES).collect();
        let images = Tensor::from_fn(&[size * PIXELS, COLOURS], |place| {
            let pixel = place / COLOURS;
            let (x, y) = (pixel % SIDE, pixel / SIDE % SIDE);
            let along = [x, y, x + y, x + SIDE - y][labels[pixel / PIXELS]];
            (if along % 4 < 2 { 1.0 } else { -1.0 }) + rng.f32() - 0.5
        });
        Ok(Batch { images: images?.marked(Kind::Input), labels })
    }
}

/// A convolution, a residual block of two more, the mean over the pixels, and a linear layer.
#[derive(Clone)]
pub struct Network {
    /// The three convolutions' weights, then the linear layer's.
    pub weights: [Tensor; 4],
}

/// What one pass over a batch found.
pub struct Pass {
    /// The mean cross-entropy.
    pub loss: f32,
    /// The share of the images that were classed correctly.
    pub accuracy: f32,
    /// The loss's gradient for each of the weights.
    pub gradients: [Tensor; 4],
}

impl Network {
    /// A network with random weights, the same for the same seed.
    pub fn new(seed: u64) -> Result<Network> {
        let mut rng = Rng::with_seed(seed);
        let mut layer = |rows, columns| weights(&mut rng, rows, columns);
        Ok(Network {
            weights: [
                layer(TAPS * COLOURS, CHANNELS)?,
                layer(TAPS * CHANNELS, CHANNELS)?,
                layer(TAPS * CHANNELS, CHANNELS)?,
                layer(CHANNELS, CLASSES)?,
            ],
        })
    }

    /// Goes forward and backward over `batch`.
    pub fn pass(&self, batch: &Batch) -> Result<Pass> {
        let [stem, first, second, head] = &self.weights;
        let size = batch.labels.len();
        allocator::tracking::graph("forward");
        let patches0 = patches(&batch.images)?;
        let trunk = relu(&patches0.matmul(stem)?)?;
        let patches1 = patches(&trunk)?;
        let inner = relu(&patches1.matmul(first)?)?;
        let patches2 = patches(&inner)?;
        let joined = relu(&patches2.matmul(second)?.add(&trunk)?)?;
        let pool = Tensor::from_fn(&[size, size * PIXELS], |place| {
            if place % (size * PIXELS) / PIXELS == place / (size * PIXELS) { 1.0 / PIXELS as f32 } else { 0.0 }
        });
        let pool = pool?.marked(Kind::Constant);
        let pooled = pool.matmul(&joined)?;
        let chances = softmax(&pooled.matmul(head)?)?;
        let rows = || values(&chances).chunks(CLASSES).zip(&batch.labels);
        let loss = -rows().map(|(row, label)| row[*label].ln()).sum::<f32>() / size as f32;
        let accuracy =
            rows().filter(|(row, label)| row.iter().all(|chance| *chance <= row[**label])).count() as f32 / size as f32;

        allocator::tracking::graph("backward");
        let turned = |matrix: &Tensor| matrix.transpose(0, 1);
        let through_relu = |gradient: Tensor, output| {
            gradient.zip("relu'", output, |gradient, output| if output > 0.0 { gradient } else { 0.0 })
        };
        let truth =
            Tensor::from_fn(&[size, CLASSES], |place| f32::from(batch.labels[place / CLASSES] == place % CLASSES))?;
        let at_head = chances.zip("cross-entropy'", &truth, |chance, truth| (chance - truth) / size as f32)?;
        let at_second = through_relu(turned(&pool)?.matmul(&at_head.matmul(&turned(head)?)?)?, &joined)?;
        let at_first = through_relu(from_patches(&at_second.matmul(&turned(second)?)?)?, &inner)?;
        let at_stem = through_relu(from_patches(&at_first.matmul(&turned(first)?)?)?.add(&at_second)?, &trunk)?;
        let gradient = |input, at| turned(input)?.matmul(at);
        let gradients = [
            gradient(&patches0, &at_stem)?,
            gradient(&patches1, &at_first)?,
            gradient(&patches2, &at_second)?,
            gradient(&pooled, &at_head)?,
        ];
        Ok(Pass { loss, accuracy, gradients })
    }

    /// One step of gradient descent.
    pub fn step(&mut self, batch: &Batch) -> Result<Pass> {
        let pass = self.pass(batch)?;
        for (weights, gradient) in self.weights.iter_mut().zip(&pass.gradients) {
            *weights = weights
                .zip("descend", gradient, |weight, gradient| weight - LEARNING_RATE * gradient)?
                .marked(Kind::Weight);
        }
        Ok(pass)
    }
}

/// For each tap of each pixel's 3 by 3 patch that is inside its image: the tap's number over all patches, and the pixel that it reads.
fn taps(pixels: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..pixels * TAPS).filter_map(|tap| {
        let pixel = tap / TAPS;
        let (x, y) = ((pixel % SIDE + tap % 3).checked_sub(1)?, (pixel / SIDE % SIDE + tap % TAPS / 3).checked_sub(1)?);
        (x < SIDE && y < SIDE).then_some((tap, pixel - pixel % PIXELS + y * SIDE + x))
    })
}

/// Each pixel's patch as a row.
fn patches(image: &Tensor) -> Result<Tensor> {
    let (pixels, channels, source) = (image.shape()[0], image.shape()[1], values(image));
    let patches = Tensor::compute("patches", [image], &[pixels, TAPS * channels], |patches| {
        taps(pixels).for_each(|(tap, pixel)| {
            patches[tap * channels..][..channels].copy_from_slice(&source[pixel * channels..][..channels])
        });
    });
    Ok(patches?.marked(Kind::Workspace))
}

/// The gradient of [`patches`]: each pixel gets the sum over the patches that it is in.
fn from_patches(patches: &Tensor) -> Result<Tensor> {
    let (pixels, channels, source) = (patches.shape()[0], patches.shape()[1] / TAPS, values(patches));
    Tensor::compute("patches'", [patches], &[pixels, channels], |image| {
        for (tap, pixel) in taps(pixels) {
            image[pixel * channels..][..channels]
                .iter_mut()
                .zip(&source[tap * channels..])
                .for_each(|(sum, value)| *sum += value);
        }
    })
}
