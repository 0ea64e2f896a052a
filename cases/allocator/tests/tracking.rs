//! The tracker's records. It is one for the whole process, so this file has one test.
#![cfg(feature = "tracking")]

use allocator::Buffer;
use allocator::tracking::{self, Kind};

#[test]
fn it_records_tasks_and_lifetimes_only_while_switched_on() {
    let earlier = Buffer::new::<u8>(7).unwrap();
    assert_eq!(tracking::stop().peak(), 0);

    tracking::start();
    tracking::graph("net, first");
    tracking::task("load", &[]);
    let weight = Buffer::new::<u8>(100).unwrap();
    tracking::mark(&weight, Kind::Weight);
    let line = line!() + 1;
    tracking::task("scale", &[&weight]);
    drop(Buffer::new::<u8>(50).unwrap());
    drop(earlier);
    let records = tracking::stop();

    let (mut tasks, mut blocks) = (Vec::new(), Vec::new());
    records.write_tasks(&mut tasks).unwrap();
    records.write_blocks(&mut blocks).unwrap();
    assert!(String::from_utf8(tasks).unwrap().ends_with(&format!("5,scale,\"net, first\",{},{line}\n", file!())));
    assert_eq!(
        String::from_utf8(blocks).unwrap(),
        "start,end,bytes,kind,producer,users,in_use,peak\n3,,100,weight,2,5,100,100\n7,8,50,output,5,,150,150\n"
    );
}
