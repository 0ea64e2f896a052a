//! A small transformer encoder.

use fastrand::Rng;
use tensor::{Kind, Result, Tensor};

use crate::{by_rows, relu, softmax, values, weights};

const VOCABULARY: usize = 256;
const WIDTH: usize = 64;
const HEADS: usize = 2;
const HEAD_WIDTH: usize = WIDTH / HEADS;
const HIDDEN: usize = 4 * WIDTH;
const LAYERS: usize = 2;

/// Embeddings, then layers of self-attention and a feed-forward network, each added to its normalised input.
pub struct Encoder {
    embeddings: Tensor,
    layers: Vec<Layer>,
}

struct Layer {
    /// Queries, keys and values side by side.
    projections: Tensor,
    output: Tensor,
    expand: Tensor,
    contract: Tensor,
}

impl Encoder {
    /// An encoder with random weights, the same for the same seed.
    pub fn new(seed: u64) -> Result<Encoder> {
        let mut rng = Rng::with_seed(seed);
        let mut matrix = |rows, columns| weights(&mut rng, rows, columns);
        let embeddings = matrix(VOCABULARY, WIDTH)?;
        let layer = |_| {
            Ok(Layer {
                projections: matrix(WIDTH, 3 * WIDTH)?,
                output: matrix(WIDTH, WIDTH)?,
                expand: matrix(WIDTH, HIDDEN)?,
                contract: matrix(HIDDEN, WIDTH)?,
            })
        };
        Ok(Encoder { embeddings, layers: (0..LAYERS).map(layer).collect::<Result<_>>()? })
    }

    /// A row of features for each token.
    pub fn encode(&self, tokens: &[u8]) -> Result<Tensor> {
        allocator::tracking::graph("encoder");
        let table = values(&self.embeddings);
        let embedded = Tensor::from_fn(&[tokens.len(), WIDTH], |place| {
            let (position, feature) = (place / WIDTH, place % WIDTH);
            table[usize::from(tokens[position]) * WIDTH + feature]
                + 0.1 * (position % (feature + 2)) as f32 / (feature + 2) as f32
        });
        self.layers.iter().try_fold(embedded?.marked(Kind::Input), |input, layer| {
            let attended =
                input.add(&attention(&normalised(&input)?.matmul(&layer.projections)?)?.matmul(&layer.output)?)?;
            attended.add(&relu(&normalised(&attended)?.matmul(&layer.expand)?)?.matmul(&layer.contract)?)
        })
    }
}

fn normalised(matrix: &Tensor) -> Result<Tensor> {
    by_rows("normalise", matrix, |row| {
        let mean = row.iter().sum::<f32>() / row.len() as f32;
        let deviation = (row.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / row.len() as f32 + 1e-5).sqrt();
        row.iter_mut().for_each(|value| *value = (*value - mean) / deviation);
    })
}

fn attention(projected: &Tensor) -> Result<Tensor> {
    let head = |head: usize| {
        let part = |part: usize| projected.narrow(1, part * WIDTH + head * HEAD_WIDTH, HEAD_WIDTH);
        let scores = part(0)?.matmul(&part(1)?.transpose(0, 1)?)?.marked(Kind::Workspace);
        softmax(&scores.map("scale", |score| score / (HEAD_WIDTH as f32).sqrt())?)?.matmul(&part(2)?)
    };
    let heads: [Tensor; HEADS] = [head(0)?, head(1)?];
    Tensor::compute("concatenate", heads.each_ref(), &[projected.shape()[0], WIDTH], |joined| {
        for (at, part) in joined.chunks_mut(HEAD_WIDTH).enumerate() {
            part.copy_from_slice(&values(&heads[at % HEADS])[at / HEADS * HEAD_WIDTH..][..HEAD_WIDTH]);
        }
    })
}
