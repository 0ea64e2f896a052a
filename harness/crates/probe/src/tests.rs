//! Tests of the probe's messages. The patch is tested on real harnesses in `tests/`.

use proptest::prelude::*;

use super::protocol::{Batch, MODES, PlainRun, Reply, Request, SetCount};

proptest! {
    #[test]
    fn messages_arrive_as_they_were_sent(id in ".*", numbers: [u64; 4], mode in 0..MODES.len()) {
        let (iterations, plain_run) = (numbers[0], PlainRun { nanoseconds: numbers[1], iterations: numbers[2], sample: 1, set: SetCount::new(numbers[3], 2) });
        let requests = [Request::Batch { mode: MODES[mode], iterations }, Request::Prove { iterations }, Request::Cut { size: 3 }];
        let replies = [Reply::Arrived { id, wall_time: true, process: 7, plain_run }, Reply::Batch(Batch { timed: numbers[3], counts: numbers, ..Batch::default() }), Reply::Steady(true)];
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
    fn a_cut_message_is_an_error_and_a_damaged_one_no_panic(cut in 0..103usize, at in 0..104usize, byte: u8) {
        let mut wire = Vec::new();
        Reply::Arrived { id: "name".into(), wall_time: true, process: 7, plain_run: PlainRun::default() }.send(&mut wire).unwrap();
        prop_assert!(Reply::receive(&wire[..cut]).is_err());
        wire[at] = byte;
        let _ = (Reply::receive(wire.as_slice()), Request::receive(wire.as_slice()));
    }
}
