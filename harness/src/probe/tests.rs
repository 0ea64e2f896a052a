//! Tests of the probe's messages. The patch is tested on real harnesses in `tests/`.

use proptest::prelude::*;

use super::protocol::{Batch, Legs, MODES, Reply, Request};

#[test]
fn a_side_hands_over_once_after_each_run_of_its_own_legs() {
    let handovers = |legs: &str| Legs::new(legs.chars().map(|leg| leg == 'x')).handovers();
    assert_eq!(["x-", "-x", "x--x", "-xx-", "-x-xx-"].map(handovers), [1, 1, 2, 1, 2]);
    assert_eq!(handovers(&"-x".repeat(32)), 32);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn messages_arrive_as_they_were_sent(id in ".*", numbers: [u64; 4], mode in 0..MODES.len()) {
        let (lead, iterations, legs) = (numbers[0], numbers[1], Legs::new((0..64).map(|leg| numbers[2] >> leg & 1 == 1)));
        let requests = [Request::Batch { mode: MODES[mode], lead, iterations }, Request::Relay { legs, lead, iterations }];
        let replies = [Reply::Arrived { id, wall_time: true, process: 7, has_baton: true }, Reply::Batch(Batch { timed: numbers[3], counts: numbers, ..Batch::default() }), Reply::Abandoned];
        let mut wire = Vec::new();
        requests.iter().for_each(|request| request.send(&mut wire).unwrap());
        replies.iter().for_each(|reply| reply.send(&mut wire).unwrap());
        let mut wire = wire.as_slice();
        for request in requests {
            prop_assert_eq!(Request::receive(&mut wire).unwrap(), request);
        }
        for reply in replies {
            prop_assert_eq!(Reply::receive(&mut wire).unwrap(), reply);
        }
    }

    #[test]
    fn a_cut_message_is_an_error_and_a_damaged_one_no_panic(cut in 0..111usize, at in 0..112usize, byte: u8) {
        let mut wire = Vec::new();
        Reply::Arrived { id: "name".into(), wall_time: true, process: 7, has_baton: true }.send(&mut wire).unwrap();
        prop_assert!(Reply::receive(&wire[..cut]).is_err());
        wire[at] = byte;
        let _ = (Reply::receive(wire.as_slice()), Request::receive(wire.as_slice()));
    }
}
