//! Shares the chance of a false alarm among rows, since any one of them can raise it.

use crate::Alpha;

/// The primary rows get this share of alpha together, however many others ride along.
const PRIMARY_SHARE: f64 = 0.8;

/// The alpha of each primary row, such as a time or one with a budget, and of each other row.
#[derive(Clone, Copy)]
pub struct Alphas {
    primary: Alpha,
    secondary: Alpha,
}

impl Alphas {
    /// Shares `alpha` among rows, of each of which `are_primary` tells the kind.
    pub fn new(are_primary: impl Iterator<Item = bool>, alpha: Alpha) -> Alphas {
        let (mut primary, mut secondary) = (0, 0);
        are_primary.for_each(|is_primary| *if is_primary { &mut primary } else { &mut secondary } += 1);
        let [most, rest] = [PRIMARY_SHARE, 1.0 - PRIMARY_SHARE]
            .map(|share| if primary == 0 || secondary == 0 { alpha } else { Alpha(alpha.0 * share) });
        Alphas { primary: most.shared(primary), secondary: rest.shared(secondary) }
    }

    /// That of one row.
    pub fn of(self, is_primary: bool) -> Alpha {
        if is_primary { self.primary } else { self.secondary }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_shares_add_up_to_the_whole_alpha() {
        for rows in [&[true, false, false][..], &[true], &[false, false]] {
            let alphas = Alphas::new(rows.iter().copied(), Alpha::RUN);
            let sum: f64 = rows.iter().map(|row| alphas.of(*row).0).sum();
            assert!((sum - Alpha::RUN.0).abs() < 1e-12 && alphas.of(true).0 >= alphas.of(false).0);
        }
    }
}
